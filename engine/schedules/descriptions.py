"""A trigger in plain English or Chinese."""

from itertools import pairwise
from typing import assert_never

from batonflow.engine.calendars.calendar import EVERY_DAY, weekday_numbers
from batonflow.engine.schedules.clock import DAY, SECONDS_IN
from batonflow.engine.schedules.compiler import compile_schedule
from batonflow.engine.schedules.cron_days import DayRule, ListedDays, NthWeekday, OneDay
from batonflow.engine.schedules.cron_syntax import Cron, parse_cron
from batonflow.engine.schedules.fields import parse_dates, parse_time
from batonflow.engine.schedules.wording import Language, Words, clock_time, ordinal, stretches
from batonflow.schemas.calendars import WEEKDAYS
from batonflow.schemas.triggers import (
    CalendarIntervalTrigger,
    CalendarOffsetTrigger,
    CronTrigger,
    DailyIntervalTrigger,
    MessageTrigger,
    TimedTrigger,
    Trigger,
)

_MOST_LISTED = 6


def describe(trigger: Trigger, language: Language = "en") -> str:
    """Raises BadInput for a trigger that `compile_schedule` would refuse."""
    compile_schedule(trigger, EVERY_DAY, "UTC")
    say = Words(language)
    if isinstance(trigger, MessageTrigger):
        return say(f"For each message named {trigger.message}", f"每收到一条 {trigger.message} 消息")
    match trigger:
        case CronTrigger():
            rule = _cron(parse_cron(trigger.expression), say)
        case DailyIntervalTrigger():
            rule = _daily_interval(trigger, say)
        case CalendarIntervalTrigger():
            rule = say.every(trigger.interval, trigger.unit)
        case CalendarOffsetTrigger():
            rule = _calendar_offset(trigger, say)
        case _:
            assert_never(trigger)
    text = say(", ", "，").join([rule, *_limits(trigger, say)])
    if trigger.timezone:
        text += say(f" ({trigger.timezone})", f"（{trigger.timezone}）")
    return text[0].upper() + text[1:]


def _limits(trigger: TimedTrigger, say: Words) -> list[str]:
    limits = []
    if trigger.calendar and not isinstance(trigger, CalendarOffsetTrigger):
        day = _open_day(trigger.calendar, say)
        limits.append(say(f"on {day}s only", f"仅限{day}"))
    if isinstance(trigger, CronTrigger) and (dates := sorted(parse_dates(tuple(trigger.excluded_dates)))):
        many = say(f"{len(dates)} listed dates", f"指定的{len(dates)}个日期")
        named = many if len(dates) > _MOST_LISTED else say.listed(map(str, dates))
        limits.append(say(f"except on {named}", f"{named}除外"))
    if trigger.start:
        limits.append(say("starting {}", "自{}起").format(_moment(trigger.start)))
    if trigger.end:
        limits.append(say("until {}", "至{}止").format(_moment(trigger.end)))
    if not isinstance(trigger, CronTrigger) and trigger.repeat_count is not None:
        fires = trigger.repeat_count + 1
        limits.append(say(f"{fires} times in all" if fires > 1 else "once only", f"共{fires}次"))
    return limits


def _moment(text: str) -> str:
    day, _, time = text.strip().partition("T")
    return f"{day} {time}" if day[-1:].isdigit() and time[:1].isdigit() else text.strip()


def _open_day(calendar: str | None, say: Words) -> str:
    if not calendar:
        return say("day", "自然日")
    if calendar == "weekdays":
        return say("weekday", "工作日（周一至周五）")
    if calendar.isascii() and calendar.isalpha() and calendar.isupper():
        if len(calendar) == 2:
            return say(f"{calendar} working day", f"{calendar}工作日")
        if len(calendar) == 4 and calendar.startswith("X"):
            return say(f"{calendar} trading day", f"{calendar}交易日")
    return say(f"“{calendar}” business day", f"“{calendar}”营业日")


def _daily_interval(trigger: DailyIntervalTrigger, say: Words) -> str:
    opening, closing = parse_time(trigger.start_time_of_day), parse_time(trigger.end_time_of_day, True)
    weekdays = sorted(weekday_numbers(trigger.days_of_week or WEEKDAYS))
    days = say.on_weekdays(weekdays) if len(weekdays) < 7 else say.every(1, "day")
    if closing - opening < trigger.interval * SECONDS_IN[trigger.unit]:
        return say("{} at {}", "{} {}").format(days, clock_time(opening))
    return days + say(", ", "，") + say.window(say.every(trigger.interval, trigger.unit), opening, closing)


