"""The functions that expressions can call: dates, money and lists."""

import calendar
import decimal
import functools
from collections.abc import Callable, Sequence
from datetime import MAXYEAR, MINYEAR, datetime
from typing import Any

from engine.calendars.periods import add_units
from engine.expressions.coercion import join_texts, strict_decimal, strict_integer, to_integer, to_text
from engine.expressions.dates import format_date, has_time, parse_date, read_date
from engine.expressions.faults import Fault, describe
from engine.expressions.members import get_member
from engine.expressions.numbers import rounded
from engine.expressions.operators import BINARY, negate

_OUT_OF_RANGE = f"the date would lie outside the years {MINYEAR} to {MAXYEAR}"


def _number(value: Any) -> int | decimal.Decimal:
    number = strict_decimal(value)
    return int(number) if int(number.as_tuple().exponent) >= 0 else number


def _in_form_of(original: str | int, moment: datetime) -> str | int:
    """The date of `moment`, written as `original` was, with the same time of day."""
    day = moment.date().isoformat()
    if isinstance(original, int):
        return to_integer(day.replace("-", ""))
    return day.replace("-", "") if original.isdigit() else day + original[len(day) :]


def _moved(date: Any, count: Any, unit: str) -> str | int:
    try:
        return _in_form_of(date, add_units(read_date(date), strict_integer(count), unit))
    except (OverflowError, ValueError):
        raise Fault(_OUT_OF_RANGE) from None


def _end_of_month(date: Any) -> str | int:
    moment = read_date(date)
    return _in_form_of(date, moment.replace(day=calendar.monthrange(moment.year, moment.month)[1]))


def _parse_date(text: Any, pattern: Any) -> str:
    moment = parse_date(to_text(text), to_text(pattern))
    return moment.isoformat() if has_time(to_text(pattern)) else moment.date().isoformat()


def _round(amount: Any, places: Any = 0) -> int | decimal.Decimal:
    result = rounded(decimal.Decimal(_number(amount)), strict_integer(places), decimal.ROUND_HALF_UP)
    if strict_integer(places) <= 0:
        return int(result)
    return result or result.copy_abs()


def _abs(amount: Any) -> Any:
    number = _number(amount)
    return negate(number) if number < 0 else number


def _present(items: Any, key: Any = None) -> Sequence[Any]:
    """The items, or one column of rows, without nulls."""
    if not isinstance(items, list | tuple):
        raise Fault(f"{describe(items)} is not a list")
    if key is not None:
        column = [get_member(row, key) for row in items]
        if items and not any(isinstance(row, dict) and to_text(key) in row for row in items):
            raise Fault(f"no row has a column '{to_text(key)}'")
        items = column
    return [item for item in items if item is not None]


def _extreme(symbol: str) -> Callable[..., Any]:
    beats = BINARY[symbol]

    def pick(first: Any, second: Any = None) -> Any:
        items = _present(first, second) if isinstance(first, list | tuple) else _present([first, second])
        return functools.reduce(lambda best, item: item if beats(item, best) else best, items) if items else None

    return pick


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "formatDate": lambda date, pattern: format_date(read_date(date), to_text(pattern)),
    "parseDate": _parse_date,
    "addDays": lambda date, days: _moved(date, days, "day"),
    "addMonths": lambda date, months: _moved(date, months, "month"),
    "startOfMonth": lambda date: _in_form_of(date, read_date(date).replace(day=1)),
    "endOfMonth": _end_of_month,
    "daysBetween": lambda start, end: (read_date(end).date() - read_date(start).date()).days,
    "weekday": lambda date: read_date(date).isoweekday(),
    "number": _number,
    "round": _round,
    "abs": _abs,
    "sum": lambda items, key=None: functools.reduce(BINARY["+"], map(_number, _present(items, key)), 0),
    "min": _extreme("<"),
    "max": _extreme(">"),
    "join": lambda items, separator=",": join_texts(map(to_text, _present(items)), to_text(separator)),
}
