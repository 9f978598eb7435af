"""The rules for a message's name, key and variables, which senders and waiting nodes share."""

from decimal import Decimal
from typing import Any

from batonflow.schemas.errors import BadInput, TooLarge
from batonflow.schemas.limits import MAX_KEY_LENGTH, MAX_MESSAGE_BYTES, MAX_MESSAGE_NAME_LENGTH, MIB
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables, as_text, encode_json, normalise


def message_name(text: str) -> str:
    """Modellers write names such as "Payment received", so any printable text will do."""
    name = " ".join(text.split())
    if not (name and name.isprintable() and len(name) <= MAX_MESSAGE_NAME_LENGTH):
        raise BadInput(
            say(
                "{name} is not a valid message name. Use 1 to {most} printable characters",
                name=repr(text[:100]),
                most=MAX_MESSAGE_NAME_LENGTH,
            )
        )
    return name


def message_key(value: Any) -> str:
    """Keys are compared as text, so 4711, 4711.0 and " 4711" are one key."""
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        raise BadInput(say("a message's key must be text or a number, not {value}", value=_shown(value)))
    value = normalise(value)
    key = as_text(value).strip()
    if isinstance(value, Decimal) and "." in key:
        key = key.rstrip("0").rstrip(".")
    if len(key) > MAX_KEY_LENGTH or "\0" in key:
        raise BadInput(say("a message's key has at most {most} characters, and no NUL", most=MAX_KEY_LENGTH))
    return key


def message_variables(given: Variables) -> Variables:
    variables: Variables = normalise(given)
    if len(encode_json(variables)) > MAX_MESSAGE_BYTES:
        raise TooLarge(
            say(
                "a message's variables are limited to {most} MiB. Pass large data in a file",
                most=MAX_MESSAGE_BYTES // MIB,
            )
        )
    return variables


def _shown(value: Any) -> str:
    return encode_json(value).decode()[:100]
