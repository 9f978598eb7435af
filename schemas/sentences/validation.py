"""Gives a code and values to msgspec's errors, which come only as English text."""

import re

from batonflow.schemas.sentences import PLACEHOLDER, say

# The first that fits is taken.
CODES = (
    "Object missing required field `{field}`",
    "Object contains unknown field `{field}`",
    "Expected `str` of length >= 1",
    "Expected `str` of length >= {least}",
    "Expected `str` of length <= {most}",
    "Expected `str` matching regex {pattern}",
    "Expected `{type}` of length >= {least}",
    "Expected `{type}` of length <= {most}",
    "Expected `{type}` >= {least}",
    "Expected `{type}` <= {most}",
    "Expected `{type}` > {least}",
    "Expected `{type}` < {most}",
    "Expected `int{rest}, got `{given}`",
    "Expected `float{rest}, got `{given}`",
    "Expected `str{rest}, got `{given}`",
    "Expected `bool{rest}, got `{given}`",
    "Expected `array{rest}, got `{given}`",
    "Expected `{type}`, got `{given}`",
    "Invalid enum value {value}",
    "Invalid value {value}",
    "Invalid RFC3339 encoded {type}",
)
_PATTERNS = {code: re.compile(PLACEHOLDER.sub(r"(?P<\1>.{1,200}?)", code)) for code in CODES}
_PLACED = re.compile(r"(.*) - at `\$\.(.*)`")
_LONGEST = 1000


def say_invalid(error: Exception) -> str:
    """The same text as `str(error)`."""
    text = str(error)
    if len(text) <= _LONGEST and (placed := _PLACED.fullmatch(text)):
        return say("{cause} - at `$.{field}`", cause=_cause(placed[1]), field=placed[2])
    return _cause(text)


def _cause(text: str) -> str:
    for code, pattern in _PATTERNS.items():
        if found := pattern.fullmatch(text):
            return say(code, **found.groupdict())
    return text
