from datetime import date, datetime
from itertools import islice

import msgspec
import pytest

from batonflow.engine.calendars import BeyondCalendar, Calendar, builtin_calendar
from batonflow.engine.schedules import compile_schedule, describe
from batonflow.schemas.errors import BadInput
from batonflow.schemas.triggers import Trigger
from tests.support.firing import fires_after

NEW_YORK = "America/New_York"
YEAR_2027 = Calendar("ours", covers_from=date(2027, 1, 1), covers_until=date(2027, 12, 31))


def cron(expression, **fields):
    return {"type": "cron", "expression": expression, **fields}


def daily(**fields):
    return {"type": "daily_interval", **fields}


def interval(start, **fields):
    return {"type": "calendar_interval", "start": start, **fields}


def offset(**fields):
    return {"type": "calendar_offset", **fields}


def schedule_of(fields, calendar=None):
    trigger = msgspec.convert(fields, Trigger)
    return compile_schedule(trigger, calendar or builtin_calendar(trigger.calendar or ""), "Asia/Shanghai")


def fires(fields, after, count=3, calendar=None, shown="%m-%d %H:%M"):
    schedule = schedule_of(fields, calendar)
    moment = datetime.fromisoformat(after).replace(tzinfo=schedule.timezone)
    return [fire.strftime(shown) for fire in islice(fires_after(schedule, moment), count)]


def test_the_nearest_weekday_never_skips_a_month():
    assert fires(cron("0 0 5 4W * ?"), "2025-04-30") == ["05-05 05:00", "06-04 05:00", "07-04 05:00"]
    assert fires(cron("0 30 15 1W * ?"), "2025-10-02", 2) == ["11-03 15:30", "12-01 15:30"]


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ("0 0 2 ? * 1", "Sun Sun Sun"),
        ("0 0 2 ? * L", "Sat Sat Sat"),
        ("0 2 * * 1", "Mon Mon Mon"),
        ("0 2 * * 0", "Sun Sun Sun"),
        ("0 2 * * 7", "Sun Sun Sun"),
        ("0 2 * * 5-7", "Fri Sat Sun"),
        ("0 2 * * sat-sun", "Sat Sun Sat"),
        ("0 2 * * */3", "Wed Sat Sun"),
        ("@weekly", "Sun Sun Sun"),
    ],
)
def test_quartz_and_crontab_each_number_weekdays_their_own_way(expression, days):
    assert fires(cron(expression), "2027-01-04", shown="%a") == days.split()


def test_crontab_needs_either_day_field_unless_one_begins_with_a_star():
    assert fires(cron("0 9 13 * 5"), "2027-01-04", shown="%d") == ["08", "13", "15"]
    assert fires(cron("0 9 */2 * 5"), "2027-01-04", shown="%m-%d") == ["01-15", "01-29", "02-05"]


def test_clock_changes_neither_lose_nor_double_a_run():
    shown = "%d %H:%M%z"
    assert fires(cron("30 2 * * *", timezone=NEW_YORK), "2025-03-09", 2, shown=shown) == [
        "09 03:00-0400",
        "10 02:30-0400",
    ]
    assert fires(cron("30 1 * * *", timezone=NEW_YORK), "2025-11-02", 2, shown=shown) == [
        "02 01:30-0400",
        "03 01:30-0500",
    ]
    evenings = daily(
        timezone=NEW_YORK,
        interval=2,
        unit="hour",
        start_time_of_day="17:00",
        end_time_of_day="19:30",
        days_of_week=["MON", "TUE", "WED", "THU", "FRI"],
    )
    assert fires(evenings, "2025-03-08") == ["03-10 17:00", "03-10 19:00", "03-11 17:00"]
    assert fires(evenings, "2025-11-01") == ["11-03 17:00", "11-03 19:00", "11-04 17:00"]


def test_a_gap_that_ends_at_midnight_still_fires():
    assert fires(cron("30 23 * * *", timezone="America/Nuuk", start="2025-03-30"), "2025-03-01", 2) == [
        "03-30 00:00",
        "03-30 23:30",
    ]


def test_a_make_up_sunday_fires_for_working_days_but_not_for_trading_days():
    assert fires(cron("0 9 * * *", calendar="CN"), "2025-09-27", 1) == ["09-28 09:00"]
    assert fires(cron("0 9 * * *", calendar="XSHG"), "2025-09-27", 1) == ["09-29 09:00"]


EACH_KIND_DAILY = [
    cron("0 9 * * *"),
    daily(start_time_of_day="09:00", end_time_of_day="09:00"),
    interval("2027-12-01T09:00"),
    interval("2027-12-01T09:00", interval=24, unit="hour"),
    offset(reversed=True, time_of_day="09:00"),
]


