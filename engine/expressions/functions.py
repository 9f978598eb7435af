"""The functions that expressions can call: dates, money, lists and JSON."""

import calendar
import decimal
import functools
from collections.abc import Callable, Mapping, Sequence
from datetime import MAXYEAR, MINYEAR, datetime
from typing import Any

from batonflow.engine.calendars.periods import add_units
from batonflow.engine.expressions import dates
from batonflow.engine.expressions.arithmetic import add, negate
from batonflow.engine.expressions.coercion import Raw, join_texts, strict_decimal, strict_integer, to_text
from batonflow.engine.expressions.comparison import extreme
from batonflow.engine.expressions.faults import Fault, describe
from batonflow.engine.expressions.members import get_member
from batonflow.engine.expressions.numbers import rounded
from batonflow.engine.plan import Scope
from batonflow.schemas.errors import BadInput
from batonflow.schemas.pausing import pausing
from batonflow.schemas.values import decode_json, normalise

_OUT_OF_RANGE = f"the date would lie outside the years {MINYEAR} to {MAXYEAR}"


def _number(value: Any) -> int | decimal.Decimal:
    number = strict_decimal(value)
    return int(number) if int(number.as_tuple().exponent) >= 0 else number


def _local(scope: Scope, date: Any) -> datetime:
    moment = dates.read_date(date)
    return dates.in_zone(moment, dates.zone_of(scope)) if moment.tzinfo else moment


def _changed(scope: Scope, date: Any, change: Callable[[datetime], datetime]) -> str | int:
    """Move a date to another day, and write it as it was written, with the same time of day on the job's clock."""
    try:
        moment = change(_local(scope, date))
    except (OverflowError, ValueError):
        raise Fault(_OUT_OF_RANGE) from None
    day = moment.date().isoformat()
    if isinstance(date, int):
        return int(day.replace("-", ""))
    written: str = day.replace("-", "") if date.isdigit() else day + date[len(day) :]
    return written if dates.read_date(written).isoformat() == moment.isoformat() else moment.isoformat()


def _moved(unit: str) -> Callable[..., str | int]:
    return lambda scope, date, count: _changed(scope, date, lambda at: add_units(at, strict_integer(count), unit))


def _last_day(moment: datetime) -> datetime:
    return moment.replace(day=calendar.monthrange(moment.year, moment.month)[1])


def _format_date(scope: Scope, date: Any, pattern: Any, zone: Any = ...) -> str:
    moment = _local(scope, date)
    if zone is not ...:
        if not moment.tzinfo:
            moment = moment.replace(tzinfo=dates.zone_of(scope))
        moment = dates.in_zone(moment, dates.zone_named(to_text(zone)))
    return dates.format_date(moment, to_text(pattern))


def _parse_json(text: Any) -> Any:
    if not isinstance(text, str):
        raise Fault(f"parseJson() takes text, not {describe(text)}")
    try:
        return normalise(decode_json(text.removeprefix("\ufeff")))
    except BadInput as error:
        raise Fault(f"{describe(text)} cannot be read: {error}") from None


def _parse_date(text: Any, pattern: Any) -> str:
    moment = dates.parse_date(to_text(text), to_text(pattern))
    return moment.isoformat() if dates.has_time(to_text(pattern)) else moment.date().isoformat()


def _round(amount: Any, places: Any) -> int | decimal.Decimal:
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
        column = [get_member(row, key) for row in pausing(items)]
        if items and not any(isinstance(row, dict) and to_text(key) in row for row in items):
            raise Fault(f"no row has a column '{to_text(key)}'")
        items = column
    return [item for item in items if item is not None]


def _extreme(pick: Callable[..., int]) -> Callable[..., Any]:
    def find(scope: Scope, first: Any, second: Any = None) -> Any:
        names_a_column = first is None and isinstance(second, str) and second.isidentifier()
        is_list = isinstance(first, list | tuple) or names_a_column
        return extreme(pick, _present(first, second) if is_list else _present([first, second]), scope)

    return find


def _bounded(built: Any) -> Any:
    """It may hold one large value many times, so it has the limit of a text."""
    to_text(built)
    return built


def _map_of(parts: tuple[Any, ...]) -> dict[str, Any]:
    if len(parts) % 2:
        raise Fault("mapOf() takes a value after each key")
    entries = {}
    for key, value in zip(parts[::2], parts[1::2], strict=True):
        if key is None or isinstance(key, list | tuple | Mapping):
            raise Fault(f"{describe(key)} cannot be a map's key")
        if to_text(key) in entries:
            raise Fault(f"the map has {describe(key)} as a key twice")
        entries[to_text(key)] = value
    return entries


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "formatDate": _format_date,
    "parseDate": lambda _, text, pattern: _parse_date(text, pattern),
    "addDays": _moved("day"),
    "addMonths": _moved("month"),
    "startOfMonth": lambda scope, date: _changed(scope, date, lambda moment: moment.replace(day=1)),
    "endOfMonth": lambda scope, date: _changed(scope, date, _last_day),
    "daysBetween": lambda scope, start, end: (_local(scope, end).date() - _local(scope, start).date()).days,
    "weekday": lambda scope, date: _local(scope, date).isoweekday(),
    "number": lambda _, value: _number(value),
    "round": lambda _, amount, places=0: _round(amount, places),
    "abs": lambda _, amount: _abs(amount),
    "sum": lambda _, items, key=None: functools.reduce(add, map(_number, pausing(_present(items, key))), 0),
    "min": _extreme(min),
    "max": _extreme(max),
    "raw": lambda _, text: Raw(to_text(text)),
    "join": lambda _, items, separator=",": join_texts(map(to_text, pausing(_present(items))), to_text(separator)),
    "parseJson": lambda _, text: _parse_json(text),
    "listOf": lambda _, *items: _bounded(list(items)),
    "mapOf": lambda _, *parts: _bounded(_map_of(parts)),
}
"""Each gets the scope first, for the job's zone."""
