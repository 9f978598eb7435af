"""Arguments, headers and queries as people type them. The author's text is split before any value goes into it."""

import shlex
from collections.abc import Callable, Iterable
from typing import Any, NoReturn
from urllib.parse import unquote_plus

from batonflow.engine.expressions import split_text
from batonflow.engine.expressions.faults import Fault
from batonflow.engine.inputs.conversion import Parts, filled
from batonflow.engine.plan import Evaluate, Scope
from batonflow.schemas.sentences import say

Split = Callable[[str], Iterable[str]]
_HOLE = "\0"  # stands for an expression; XML cannot hold it


def split_written(parts: Parts, split: Split) -> list[Parts]:
    """Split the author's text, and put each expression back in its piece."""
    expressions = (part for part in parts if not isinstance(part, str))
    pieces = []
    for text in split("".join(part if isinstance(part, str) else _HOLE for part in parts)):
        first, *rest = text.split(_HOLE)
        piece: Parts = [first]
        for after in rest:
            if (expression := next(expressions, None)) is None:
                raise Fault(say("it cannot hold a NUL"))
            piece += [expression, after]
        pieces.append([part for part in piece if part])
    return pieces


def compile_shorthand(form: str, text: str) -> Evaluate | None:
    """None if the text is JSON, or has none of the form's separators outside its expressions."""
    if text.startswith(("{", "[")):
        return None
    separators, split, gather = _FORMS[form]
    parts = split_text(text)
    if not any(separator in part for part in parts if isinstance(part, str) for separator in separators):
        return None
    try:
        pieces = split_written(parts, split)
    except UnicodeDecodeError:
        return _refuse_escapes
    return lambda scope: gather([filled(piece, scope) for piece in pieces])


def _refuse_escapes(scope: Scope) -> NoReturn:
    raise Fault(say("it has %-escapes that are not UTF-8. Put them in the URL, which is sent as it is written"))


def _words(text: str) -> list[str]:
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""  # a backslash parts folders
    try:
        return list(words)
    except ValueError:
        raise Fault(say("a quote is not closed")) from None


def _names_and_values(entries: Iterable[str], separator: str) -> Iterable[str]:
    for entry in filter(str.strip, entries):
        name, found, value = entry.partition(separator)
        if not found:
            raise Fault(
                say(
                    "{hole} is not written as name{separator}value",
                    hole=repr(entry.strip().replace(_HOLE, "${...}")),
                    separator=separator,
                )
            )
        yield from (name.strip(), value.strip())


def _query_fields(text: str) -> Iterable[str]:
    if "%00" in text:
        raise Fault(say("it cannot hold a NUL"))
    texts = _names_and_values(text.removeprefix("?").replace("\n", "&").split("&"), "=")
    return (unquote_plus(each, errors="strict") for each in texts)


def _as_lists(texts: list[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for name, value in zip(texts[::2], texts[1::2], strict=True):
        values.setdefault(name, []).append(value)
    return values


def _as_headers(texts: list[str]) -> dict[str, str]:
    return {name: ", ".join(values) for name, values in _as_lists(texts).items()}


_FORMS: dict[str, tuple[str, Split, Callable[[list[str]], Any]]] = {
    "args": (" \t\n", _words, list),
    "headers": (":", lambda text: _names_and_values(text.split("\n"), ":"), _as_headers),
    "query": ("=", _query_fields, _as_lists),
}
