"""ISO 8601 durations, as written in diagrams and definitions."""

import datetime
import functools
import re

import isodate  # type: ignore[import-untyped]

from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

_MILLISECOND = datetime.timedelta(milliseconds=1)
_LONGEST_TEXT = 64
_LONGEST_SPAN = datetime.timedelta(days=366_000)  # added to today, it is still a date that every store can hold
_SHORTHAND = re.compile(
    r"([0-9]+(?:\.[0-9]+)?) *(?:(s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?|(h)(?:ours?)?|(d)(?:ays?)?)?"
)


def parse_period(text: str) -> tuple[int, int]:
    """Read a duration as whole calendar months plus milliseconds, raising BadInput."""
    text = text.strip()
    if len(text) > _LONGEST_TEXT or not any(character.isdigit() for character in text):
        raise _not_a_duration(text)
    try:
        duration = isodate.parse_duration(text.upper())
    except OverflowError:
        raise _too_long(text) from None
    except (ValueError, ArithmeticError):
        raise _not_a_duration(text) from None
    months, span = 0, duration
    if isinstance(duration, isodate.Duration):
        months, span = duration.years * 12 + duration.months, duration.tdelta
    if months < 0 or span < datetime.timedelta():
        raise BadInput(say("the duration {text} is negative", text=repr(text)))
    if months != int(months):
        raise BadInput(say("the duration {text} has a fraction of a month; write it in days", text=repr(text)))
    if int(months) * 30 + span.days > _LONGEST_SPAN.days:
        raise _too_long(text)
    return int(months), -(-span // _MILLISECOND)  # rounded up, so that a wait is never cut to nothing


@functools.lru_cache(256)
def parse_duration_ms(text: str) -> int:
    """Read a duration of fixed length, such as PT5M or P1D, raising BadInput."""
    months, milliseconds = parse_period(text)
    if months:
        raise BadInput(
            say(
                "the duration {text} counts months or years, which have no fixed length; write days (P30D), "
                "or put a T before minutes (PT5M)",
                text=repr(text.strip()),
            )
        )
    return milliseconds


def _too_long(text: str) -> BadInput:
    return BadInput(say("the duration {text} is longer than 1,000 years", text=repr(text)))


def _not_a_duration(text: str) -> BadInput:
    shown = text[:_LONGEST_TEXT]
    advice = say("write, for example, PT30S, PT5M, PT1H30M or P1D")
    if shorthand := _SHORTHAND.fullmatch(shown.lower()):
        amount, unit = shorthand[1], "".join(filter(None, shorthand.groups()[1:])).upper()
        if not unit:
            advice = say("write PT{amount}S for seconds or PT{amount}M for minutes", amount=amount)
        else:
            advice = (
                say("write P{amount}D", amount=amount)
                if unit == "D"
                else say("write PT{amount}{unit}", amount=amount, unit=unit)
            )
    return BadInput(say("{shown} is not an ISO 8601 duration; {advice}", shown=repr(shown), advice=advice))