@pytest.mark.parametrize("fields", EACH_KIND_DAILY)
def test_a_schedule_gives_every_covered_fire_and_then_says_why_it_stops(fields):
    upcoming = fires_after(schedule_of(fields, YEAR_2027), datetime.fromisoformat("2027-12-31T00:00+08:00"))
    assert next(upcoming).isoformat() == "2027-12-31T09:00:00+08:00"
    with pytest.raises(BeyondCalendar, match="ours ends on 2027-12-31"):
        next(upcoming)


@pytest.mark.parametrize("fields", EACH_KIND_DAILY)
def test_a_schedule_that_ends_with_its_calendar_ends_quietly(fields):
    assert fires({**fields, "end": "2027-12-31"}, "2027-12-31", calendar=YEAR_2027) == ["12-31 09:00"]


def test_a_schedule_whose_repeats_are_used_up_needs_no_more_calendar():
    twice = interval("2027-12-30T09:00", repeat_count=1)
    assert fires(twice, "2027-01-01", calendar=YEAR_2027) == ["12-30 09:00", "12-31 09:00"]
    assert fires(twice, "2029-01-01", calendar=YEAR_2027) == []
    with pytest.raises(BeyondCalendar):
        fires({**twice, "repeat_count": 2}, "2027-01-01", calendar=YEAR_2027)


@pytest.mark.parametrize(
    "fields",
    [
        cron("0 0 0 30 2 ?"),
        cron("* * * ? * SAT", calendar="weekdays"),
        daily(unit="second", days_of_week=["SUN"], calendar="weekdays"),
        interval("2027-01-09T09:00", unit="week", calendar="weekdays"),
        interval("2027-01-09T09:00", interval=168, unit="hour", calendar="weekdays"),
        interval("2020-01-01", interval=1_000_000_000, unit="year"),
        offset(unit="week", inner_offset=5, calendar="weekdays"),
        offset(inner_offset=23, calendar="weekdays"),
    ],
)
def test_a_schedule_that_never_fires_says_so(fields):
    assert fires(fields, "2027-01-04") == []


def test_a_billion_repeats_are_counted_without_visiting_them():
    assert fires(interval("2000-01-01T00:00Z", unit="second", repeat_count=10**9), "2031-09-09T09:46:39", 5) == [
        "09-09 09:46"
    ]


@pytest.mark.parametrize(
    "start",
    ["2027-01-04T09:00", "2027/1/4 9:00", "2027年1月4日 09:00", "2027-01-04T01:00:00.000Z", "4 Jan 2027 9:00 am"],
)
def test_a_start_is_read_as_typed_in_the_triggers_zone(start):
    assert fires(interval(start), "2020-01-01", 1) == ["01-04 09:00"]


def test_dates_alone_span_their_whole_days():
    fields = cron("0,59 0,23 * * *", start="2027-01-04", end="2027-01-04")
    assert fires(fields, "2020-01-01", 9) == ["01-04 00:00", "01-04 00:59", "01-04 23:00", "01-04 23:59"]


def test_a_start_in_a_gap_keeps_its_time_of_day():
    assert fires(interval("2025-03-09T02:30", timezone=NEW_YORK), "2025-01-01", 2) == ["03-09 03:00", "03-10 02:30"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (cron("0 25 * * *"), "expression: the hour must be 0 to 23"),
        (cron("0 12 * * ?"), "expression: five fields make a crontab line"),
        (cron("0 0/0 * * * ?"), "expression: the step"),
        (cron("0 0 9 1W,15W * ?"), "expression: .* never in a list"),
        (cron("@reboot"), "expression: "),
        (cron("@daily", timezone="Asia"), "timezone: "),
        (cron("@daily", timezone="../UTC"), "timezone: "),
        (cron("@daily", calendar="missing"), "calendar: "),
        (cron("@daily", start="03/04/2027"), "start: .* ambiguous"),
        (cron("@daily", start="2027-01-04T25:00"), "start: .* not a time"),
        (cron("@daily", end="9999-12-31"), "end: .* 1900 to 2199"),
        (cron("@daily", start="2027-01-04", end="2027-01-03"), "end: .* before the start"),
        (cron("@daily", excluded_dates=["soon"]), "excluded_dates: "),
        (daily(days_of_week=[]), "days_of_week: "),
        (daily(start_time_of_day="930"), "start_time_of_day: "),
        (daily(repeat_count=3), "start: repeat_count"),
        (interval(""), "start: "),
        (offset(time_of_day="24:00"), "time_of_day: "),
        (offset(unit="week", inner_offset=7), "inner_offset: "),
    ],
)
def test_a_bad_trigger_is_refused_by_field(fields, message):
    with pytest.raises(BadInput, match=f"^{message}"):
        schedule_of(fields)


