"""Equality and order. Text that holds a number or a date is put in order as that number or date."""

import contextlib
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC
from decimal import Decimal
from typing import Any

from batonflow.engine.expressions.coercion import to_boolean, to_number, to_text
from batonflow.engine.expressions.dates import read_date, zone_of
from batonflow.engine.expressions.faults import Fault, describe
from batonflow.engine.expressions.numbers import exact, is_number
from batonflow.engine.plan import Scope

COMPARE_ALIKE: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
"""For two values that need no conversion."""

_NUMERAL = re.compile(r"\s*+[+-]?(?:[0-9]++(?:\.[0-9]*+(?:[eE][+-]?[0-9]{1,2})?)?|\.[0-9]++)\s*+")
# From yyyy to yyyyMMddHHmmssSSS.
_DATE_DIGITS = re.compile(r"(?:19|20)\d\d(?:(?:0[1-9]|1[0-2])(?:(?:0[1-9]|[12]\d|3[01])(?:(?:[0-5]\d){1,3}|\d{9})?)?)?")
_FORMATTED_AMOUNT = re.compile(r"\s*+[+-]?(?:[$€£¥￥] ?-?[0-9][0-9.,]*+|[0-9][0-9.]*+(?:,[0-9.,]++%?|%))\s*+")


def is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | list | tuple | Mapping) and not value)


def _as_numbers(left: Any, right: Any) -> tuple[Any, Any]:
    if type(left) is float and not math.isfinite(left):
        return left, right if type(right) is float else float(to_number(right))
    if type(right) is float and not math.isfinite(right):
        return float(to_number(left)), right
    return to_number(left), to_number(right)


def equal(left: Any, right: Any) -> Any:
    if type(left) is type(right) and type(left) in (str, int, bool):
        return left == right
    if left is None or right is None:
        return left is right
    if is_number(left) or is_number(right):
        return "" not in (left, right) and operator.eq(*_as_numbers(left, right))
    if isinstance(left, bool) or isinstance(right, bool):
        return to_boolean(left) == to_boolean(right)
    if isinstance(left, str) or isinstance(right, str):
        return to_text(left) == to_text(right)
    return same(left, right)


def same(left: Any, right: Any) -> bool:
    """Equality without conversion: 1 is 1.0, but neither '1' nor true."""
    if isinstance(left, Mapping) and isinstance(right, Mapping):
        return left.keys() == right.keys() and all(same(item, right[key]) for key, item in left.items())
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same, left, right))
    if type(left) is not type(right) and is_number(left) and is_number(right):
        return exact(left) == exact(right)
    return type(left) is type(right) and bool(left == right)


def is_numeral(value: Any) -> bool:
    return isinstance(value, str) and bool(_NUMERAL.fullmatch(value))


def matches(item: Any, wanted: Any) -> bool:
    """For searching a list, in which a code may be text although a database gave it as a number."""
    if (is_number(item) and is_numeral(wanted)) or (is_number(wanted) and is_numeral(item)):
        return to_number(item) == to_number(wanted)
    return same(item, wanted)


def order_keys(values: Sequence[Any], scope: Scope) -> list[Any] | None:
    """What to sort by, if all the values are numbers or all are dates, whether or not they are held as text."""
    are_periods = all(isinstance(value, str) and _DATE_DIGITS.fullmatch(value) for value in values)
    if are_periods and any(len(value) >= len("yyyyMMdd") for value in values):
        return list(values)  # as numbers, the day 20270104 would come after the month 202702
    if all(is_number(value) or is_numeral(value) for value in values):
        return list(map(to_number, values))
    with contextlib.suppress(Fault):
        moments = list(map(read_date, values))
        zone = zone_of(scope) or UTC if any(moment.tzinfo for moment in moments) else None
        return [moment if moment.tzinfo else moment.replace(tzinfo=zone) for moment in moments]
    for value in values:
        if isinstance(value, str) and _FORMATTED_AMOUNT.fullmatch(value):
            raise Fault(f"{describe(value)} cannot be put in order: remove its separators and symbols with replace")
    return None


def extreme(pick: Callable[..., int], values: Sequence[Any], scope: Scope) -> Any:
    """The value that `min` or `max` picks, as it was given."""
    keys = order_keys(values, scope)
    if keys is None:
        has_numbers = any(is_number(value) or is_numeral(value) for value in values)
        for value in values:
            if has_numbers:
                to_number(value)
            elif type(value) is not type(values[0]) or not isinstance(value, str | bool):
                raise Fault(f"{describe(values[0])} and {describe(value)} have no order")
        keys = list(map(to_number, values) if has_numbers else values)
    return values[pick(range(len(values)), key=keys.__getitem__)] if values else None


def in_order(holds: Callable[[Any, Any], Any], left: Any, right: Any, scope: Scope) -> Any:
    if type(left) is type(right) and type(left) in (int, Decimal, bool):
        return holds(left, right)
    if left is right and type(left) is not float:
        return holds(0, 0)
    if left is None or right is None:
        return False
    if is_number(left) or is_number(right):
        return holds(*_as_numbers(left, right))
    if isinstance(left, str) and isinstance(right, str):
        return holds(*order_keys((left, right), scope) or (left, right))
    raise Fault(f"{describe(left)} and {describe(right)} have no order")
