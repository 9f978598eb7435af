from datetime import date, datetime

from hypothesis import given
from hypothesis import strategies as st

from batonflow.engine.calendars import Calendar
from batonflow.engine.schedules import compile_schedule
from batonflow.engine.schedules.business_days import business_date_of, business_days
from batonflow.engine.schedules.schedule import count_fires, latest_fires
from batonflow.schemas.triggers import CronTrigger

MARCH = int(datetime.fromisoformat("2025-03-01T00:00Z").timestamp())


@given(
    st.sampled_from(["*/7 9-10 * * *", "30 2 * * *", "0 0 5 L * ?"]),
    st.integers(0, 40 * 86_400),
    st.integers(0, 40 * 86_400),
    st.integers(1, 30),
)
def test_the_latest_fires_are_the_end_of_all_that_the_calendar_covers(expression, begin, length, count):
    calendar = Calendar("ours", frozenset(range(5)), covers_until=date(2025, 4, 10))
    schedule = compile_schedule(CronTrigger(expression=expression), calendar, "America/New_York")
    first, last = MARCH + begin, MARCH + begin + length
    every = list(
        schedule.instants(first, min(last, business_days("America/New_York", None).last_instant(calendar.covers_until)))
    )
    assert latest_fires(schedule, first, last, count) == every[-count:]
    assert count_fires(schedule, first, last, count) == min(count, len(every))


@given(
    st.sampled_from(["America/New_York", "Asia/Shanghai", "America/Santiago"]),
    st.sampled_from([None, "00:30", "01:30", "02:30", "18:00"]),
    st.sampled_from([date(2025, 3, 9), date(2025, 11, 2), date(2025, 9, 7), date(2025, 4, 5)]),
    st.integers(-2 * 86_400, 2 * 86_400),
)
def test_an_instant_lies_within_its_business_date(zone, day_starts, near, offset):
    instant = business_days(zone, None).first_instant(near) + offset
    day = date.fromisoformat(business_date_of(instant * 1000, zone, day_starts))
    days = business_days(zone, day_starts)
    assert days.first_instant(day) <= instant <= days.last_instant(day)
