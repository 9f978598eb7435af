"""Checks a trigger and turns it into a schedule."""

from datetime import date, timedelta
from zoneinfo import ZoneInfo

from batonflow.engine.calendars.calendar import EVERY_DAY, Calendar, weekday_numbers
from batonflow.engine.message_fields import message_name
from batonflow.engine.schedules import rules
from batonflow.engine.schedules.business_days import BusinessDays
from batonflow.engine.schedules.clock import DAY, SECONDS_IN, day_clock
from batonflow.engine.schedules.cron_syntax import parse_cron
from batonflow.engine.schedules.fields import Moment, parse_dates, parse_moment, parse_time, parse_zone, read_field
from batonflow.engine.schedules.schedule import Schedule
from batonflow.schemas.calendars import FIRST_YEAR, LAST_YEAR, WEEKDAYS
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import at_field, say
from batonflow.schemas.triggers import (
    CalendarIntervalTrigger,
    CalendarOffsetTrigger,
    CronTrigger,
    DailyIntervalTrigger,
    MessageTrigger,
    TimedTrigger,
    Trigger,
)

_FIRST_DAY, _LAST_DAY = date(FIRST_YEAR, 1, 1), date(LAST_YEAR, 12, 31)


def compile_schedule(
    trigger: Trigger, calendar: Calendar | None, default_timezone: str, days: BusinessDays | None = None
) -> Schedule:
    """Raises BadInput, whose message begins with the field at fault. `calendar` is the one that the trigger names.

    `days` are the job's business dates, which by default are the dates on the trigger's clock.
    `paused` and `misfire` play no part: a schedule says when fires are due, not what becomes of them.
    """
    if isinstance(trigger, MessageTrigger):
        read_field("message", message_name, trigger.message)
        zone = read_field("timezone", parse_zone, default_timezone)
        return Schedule(rules.NeverRule(zone, EVERY_DAY, days or BusinessDays(zone)), 0, -1, None)
    if trigger.calendar and calendar is None:
        raise BadInput(
            at_field("calendar", say("there is no calendar named {calendar}", calendar=repr(trigger.calendar)))
        )
    zone = read_field("timezone", parse_zone, trigger.timezone or default_timezone)
    start = read_field("start", parse_moment, trigger.start, zone) if trigger.start else None
    end = read_field("end", parse_moment, trigger.end, zone, True) if trigger.end else None
    if start and end and end.instant < start.instant:
        raise BadInput(at_field("end", say("{end} is before the start, {start}", end=trigger.end, start=trigger.start)))
    repeat_count = None if isinstance(trigger, CronTrigger) else trigger.repeat_count
    if repeat_count is not None and repeat_count < 0:
        raise BadInput(at_field("repeat_count", say("it cannot be negative. Leave it out for no limit")))
    if repeat_count is not None and not start:
        raise BadInput(at_field("start", say("repeat_count is counted from the start, so give one")))

    rule = _rule(trigger, zone, calendar or EVERY_DAY, days or BusinessDays(zone), start)
    first = start.instant if start else day_clock(zone, _FIRST_DAY).resolve(0)
    last = day_clock(zone, _last_day_to_search(rule)).next_midnight - 1
    return Schedule(rule, first, min(last, end.instant) if end else last, repeat_count)


def _last_day_to_search(rule: rules.Rule) -> date:
    """Spares a search through two centuries for, say, a Saturday in a calendar of weekdays."""
    calendar = rule.calendar
    if calendar is EVERY_DAY or calendar.covers_until or rule.fits_open_weekdays():
        return _LAST_DAY
    day = max(_FIRST_DAY, min(calendar.last_included_date or _FIRST_DAY, _LAST_DAY))
    if isinstance(rule, rules.PeriodOffsetRule):
        day += timedelta(days=rules.LONGEST_PERIOD[rule.unit]) + rule.shift
    return min(day + timedelta(days=3), _LAST_DAY)  # the trigger's clock may be ahead of the business date


def _rule(
    trigger: TimedTrigger, zone: ZoneInfo, calendar: Calendar, days: BusinessDays, start: Moment | None
) -> rules.Rule:
    match trigger:
        case CronTrigger():
            cron = read_field("expression", parse_cron, trigger.expression)
            excluded = read_field("excluded_dates", parse_dates, tuple(trigger.excluded_dates))
            return rules.CronRule(zone, calendar, days, cron, excluded_dates=excluded)
        case DailyIntervalTrigger():
            return _daily_interval(trigger, zone, calendar, days)
        case CalendarIntervalTrigger(interval=interval, unit=unit):
            if not start:
                raise BadInput(at_field("start", say("the interval is counted from the start, so give one")))
            if interval < 1:
                raise BadInput(at_field("interval", say("it must be at least 1, not {interval}", interval=interval)))
            if unit in SECONDS_IN:
                return rules.ElapsedTimeRule(zone, calendar, days, start.instant, interval * SECONDS_IN[unit])
            skips = trigger.preserve_hour_of_day and trigger.skip_day_if_hour_missing
            return rules.DateIntervalRule(zone, calendar, days, start, interval, unit, skips)
        case CalendarOffsetTrigger(unit=period, inner_offset=position, reversed=from_end):
            length = rules.LONGEST_PERIOD[period]
            if not 0 <= position < length:
                raise BadInput(
                    at_field(
                        "inner_offset",
                        say(
                            "for a {period} it must be 0 to {length}, not {position}",
                            period=period,
                            length=length - 1,
                            position=position,
                        ),
                    )
                )
            week_start, shift = WEEKDAYS.index(trigger.week_start), timedelta(days=trigger.outer_offset)
            time_of_day = read_field("time_of_day", parse_time, trigger.time_of_day)
            return rules.PeriodOffsetRule(
                zone, calendar, days, period, week_start, position, from_end, shift, time_of_day
            )


def _daily_interval(
    trigger: DailyIntervalTrigger, zone: ZoneInfo, calendar: Calendar, days: BusinessDays
) -> rules.Rule:
    step = trigger.interval * SECONDS_IN[trigger.unit]
    if not 1 <= step <= DAY:
        raise BadInput(
            at_field(
                "interval",
                say(
                    "it must be from 1 second to 24 hours, not {interval} {unit}s",
                    interval=trigger.interval,
                    unit=trigger.unit,
                ),
            )
        )
    opening = read_field("start_time_of_day", parse_time, trigger.start_time_of_day)
    closing = read_field("end_time_of_day", parse_time, trigger.end_time_of_day, True)
    if closing < opening:
        raise BadInput(
            at_field(
                "end_time_of_day",
                say(
                    "{end_time_of_day} is before start_time_of_day, {start_time_of_day}. For a window across "
                    "midnight, use two triggers",
                    end_time_of_day=trigger.end_time_of_day,
                    start_time_of_day=trigger.start_time_of_day,
                ),
            )
        )
    weekdays = EVERY_DAY.open_weekdays if trigger.days_of_week is None else weekday_numbers(trigger.days_of_week)
    if not weekdays:
        raise BadInput(at_field("days_of_week", say("name at least one day, or leave it out for every day")))
    return rules.DailyWindowRule(zone, calendar, days, opening, closing, step, weekdays)
