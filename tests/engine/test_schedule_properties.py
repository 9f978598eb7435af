"""Schedules against a plain enumeration, which shares no code with them, around clock changes."""

from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from itertools import groupby
from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st

from batonflow.engine.calendars import Calendar
from batonflow.engine.schedules import compile_schedule
from batonflow.schemas.calendars import WEEKDAYS
from batonflow.schemas.triggers import CalendarIntervalTrigger, CalendarOffsetTrigger, CronTrigger, DailyIntervalTrigger
from tests.support.firing import fires_after

QUARTER_HOUR = 900
DAYS = [date(2024, 11, 1) + timedelta(days=offset) for offset in range(490)]
START, END = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (2025, 2026))
ZONES = [
    "Asia/Shanghai",
    "America/New_York",
    "Australia/Lord_Howe",
    "America/Havana",
    "America/Santiago",
    "America/Nuuk",
]

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
zones = st.sampled_from(ZONES).map(ZoneInfo)
instants = st.integers(0, 364 * 96).map(lambda quarters: START + quarters * QUARTER_HOUR)
hours = st.sampled_from([0, 1, 2, 3, 9, 15, 23])
minutes = st.sampled_from([0, 15, 30, 45])
times = st.builds(time, hours, minutes)
weekday_sets = st.frozensets(st.integers(0, 6), min_size=1)
some_days = st.frozensets(st.sampled_from(DAYS), max_size=20)
calendars = st.builds(Calendar, st.just("random"), st.frozensets(st.integers(0, 6)), some_days, some_days)
repeat_counts = st.none() | st.integers(0, 12) | st.integers(0, 600)


@cache
def readings(zone):
    """What the zone's clock shows at every quarter hour."""
    span = range(START - 70 * 86_400, END + 70 * 86_400, QUARTER_HOUR)
    return {instant: datetime.fromtimestamp(instant, zone).replace(tzinfo=None) for instant in span}


@cache
def resolve(zone, day, time_of_day):
    """The first instant at which the clock has reached a reading."""
    wanted = datetime.combine(day, time_of_day)
    near = int(wanted.replace(tzinfo=zone).timestamp())
    return next(at for at in range(near - 3600, near + 3601, QUARTER_HOUR) if readings(zone)[at] >= wanted)


def check(kind, fields, zone, calendar, start, candidates, repeat_count=None):
    if repeat_count is not None:
        fields["repeat_count"] = repeat_count
    bounds = (datetime.fromtimestamp(instant, UTC).isoformat() for instant in (start, END))
    trigger = kind(**fields, **dict(zip(("start", "end"), bounds, strict=True)))
    expected = sorted({fire for fire in candidates if start <= fire <= END})
    expected = expected if repeat_count is None else expected[: repeat_count + 1]

    schedule = compile_schedule(trigger, calendar, zone.key)
    for index in reversed(range(0, len(expected), len(expected) // 40 + 1)):
        just_before, at = (datetime.fromtimestamp(expected[index] - early, UTC) for early in (0.5, 0))
        assert next(fires_after(schedule, just_before)).timestamp() == expected[index]
        following = next(fires_after(schedule, at), None)
        assert ([following.timestamp()] if following else []) == expected[index + 1 : index + 2]
    for walked in (schedule, compile_schedule(trigger, calendar, zone.key)):
        assert [fire.timestamp() for fire in fires_after(walked, datetime(2000, 1, 1, tzinfo=UTC))] == expected


@seeded
@given(zones, calendars, instants, st.sets(minutes, min_size=1), st.sets(hours) | st.just(set()), weekday_sets)
def test_cron(zone, calendar, start, minute_set, hour_set, weekdays):
    def listed(values):
        return ",".join(map(str, values))

    days = {day for day in DAYS if day.weekday() in weekdays and calendar.includes(day)}
    if hour_set:
        candidates = [resolve(zone, day, time(h, m)) for day in days for h in hour_set for m in minute_set]
    else:
        shown = readings(zone).items()
        candidates = [at for at, read in shown if read.minute in minute_set and read.date() in days]
    expression = f"0 {listed(minute_set)} {listed(hour_set) or '*'} ? * {listed(WEEKDAYS[day] for day in weekdays)}"
    check(CronTrigger, {"expression": expression}, zone, calendar, start, candidates)


@seeded
@given(
    zones, calendars, instants, st.tuples(times, times).map(sorted), st.integers(20, 1440), weekday_sets, repeat_counts
)
def test_daily_interval(zone, calendar, start, window, step, weekdays, repeat_count):
    opening, closing = window
    candidates = [
        fire
        for day in DAYS
        if day.weekday() in weekdays and calendar.includes(day)
        for fire in range(resolve(zone, day, opening), resolve(zone, day, closing) + 1, step * 60)
    ]
    fields = {
        "interval": step,
        "start_time_of_day": str(opening),
        "end_time_of_day": str(closing),
        "days_of_week": tuple(WEEKDAYS[day] for day in weekdays),
    }
    check(DailyIntervalTrigger, fields, zone, calendar, start, candidates, repeat_count)


@seeded
@given(zones, calendars, instants, st.integers(1, 7), st.sampled_from(["hour", "day", "week", "month"]), repeat_counts)
def test_calendar_interval(zone, calendar, start, interval, unit, repeat_count):
    origin = readings(zone)[start]
    if unit == "hour":
        candidates = [
            at for at in range(start, END + 1, interval * 3600) if calendar.includes(readings(zone)[at].date())
        ]
    else:
        days = [day for day in DAYS if day >= origin.date()]
        if unit == "month":
            months = (list(month) for _, month in groupby(days, key=lambda day: day.month))
            days = [max(day for day in month if day.day <= origin.day) for month in months]
        days = days[:: interval * (7 if unit == "week" else 1)]
        candidates = [
            start if day == origin.date() else resolve(zone, day, origin.time())
            for day in days
            if calendar.includes(day)
        ]
    check(
        CalendarIntervalTrigger, {"interval": interval, "unit": unit}, zone, calendar, start, candidates, repeat_count
    )


@seeded
@given(
    zones,
    calendars,
    instants,
    st.fixed_dictionaries(
        {
            "unit": st.sampled_from(["week", "month"]),
            "week_start": st.sampled_from(WEEKDAYS),
            "inner_offset": st.integers(0, 6),
            "outer_offset": st.integers(-5, 5),
            "reversed": st.booleans(),
        }
    ),
    times,
    repeat_counts,
)
def test_calendar_offset(zone, calendar, start, fields, time_of_day, repeat_count):
    periods = [[]]
    for day in DAYS:
        if day.day == 1 if fields["unit"] == "month" else WEEKDAYS[day.weekday()] == fields["week_start"]:
            periods.append([])
        if calendar.includes(day):
            periods[-1].append(day)
    position, shift = fields["inner_offset"], timedelta(days=fields["outer_offset"])
    candidates = [
        resolve(zone, sorted(days, reverse=fields["reversed"])[position] + shift, time_of_day)
        for days in periods
        if position < len(days)
    ]
    fields = {**fields, "time_of_day": str(time_of_day)}
    check(CalendarOffsetTrigger, fields, zone, calendar, start, candidates, repeat_count)
