"""What goes wrong inside an expression or template, and the words for it."""

import difflib
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from batonflow.schemas.limits import MAX_VARIABLES_BYTES
from batonflow.schemas.sentences import say

MAX_TEXT_LENGTH = MAX_VARIABLES_BYTES
_LONGEST_QUOTED_VALUE = 60
_LONGEST_QUOTED_SOURCE = 200


class Fault(Exception):
    """A cause without a place. Whoever knows the place turns it into BadInput."""


def describe(value: Any) -> str:
    """Name a value in a message. Text is quoted whole or not at all, so that a secret in it can still be masked."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return say("the boolean {value}", value=str(value).lower())
    if isinstance(value, str):
        return (
            say("the text '{value}'", value=value)
            if len(value) <= _LONGEST_QUOTED_VALUE
            else say("a text of {count} characters", count=len(value))
        )
    if isinstance(value, int | float | Decimal):
        number = Decimal(repr(value) if isinstance(value, float) else value)
        is_short = max(len(str(number)), abs(number.adjusted())) <= _LONGEST_QUOTED_VALUE
        return say("the number {number}", number=format(number, "f")) if is_short else say("a very long number")
    if isinstance(value, Mapping):
        return say("a map")
    return (
        say("a list")
        if isinstance(value, list | tuple | range)
        else getattr(value, "description", say("an unusable value"))
    )


def nearest(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known name that was probably meant, whatever its case."""
    by_folded = {candidate.lower(): candidate for candidate in known if len(candidate) <= _LONGEST_QUOTED_SOURCE}
    matches = difflib.get_close_matches(name[:_LONGEST_QUOTED_SOURCE].lower(), by_folded, 1, likeness)
    return by_folded[matches[0]] if matches else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A hint to append to a message, or nothing if no known name is near."""
    return say(" (did you mean '{meant}'?)", meant=meant) if (meant := nearest(name, known)) else ""


def excerpt(source: str) -> str:
    return source if len(source) <= _LONGEST_QUOTED_SOURCE else f"{source[:_LONGEST_QUOTED_SOURCE]}..."


def check_length(length: int) -> None:
    if length > MAX_TEXT_LENGTH:
        raise Fault(say("the text would be longer than {most} characters", most=format(MAX_TEXT_LENGTH, ",")))


def check_arguments(name: str, given: int, least: int, most: int) -> None:
    if not least <= given <= most:
        wanted = str(least) if least == most else say("{least} to {most}", least=least, most=most)
        raise Fault(
            say(
                "{name} takes {wanted} argument{value}, not {given}",
                name=name,
                wanted=wanted,
                value="" if wanted == "1" else "s",
                given=given,
            )
        )