def _calendar_offset(trigger: CalendarOffsetTrigger, say: Words) -> str:
    nth, day = trigger.inner_offset + 1, _open_day(trigger.calendar, say)
    if trigger.reversed:
        which = say("last", "最后一个") if nth == 1 else say(f"{ordinal(nth)}-to-last", f"倒数第{nth}个")
    else:
        which = say("first", "第一个") if nth == 1 else say(ordinal(nth), f"第{nth}个")
    period = say.every(1, trigger.unit)
    if trigger.unit == "week":
        period += say(" (weeks begin on {})", "（从{}算起）").format(say.weekday(WEEKDAYS.index(trigger.week_start)))
    text = say(f"the {which} {day} of {period}", f"{period}{which}{day}")
    if shift := abs(trigger.outer_offset):
        side = say("after", "之后") if trigger.outer_offset > 0 else say("before", "之前")
        text = say(f"{shift} {'day' if shift == 1 else 'days'} {side} {text}", f"{text}{side}{shift}天")
    return say("{} at {}", "{} {}").format(text, clock_time(parse_time(trigger.time_of_day)))


def _cron(cron: Cron, say: Words) -> str:
    days = _cron_dates(cron, say)
    times = list(cron.times_between(0, DAY))
    if len(times) <= _MOST_LISTED:
        text = say("{} at {}", "{} {}").format(days or say.every(1, "day"), say.listed(map(clock_time, times)))
    else:
        text = say(", ", "，").join(filter(None, [days, _even_times(times, say) or _time_fields(cron, say)]))
    return text + say(", in {}", "，限{}年").format(say.spans(cron.years)) if cron.years else text


def _even_times(times: list[int], say: Words) -> str | None:
    """Times as evenly spaced windows, such as a morning and an afternoon session, if they are a few such."""
    step = min(later - earlier for earlier, later in pairwise(times))
    if any((time - times[0]) % step for time in times):
        return None
    windows = stretches([time // step for time in times])
    if len(windows) > 3 or any(len(window) < 2 for window in windows):
        return None
    unit = next(unit for unit in ("hour", "minute", "second") if step % SECONDS_IN[unit] == 0)
    repeat = say.every(step // SECONDS_IN[unit], unit)
    if times[0] == 0 and len(times) * step == DAY:
        return repeat
    phase = times[0] % step
    return say.listed(say.window(repeat, window[0] * step + phase, window[-1] * step + phase) for window in windows)


def _time_fields(cron: Cron, say: Words) -> str:
    hours, minutes, seconds = (say.spans(values) for values in (cron.hours, cron.minutes, cron.seconds))
    parts = [
        say.every(1, "hour") if len(cron.hours) == 24 else say(f"hour {hours}", f"{hours}时"),
        say.every(1, "minute") if len(cron.minutes) == 60 else say(f"minute {minutes}", f"第{minutes}分"),
    ]
    if len(cron.hours) == 24 and len(cron.minutes) == 60:
        del parts[0]
    if cron.seconds != (0,):
        parts.append(say.every(1, "second") if len(cron.seconds) == 60 else say(f"second {seconds}", f"第{seconds}秒"))
    return say("at " + " of ".join(reversed(parts)), "的".join(parts))


def _cron_dates(cron: Cron, say: Words) -> str | None:
    """None if it fires on every date."""
    rule = cron.days
    months = say.spans(cron.months, say.month) if len(cron.months) < 12 else None
    if isinstance(rule, ListedDays):
        all_days, all_weekdays = len(rule.days) == 31, len(rule.weekdays) == 7
        if all_days or (rule.either and all_weekdays):
            days = None if all_weekdays or rule.either else say.on_weekdays(rule.weekdays)
            return say("{0} in {1}", "{1}的{0}").format(days or say.every(1, "day"), months) if months else days
    months = say(months, f"每年{months}") if months else say.every(1, "month")
    text = say("{0} of {1}", "{1}{0}").format(_day_of_month(rule, say), months)
    if isinstance(rule, ListedDays) and len(rule.weekdays) < 7:
        weekdays = say.spans(rule.weekdays, say.weekday)
        if not rule.either:
            return text + say(f", if it falls on {weekdays}", f"（须为{weekdays}）")
        text += say(f", and also every {weekdays}", f"以及每{weekdays}")
        if len(cron.months) < 12:
            text += say(f" in {months}", "（限上述月份）")
    return text


def _day_of_month(rule: DayRule, say: Words) -> str:
    match rule:
        case ListedDays(days):
            return say("the {}", "{}").format(say.spans(days, say.day_of_month))
        case NthWeekday(weekday, nth):
            which = say(f"the {ordinal(nth)} ", f"第{nth}个") if nth else say("the last ", "最后一个")
            return which + say.weekday(weekday)
        case OneDay(0, True):
            return say("the last weekday", "最后一个工作日（周一至周五）")
        case OneDay(day, nearest_weekday):
            if day > 0:
                text = say("the ", "") + say.day_of_month(day)
            elif day < 0:
                text = say(f"the {ordinal(1 - day)}-to-last day", f"倒数第{1 - day}天")
            else:
                text = say("the last day", "最后一天")
            nearest = say(f"the weekday nearest {text}", f"离{text}最近的工作日（周一至周五）")
            return nearest if nearest_weekday else text
