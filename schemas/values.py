"""The values that variables hold, and the one JSON codec that keeps them whole.

A value is null, a boolean, an integer, a Decimal, text, or a list or text-keyed map of values. Every fraction is a
Decimal, so an amount keeps each digit, and a value read back from the journal equals the one that was written.
"""

import base64
import datetime
import uuid
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import msgspec

from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_NUMBER_DIGITS, MAX_VALUE_DEPTH
from batonflow.schemas.pausing import pausing
from batonflow.schemas.sentences import plain, say

Variables = dict[str, Any]


def _json_number(number: Decimal) -> msgspec.Raw | str:
    """Digits with no exponent, which not every reader of an amount understands."""
    text = str(number)
    if not number.is_finite():
        return text
    return msgspec.Raw(format(number, "f") if "E" in text and abs(number.adjusted()) < MAX_NUMBER_DIGITS else text)


encode_json = msgspec.json.Encoder(decimal_format=_json_number, enc_hook=plain).encode
_decode_json = msgspec.json.Decoder(float_hook=Decimal).decode
_LARGEST_INTEGER = 10**MAX_NUMBER_DIGITS


def decode_json(data: bytes | str) -> Any:
    """Read JSON from outside, raising BadInput if it is not JSON."""
    try:
        return _decode_json(data)
    except RecursionError:
        raise BadInput(say("the JSON is nested more than {most} levels deep", most=MAX_VALUE_DEPTH)) from None
    except (ValueError, ArithmeticError) as error:
        raise BadInput(say("this is not valid JSON: {error}", error=error)) from None


def normalise(value: Any, depth: int = 0) -> Any:
    """Return `value` as it would read back from JSON, raising BadInput if it cannot be a variable."""
    kind = type(value)
    if kind is str:
        return value if value.isascii() else value.encode(errors="replace").decode()  # drops lone surrogates
    if kind is int and -_LARGEST_INTEGER < value < _LARGEST_INTEGER:
        return value
    if kind is bool or value is None:
        return value
    if depth >= MAX_VALUE_DEPTH:
        raise BadInput(say("a value is nested more than {most} levels deep", most=MAX_VALUE_DEPTH))
    if kind is dict or isinstance(value, Mapping):
        normal = {}
        for key, item in value.items():  # most keys and many items are plain text, and are spared a call
            name = key if type(key) is str and key.isascii() else normalise(str(key))
            normal[name] = item if type(item) is str and item.isascii() else normalise(item, depth + 1)
        return normal
    if isinstance(value, list | tuple):
        return [normalise(item, depth + 1) for item in pausing(value)]
    return _normalise_scalar(value)


def _normalise_scalar(value: Any) -> Any:
    if isinstance(value, int | float | Decimal):
        number = Decimal(repr(value) if isinstance(value, float) else value)
        if not number.is_finite():
            return str(number)
        _, digits, exponent = number.as_tuple()
        if abs(number.adjusted()) >= MAX_NUMBER_DIGITS or len(digits) > MAX_NUMBER_DIGITS:
            raise BadInput(say("a number has more than {most} digits", most=MAX_NUMBER_DIGITS))
        return int(number) if int(exponent) >= 0 else number
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray | memoryview):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime.timedelta):
        return msgspec.to_builtins(value)
    if isinstance(value, str | uuid.UUID):
        return normalise(plain(str(value)))
    raise BadInput(say("a {name} cannot be stored in a variable", name=type(value).__name__))


def as_text(value: Any) -> str:
    """A value as plain text, for an environment, header or query: null is empty, and lists and maps are JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, Decimal | float):
        return format(Decimal(str(value)), "f")
    return "" if value is None else encode_json(value).decode()
