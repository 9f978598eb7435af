"""Reading a value as another type."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from batonflow.engine.expressions.faults import Fault, check_length, describe
from batonflow.engine.expressions.numbers import TOO_MANY_DIGITS, exact, is_number, parse_decimal
from batonflow.schemas.limits import MAX_NUMBER_DIGITS

_INTEGER_TEXT = re.compile(r"[+-]?\d+")
_TRUTHS = dict.fromkeys(("true", "yes", "y", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "n", "off", "0", ""), False
)


class Raw(str):
    """Text that is already in a request body's own syntax, so it is not escaped there."""


def to_boolean(value: Any) -> bool:
    if value is True or value is False:
        return value
    if value is None:
        return False
    if isinstance(value, str) and (truth := _TRUTHS.get(value.strip().lower())) is not None:
        return truth
    raise Fault(f"{describe(value)} is not true or false")


def to_number(value: Any) -> int | Decimal:
    """A number, or text that holds one. A missing amount is not zero."""
    if type(value) is int:
        return value
    if isinstance(value, str):
        if not _INTEGER_TEXT.fullmatch(text := value.strip()):
            return parse_decimal(text)
        if len(text) > MAX_NUMBER_DIGITS:
            raise Fault(TOO_MANY_DIGITS)
        return int(text)
    if is_number(value) and (number := exact(value)).is_finite():
        return number
    raise Fault(f"{describe(value)} is not a number")


def strict_decimal(value: Any) -> Decimal:
    return Decimal(to_number(value))


def strict_integer(value: Any) -> int:
    number = to_number(value)
    if number != int(number):
        raise Fault(f"{describe(value)} is not a whole number")
    return int(number)


def to_text(value: Any) -> str:
    """A value as it reads inside a longer text. Lists and maps read as they do in Java."""
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, Decimal | float):
        return format(exact(value), "f")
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
