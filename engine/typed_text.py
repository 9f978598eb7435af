"""The type of a value that arrives as bare text, such as `name=value` on a command line or in a script's output."""

import re
from typing import Any

from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import decode_json, normalise

# No exponent: 1e5 and 12E3 are more often codes than numbers. No -0, which would not read back as written.
_LOOKS_TYPED = re.compile(r"(?!-0$)-?(0|[1-9][0-9]*)(\.[0-9]+)?|true|false|\[.*\]|\{.*\}", re.DOTALL)


def typed_from_text(text: str) -> Any:
    """Read a plain number, boolean, list or object as JSON. Anything else, `000001` included, stays text."""
    stripped = text.strip()
    if not _LOOKS_TYPED.fullmatch(stripped):
        return text
    try:
        return normalise(decode_json(stripped))
    except BadInput:
        return text
