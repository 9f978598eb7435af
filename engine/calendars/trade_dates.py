"""Trade dates: T, T-1, "M -1" and the like, counted from a run's business date."""

import re
from calendar import SUNDAY
from datetime import date

from batonflow.engine.calendars.calendar import EVERY_DAY, Calendar, nth_open_day
from batonflow.engine.calendars.periods import add_units, period_holding
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

_UNITS = {"T": "day", "W": "week", "M": "month", "S": "quarter", "H": "half_year", "Y": "year"}
_GRAMMAR = re.compile(r"([TWMSHY])([+-][0-9]{0,4})?(?: +([+-][0-9]{0,4}))?")


def check_trade_date(expression: str) -> None:
    """Raise BadInput unless `expression` is a trade date."""
    _parse(expression)


def trade_date(expression: str, business_date: date, calendar: Calendar | None) -> int | None:
    """The date as the number yyyyMMdd, or None if there is no such day. Without a calendar every day is open."""
    unit, periods, order = _parse(expression)
    try:
        if unit == "day":
            day = _open_days_away(business_date, periods + order, calendar or EVERY_DAY)
        else:
            day = _day_of_period(add_units(business_date, periods, unit), unit, order, calendar or EVERY_DAY)
    except (ValueError, OverflowError):
        raise BadInput(
            say(
                "the trade date {expression} of {business_date} is outside the years 1 to 9999",
                expression=repr(expression),
                business_date=business_date,
            )
        ) from None
    return day.year * 10_000 + day.month * 100 + day.day if day else None


def _parse(expression: str) -> tuple[str, int, int]:
    match = _GRAMMAR.fullmatch(expression.strip().upper())
    if not match:
        raise BadInput(
            say(
                "{expression} is not a trade date. Write T, W, M, S, H or Y, then an optional offset, then "
                "optionally a space and a signed day order: T-1, M+1 or 'M -1'",
                expression=repr(expression[:40]),
            )
        )
    periods, order = (int(number) if len(number) > 1 else 0 for number in match.groups("")[1:])
    return _UNITS[match[1]], periods, order


def _open_days_away(today: date, count: int, calendar: Calendar) -> date | None:
    if count == 0:
        return today
    direction = 1 if count > 0 else -1
    origin, limit = add_units(today, direction, "day"), add_units(today, direction, "year")
    return nth_open_day(calendar, origin, limit, abs(count) - 1)


def _day_of_period(anchor: date, unit: str, order: int, calendar: Calendar) -> date | None:
    if order == 0:
        return anchor
    first, last = period_holding(anchor, unit, SUNDAY)  # imported jobs count weeks from Sunday
    origin, limit = (first, last) if order > 0 else (last, first)
    return nth_open_day(calendar, origin, limit, abs(order) - 1)
