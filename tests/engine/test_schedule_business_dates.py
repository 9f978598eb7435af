"""A calendar judges a fire's business date, which need not be the date on the trigger's clock."""

from datetime import date, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonflow.engine.calendars import Calendar
from batonflow.engine.calendars.builtin import builtin_calendar
from batonflow.engine.schedules import compile_schedule
from batonflow.engine.schedules.business_days import business_days
from batonflow.engine.schedules.closed_weekdays import closed_weekday_warning
from batonflow.schemas.triggers import Trigger
from tests.engine.test_schedules import cron, daily, interval, offset

SHANGHAI = "Asia/Shanghai"
NIGHTS = business_days(SHANGHAI, "08:00")
AT_TWO = [
    cron("0 2 * * *"),
    daily(start_time_of_day="02:00", end_time_of_day="02:00"),
    interval("2025-01-01T02:00"),
    interval("2025-01-01T02:00", unit="hour", interval=24),
]


def compiled(fields, days=NIGHTS, calendar="XSHG"):
    found = builtin_calendar(calendar) if isinstance(calendar, str) else calendar
    return compile_schedule(msgspec.convert(fields, Trigger), found, SHANGHAI, days)


def fires(fields, first, last, days=NIGHTS):
    """Each as its business date, and its time in Shanghai."""
    span = days.first_instant(date.fromisoformat(first)), days.last_instant(date.fromisoformat(last))
    return [
        f"{days.date_of(fire):%m-%d}: {datetime.fromtimestamp(fire, NIGHTS.zone):%a %H:%M}"
        for fire in compiled(fields, days).instants(*span)
    ]


@pytest.mark.parametrize("calendar", [None, "XSHG"])
@pytest.mark.parametrize("days", [NIGHTS, business_days("America/New_York", None)])
def test_an_excluded_date_is_a_business_date(days, calendar):
    schedule = compiled(cron("0 2 * * *", excluded_dates=["2025-09-24"]), days, calendar)
    span = days.first_instant(date(2025, 9, 23)), days.last_instant(date(2025, 9, 25))
    assert [days.date_of(fire).day for fire in schedule.instants(*span)] == [23, 25]


@pytest.mark.parametrize("fields", AT_TWO)
@pytest.mark.parametrize("days", [NIGHTS, business_days("America/New_York", None)])
def test_friday_runs_on_saturday_morning_and_closed_dates_never(fields, days):
    assert fires(fields, "2025-09-26", "2025-10-09", days) == [
        "09-26: Sat 02:00",
        "09-29: Tue 02:00",
        "09-30: Wed 02:00",
        "10-09: Fri 02:00",
    ]


def test_an_offset_picks_a_business_date():
    month_end = offset(reversed=True, time_of_day="02:00")
    assert fires(month_end, "2025-09-30", "2025-10-31") == ["09-30: Wed 02:00", "10-31: Sat 02:00"]
    assert fires(offset(time_of_day="02:00"), "2025-10-01", "2025-10-31") == ["10-09: Fri 02:00"]
    assert fires(offset(time_of_day="08:00"), "2025-10-01", "2025-10-31") == ["10-09: Thu 08:00"]


def test_a_window_is_cut_where_the_business_date_changes():
    window = daily(unit="hour", start_time_of_day="07:00", end_time_of_day="08:00")
    assert fires(window, "2025-09-26", "2025-09-29") == [
        "09-26: Fri 08:00",
        "09-26: Sat 07:00",
        "09-29: Mon 08:00",
        "09-29: Tue 07:00",
    ]


def test_a_saturday_fire_for_friday_is_found_in_a_calendar_of_weekdays():
    assert next(compiled(cron("0 2 * * SAT"), calendar="weekdays").instants(1_800_000_000))


@given(
    st.sampled_from([*AT_TWO, cron("30 */5 * * 1-5"), daily(unit="hour"), interval("2025-01-01", unit="hour")]),
    st.sampled_from([SHANGHAI, "America/New_York", "Pacific/Auckland"]),
    st.sampled_from([None, "02:30", "08:00", "23:00"]),
    st.frozensets(st.integers(0, 6)),
    st.integers(1_740_000_000, 1_770_000_000),
)
def test_a_calendar_drops_exactly_the_fires_of_closed_dates(fields, zone, day_starts, weekdays, first):
    days, last = business_days(zone, day_starts), first + 10 * 86_400
    unjudged = compiled(fields, days, None).instants(first, last)
    judged = compiled(fields, days, Calendar("some", weekdays)).instants(first, last)
    assert list(judged) == [fire for fire in unjudged if days.date_of(fire).weekday() in weekdays]


@pytest.mark.parametrize(
    ("fields", "dropped"),
    [
        (cron("0 2 * * 1-5"), "Monday"),
        (cron("0 0 2,14 ? * MON-FRI"), "Monday"),
        (cron("0 9 * * SAT"), "Saturday"),
        (daily(days_of_week=["MON"]), "Monday"),
        (interval("2025-09-29T02:00", unit="week"), "Monday"),
        (cron("0 2 * * *"), None),
        (cron("0 2 * * 2-6"), None),
        (cron("0 9 * * 1-5"), None),
        (offset(unit="week", time_of_day="02:00"), None),
    ],
)
def test_a_named_weekday_that_is_always_dropped_is_warned_of(fields, dropped):
    warning = closed_weekday_warning(compiled(fields))
    assert f"on {dropped} every week" in warning if dropped else warning is None
