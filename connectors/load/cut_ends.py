"""A file that stops with no line end may be whole, or cut within its last field. Only the values above can tell."""

import re
from collections.abc import Sequence

_FEW, _MANY = 3, 50  # how many values show a habit: where it is plain to see, and where it may be chance
_DATE_OR_TIME = re.compile(r"\d+([-/:.])\d+\1\d|\d:\d\d")
_LEADING_ZERO = re.compile(r"(?<![\d.,])0\d")


def looks_cut(last: str, above: Sequence[str | None]) -> bool:
    """Whether `last` is only the start of a value such as those above it."""
    values = [value for value in above if value]
    if not last:
        return len(values) == len(above) >= _MANY
    if not values or last in values:
        return False
    return _lacks_places(last, values) or _is_short(last, values) or _starts_a_code(last, values)


def _lacks_places(last: str, values: list[str]) -> bool:
    """Every amount has the same number of decimal places."""
    found = [re.fullmatch(r"[-+]?[\d,. ']*\d([.,])(\d+)", value) for value in values]
    habits = {each and (each[1], len(each[2])) for each in found}
    if len(habits) > 1 or not (habit := habits.pop()) or not re.fullmatch(r"[-+]?[\d,. ']*", last):
        return False
    mark, places = habit
    if last.endswith(mark):
        return True
    # 1.50 shows that places are filled up. 1,500 may be a whole number, below which 250 is in order.
    is_filled_up = places != 3 and any(value.endswith("0") for value in values)
    return len(last.partition(mark)[2]) < places and len(values) >= (_FEW if is_filled_up else _MANY)


def _is_short(last: str, values: list[str]) -> bool:
    """Every value has the same length, and its digits in the same places."""
    shapes = {_shape(value) for value in values}
    if len(shapes) > 1 or (shape := shapes.pop()) == _shape(last) or not shape.startswith(_shape(last)):
        return False
    if not any(map(_LEADING_ZERO.search, values)):
        return len(values) >= _MANY
    return len(values) >= (1 if _DATE_OR_TIME.search(values[0]) else _FEW)


def _starts_a_code(last: str, values: list[str]) -> bool:
    """A few words recur, such as BUY and SELL."""
    codes = set(values)
    return len(codes) * _FEW <= len(values) and any(code.startswith(last) and code.isalpha() for code in codes)


def _shape(value: str) -> str:
    return re.sub(r"\d", "9", re.sub(r"[^\W\d]", "a", value))