@pytest.mark.parametrize(
    ("fields", "english", "chinese"),
    [
        (cron("30 15 * * 1-5"), "Every Monday to Friday at 15:30", "每周一至周五 15:30"),
        (cron("*/5 * * * *", timezone="UTC"), "Every 5 minutes (UTC)", "每5分钟（UTC）"),
        (cron("0 0 9 ? * 6#3"), "The 3rd Friday of every month at 09:00", "每月第3个周五 09:00"),
        (cron("0 0 18 L 6,12 ?"), "The last day of June and December at 18:00", "每年6月和12月最后一天 18:00"),
        (
            cron("0 9 13 * 5"),
            "The 13th of every month, and also every Friday at 09:00",
            "每月13日以及每周五 09:00",
        ),
        (
            cron("0 0/30 9-11,13-14 * * ?", calendar="CN"),
            "Every 30 minutes from 09:00 to 11:30 and every 30 minutes from 13:00 to 14:30, on CN working days only",
            "09:00至11:30每30分钟和13:00至14:30每30分钟，仅限CN工作日",
        ),
        (
            daily(interval=90, start_time_of_day="9:30", end_time_of_day="15:00"),
            "Every day, every 90 minutes from 09:30 to 15:00",
            "每天，09:30至15:00每90分钟",
        ),
        (
            interval("2027-01-04T09:00", interval=2, unit="week", repeat_count=4),
            "Every 2 weeks, starting 2027-01-04 09:00, 5 times in all",
            "每2周，自2027-01-04 09:00起，共5次",
        ),
        (
            offset(unit="quarter", reversed=True, time_of_day="15:30", calendar="XSHG"),
            "The last XSHG trading day of every quarter at 15:30",
            "每季度最后一个XSHG交易日 15:30",
        ),
    ],
)
def test_descriptions(fields, english, chinese):
    trigger = msgspec.convert(fields, Trigger)
    assert (describe(trigger, "en"), describe(trigger, "zh")) == (english, chinese)


@pytest.mark.parametrize(
    "typed", ["0 30 15 ？ ＊ MON，TUE", "０　３０　１５ ? * MON\u2013TUE", "\ufeff30\u00a015 * * 1-2"]
)
def test_cron_typed_with_a_chinese_keyboard_or_pasted_from_a_document(typed):
    assert fires(cron(typed), "2025-09-28") == ["09-29 15:30", "09-30 15:30", "10-06 15:30"]


def test_cron_reads_whole_names():
    assert fires(cron("0 9 * * MONDAY,Tuesday"), "2027-01-03", shown="%a") == ["Mon", "Tue", "Mon"]
    assert fires(cron("0 9 * * tues-thurs"), "2027-01-03", shown="%a") == ["Tue", "Wed", "Thu"]
    assert fires(cron("0 0 9 ? April,JULY-sept FRIDAY#1"), "2027-01-03", shown="%m-%d") == ["04-02", "07-02", "08-06"]
    assert fires(cron("0 0 9 ? * WEDNESDAYL"), "2027-01-03", 1) == ["01-27 09:00"]


@pytest.mark.parametrize(
    ("schedule", "command"),
    [
        ("30 15 * * 1-5", "/opt/settle.sh"),
        ("30 15 * * mon", "root /opt/settle.sh"),
        ("*/5 * * * *", "cd /opt && ./settle.sh >> log 2>&1"),
        ("0 2 * * *", "monitor.sh"),
        ("@daily", "backup"),
        ("0 2 * * *", "# nightly"),
        ("0 30 15 ? * MON-FRI", "./settle"),
    ],
)
def test_a_crontab_line_is_told_to_drop_its_command(schedule, command):
    with pytest.raises(BadInput, match="drop the command") as refused:
        schedule_of(cron(f"{schedule} {command}"))
    assert repr(schedule) in str(refused.value)


@pytest.mark.parametrize("expression", ["0 30 15 * * MON-FRI", "0 0 9 * * *", "0 0 9 * * FRIL", "0 0 9 ? * MON 1800"])
def test_a_faulty_quartz_field_is_not_taken_for_a_command(expression):
    with pytest.raises(BadInput, match=r"must be (\?|1970)"):
        schedule_of(cron(expression))
