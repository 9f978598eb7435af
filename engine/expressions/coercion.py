"""Reading a value as another type: by JUEL's rules, or strictly."""

import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from engine.expressions.faults import Fault, check_length, describe
from engine.expressions.numbers import TOO_MANY_DIGITS, exact, is_number, parse_decimal
from schemas.limits import MAX_NUMBER_DIGITS

_INTEGER_TEXT = re.compile(r"[+-]?\d+")


def to_boolean(value: Any) -> bool:
    if value is True or value is False:
        return value
    if value is None:
        return False
    if isinstance(value, str):
        return value.lower() == "true"
    raise Fault(f"{describe(value)} is not true or false")


def to_integer(value: Any) -> int:
    if type(value) is int:
        return value
    if value is None or value == "":
        return 0
    if isinstance(value, str) and _INTEGER_TEXT.fullmatch(value):
        if len(value) > MAX_NUMBER_DIGITS:
            raise Fault(TOO_MANY_DIGITS)
        return int(value)
    if is_number(value) and exact(value).is_finite():
        return int(value)
    raise Fault(f"{describe(value)} is not a whole number")


def to_double(value: Any) -> float:
    if type(value) is float:
        return value
    number = float(value if type(value) is int else to_decimal(value))
    if math.isinf(number):
        raise Fault(f"{describe(value)} is too large for a double")
    return number


def to_decimal(value: Any) -> Decimal:
    if is_number(value):
        return exact(value)
    if value is None or value == "":
        return Decimal(0)
    if isinstance(value, str):
        return parse_decimal(value.strip())
    raise Fault(f"{describe(value)} is not a number")


def strict_decimal(value: Any) -> Decimal:
    """Stricter than the operators: a missing amount is not zero."""
    if value is None or value == "":
        raise Fault(f"{describe(value)} is not a number")
    number = to_decimal(value)
    if not number.is_finite():
        raise Fault("it divides by zero")
    return number


def strict_integer(value: Any) -> int:
    number = strict_decimal(value)
    if number != int(number):
        raise Fault(f"{describe(value)} is not a whole number")
    return int(number)


def to_text(value: Any) -> str:
    """A value as it reads inside a longer text. Lists, maps and doubles read as they do in Java."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, Decimal):
        return format(exact(value), "f")
    if isinstance(value, float):
        return _double_text(value)
    if isinstance(value, Mapping):
        return "{" + join_texts((f"{key}={_item_text(item)}" for key, item in value.items()), ", ") + "}"
    if isinstance(value, list | tuple):
        return "[" + join_texts(map(_item_text, value), ", ") + "]"
    raise Fault(f"{describe(value)} cannot be written as text")


def join_texts(texts: Iterable[str], separator: str = "") -> str:
    """Join, stopping as soon as the result would be too long."""
    kept = []
    length = -len(separator)
    for text in texts:
        length += len(text) + len(separator)
        check_length(length)
        kept.append(text)
    return separator.join(kept)


def replace_text(text: str, old: str, new: str, count: int = -1) -> str:
    check_length(len(text) + (text.count(old) if count < 0 else count) * (len(new) - len(old)))
    return text.replace(old, new, count)


def slice_text(text: str, start: int, end: int | None = None) -> str:
    end = len(text) if end is None else end
    if not 0 <= start <= end <= len(text):
        raise Fault(f"a text of {len(text)} characters has no part from {start} to {end}")
    return text[start:end]


def _item_text(value: Any) -> str:
    return "null" if value is None else to_text(value)


def _double_text(value: float) -> str:
    if not math.isfinite(value):
        return str(Decimal(value))
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(value)
    number = Decimal(repr(value))
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    return f"{'-' if value < 0 else ''}{digits[0]}.{digits[1:] or '0'}E{number.adjusted()}"
