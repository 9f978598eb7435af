"""Finding what comes from a secret: work it out again with decoys for the secrets, and see what changes."""

import contextlib
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, cast

from batonflow.engine.expressions.coercion import to_text
from batonflow.engine.expressions.text import FAILURES
from batonflow.engine.masking import MASK, SHORTEST_PART
from batonflow.engine.plan import Evaluate, Scope
from batonflow.schemas.errors import BadInput

_ALPHABETS = ("0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
_NEXT = {character: alphabet[index - 1] for alphabet in _ALPHABETS for index, character in enumerate(alphabet)}
# Messages start with their place, which is the author's own text.
_PLACE = re.compile(r"input '\w+': |line \d+, column \d+ of the template: ")


def _with_decoys(scope: Scope, secrets: Mapping[str, str]) -> Scope:
    """A decoy has the secret's shape, so most faults happen to it too, and none of its letters or digits in place."""
    decoys = {
        name: "".join(_NEXT.get(each, "x" if each.isalnum() else each) for each in secret)
        for name, secret in secrets.items()
    }
    return ChainMap(decoys, cast(dict[str, Any], scope))


def without_secrets(error: BadInput, work: Callable[[Scope], Any], scope: Scope, secrets: Mapping[str, str]) -> str:
    """The message of an error that `work` raised, without the words that depend on a secret."""
    message = str(error)
    try:
        work(_with_decoys(scope, secrets))
    except BadInput as other:
        kept = set(str(other).split())
        hidden = re.sub(r"\S+", lambda word: word[0] if word[0] in kept else MASK, message)
        if _place(message) == _place(str(other)):
            return hidden
    return f"{_place(message)}a value that comes from a secret does not fit"


def _place(message: str) -> str:
    return place[0] if (place := _PLACE.match(message)) else ""


def derived_values(expressions: Iterable[Evaluate], scope: Scope, secrets: Mapping[str, str]) -> Iterator[str]:
    """What these expressions make of the secrets, such as a part of one."""
    decoyed = _with_decoys(scope, secrets)
    for evaluate in expressions:
        if (text := _text(evaluate, scope)) != _text(evaluate, decoyed) and len(text) >= SHORTEST_PART:
            yield text


def _text(evaluate: Evaluate, scope: Scope) -> str:
    with contextlib.suppress(BadInput, *FAILURES):
        return "" if isinstance(value := evaluate(scope), bool) else to_text(value)
    return ""
