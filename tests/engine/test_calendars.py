from datetime import date, timedelta

import pytest

from batonflow.engine.calendars import (
    BeyondCalendar,
    builtin_calendar,
    builtin_calendar_names,
    calendar_from,
    check_trade_date,
    trade_date,
)
from batonflow.schemas.calendars import CalendarDefinition
from batonflow.schemas.errors import BadInput


def test_included_dates_win_over_exclusions():
    saturday, sunday, monday, tuesday = (date(2027, 1, day) for day in range(2, 6))
    definition = CalendarDefinition(
        excluded_weekdays=("SAT", "SUN"), excluded_dates=(saturday, monday), included_dates=(saturday,)
    )
    calendar = calendar_from("ours", definition)
    assert [calendar.includes(day) for day in (saturday, sunday, monday, tuesday)] == [True, False, False, True]


def test_a_calendar_answers_only_for_the_dates_it_covers():
    calendar = calendar_from("ours", CalendarDefinition(covers_from=date(2027, 1, 1), covers_until=date(2027, 12, 31)))
    assert calendar.includes(date(2027, 1, 1))
    assert calendar.includes(date(2027, 12, 31))
    with pytest.raises(BeyondCalendar, match="ours ends on 2027-12-31"):
        calendar.includes(date(2028, 1, 1))
    with pytest.raises(BeyondCalendar, match="ours begins on 2027-01-01"):
        calendar.includes(date(2026, 12, 31))
    with pytest.raises(BadInput, match="covers_until"):
        calendar_from("ours", CalendarDefinition(covers_from=date(2027, 1, 2), covers_until=date(2027, 1, 1)))


@pytest.mark.parametrize("day", [date(2025, 9, 28), date(2026, 2, 14), date(2024, 2, 9)])
def test_a_chinese_working_day_need_not_be_a_trading_day(day):
    assert builtin_calendar("CN").includes(day)
    assert not builtin_calendar("XSHG").includes(day)


@pytest.mark.parametrize(("year", "sessions"), [(2020, 243), (2023, 242), (2024, 242)])
def test_shanghai_has_its_known_number_of_sessions(year, sessions):
    days = (date(year, 1, 1) + timedelta(days=offset) for offset in range(366))
    assert sum(builtin_calendar("XSHG").includes(day) for day in days if day.year == year) == sessions


def test_china_is_covered_only_as_far_as_its_make_up_days_are_announced():
    china = builtin_calendar("CN")
    assert china.covers_until == date(max(china.included_dates).year, 12, 31)
    assert builtin_calendar("XSHG").covers_until == china.covers_until
    with pytest.raises(BeyondCalendar):
        china.includes(china.covers_until + timedelta(days=1))


def test_coverage_stops_before_an_estimated_feast():
    assert builtin_calendar("EG").covers_until < builtin_calendar("CN").covers_until


def test_other_countries_and_exchanges_go_by_their_codes():
    assert {"weekdays", "CN", "XSHG", "US", "XNYS", "SA"} <= set(builtin_calendar_names())
    good_friday = date(2025, 4, 18)
    assert builtin_calendar("US").includes(good_friday)
    assert not builtin_calendar("XNYS").includes(good_friday)
    assert [builtin_calendar("SA").includes(date(2025, 1, day)) for day in (10, 11, 12)] == [False, False, True]
    assert builtin_calendar("weekdays").covers_until is None
    assert [builtin_calendar(name) for name in ("ours", "QQ", "")] == [None] * 3


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("T", 20200123),
        ("T+1", 20200203),
        ("T-1", 20200122),
        ("M-1", 20191223),
        ("M+1 +1", 20200203),
        ("M +3", 20200106),
        ("M -1", 20200123),
        ("Y -1", 20201231),
        ("T+2 -1", 20200203),
        ("T+ -", 20200123),
        ("W +1", 20200120),
        ("W+1", 20200130),
        ("W+1 +1", None),
        ("S-1 -1", 20191231),
        ("H+1 +1", 20200701),
        ("M +16", 20200123),
        ("M +17", None),
        ("T+300", None),
    ],
)
def test_trade_dates_on_the_eve_of_the_spring_festival(expression, expected):
    assert trade_date(expression, date(2020, 1, 23), builtin_calendar("XSHG")) == expected


def test_without_a_calendar_every_day_is_open_and_short_months_clamp():
    assert trade_date("T+1", date(2027, 1, 1), None) == 20270102
    assert trade_date("M-1", date(2028, 3, 31), None) == 20280229
    assert trade_date("W +1", date(2027, 1, 6), None) == 20270103


def test_a_trade_date_beyond_the_calendar_is_not_guessed():
    calendar = builtin_calendar("XSHG")
    with pytest.raises(BeyondCalendar):
        trade_date("T+1", calendar.covers_until, calendar)
    with pytest.raises(BadInput, match="outside the years"):
        trade_date("Y-9999", date(2027, 1, 1), None)


@pytest.mark.parametrize("expression", ["", "T1", "Q-1", "M 3", "T - 1", "T+1.5", "T+" + "9" * 5000])
def test_a_malformed_trade_date_is_refused(expression):
    with pytest.raises(BadInput, match="not a trade date"):
        check_trade_date(expression)


# As exchange_calendars, QuantLib or workalendar has them.
@pytest.mark.parametrize(
    ("name", "year", "closed"),
    [
        ("GB", 2027, "0101 0326 0329 0503 0531 0830 1227 1228"),
        ("HK", 2027, "0101 0208 0209 0326 0329 0405 0513 0609 0701 0916 1001 1008 1227"),
        ("SE", 2027, "0101 0106 0326 0329 0506 0625 1224 1231"),
        ("BR", 2027, "0101 0208 0209 0326 0421 0527 0907 1012 1102 1115"),
        ("XLON", 2027, "0101 0326 0329 0503 0531 0830 1227 1228"),
        ("XNYS", 2027, "0101 0118 0215 0326 0531 0618 0705 0906 1125 1224"),
    ],
)
def test_a_year_of_office_days(name, year, closed):
    calendar, days = builtin_calendar(name), [date(year, 1, 1) + timedelta(offset) for offset in range(365)]
    assert [f"{day:%m%d}" for day in days if calendar.includes(day) != (day.weekday() < 5)] == closed.split()


@pytest.mark.parametrize(
    ("name", "day", "is_open"),
    [
        ("TW", "2027-01-04", True),
        ("TW", "2027-02-05", False),
        ("TW", "2025-02-08", True),
        ("XTAI", "2025-02-08", False),
        ("XTAI", "2027-01-04", True),
        ("GB-SCT", "2027-01-04", False),
        ("IE", "2027-12-28", False),
        ("JP", "2027-12-31", False),
        ("KR", "2025-05-01", False),
        ("CL", "2027-12-31", False),
        ("DK", "2027-12-24", False),
        ("PY", "2027-01-09", False),
        ("CA-ON", "2027-08-02", False),
        ("CH-ZH", "2026-01-02", False),
        ("XNSE", "2026-02-01", True),
        ("MA", "2027-01-01", False),
        ("SH", "2027-01-01", False),
        ("GL", "2027-06-21", False),
        ("LI", "2027-03-26", False),
    ],
)
def test_a_day_that_statute_alone_gets_wrong(name, day, is_open):
    assert builtin_calendar(name).includes(date.fromisoformat(day)) is is_open
