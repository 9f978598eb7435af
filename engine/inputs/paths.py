"""File paths with expressions in them. No value can climb out of the folder that the author wrote."""

import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any

from batonflow.engine.expressions import split_text
from batonflow.engine.expressions.coercion import join_texts
from batonflow.engine.expressions.faults import Fault, describe
from batonflow.engine.inputs.conversion import Parts, plain_text
from batonflow.engine.inputs.shorthands import split_written
from batonflow.engine.plan import Evaluate, Scope
from batonflow.schemas.sentences import say

_ABSOLUTE = re.compile(r"[\\/]|[A-Za-z]:")
_ABSOLUTE_VALUE = re.compile(r"/|[A-Za-z]:/")
_CONTROL = re.compile(r"[\x00\r\n]")
_WILDCARD = re.compile(r"[*?]")
_SEPARATOR = re.compile(r"[\\/]")
_NO_NAME = re.compile(r"[./\s]*")
# Windows drops the dots and blanks that end a name.
_PARENT = re.compile(r"(?:(?<![^\\/])|(?<=^[A-Za-z]:))\.\.[. ]*+(?![^\\/])")


def compile_path(text: str, *, patterns: bool = False) -> Evaluate:
    """With `patterns`, the result is a file pattern in which only the author's own * and ? are wildcards."""
    parts = split_text(text, escapes=False)
    return lambda scope: _fill(parts, scope, patterns)


def compile_pattern(text: str) -> Evaluate:
    return compile_path(text, patterns=True)


def compile_paths(text: str, *, patterns: bool = False) -> Evaluate:
    """One path on each line, or a JSON list. A path that is a lone expression may give a list, or several lines."""
    parts = split_text(text, escapes=False)
    lines = split_written(parts, _listed) if re.match(r'\[\s*"', text) else _lines(parts)

    def evaluate(scope: Scope) -> list[str]:
        paths: list[str] = []
        for line in lines:
            if len(line) == 1 and not isinstance(line[0], str):
                paths += (_join([(_text(item), True)], patterns) for item in _items(line[0](scope)))
            else:
                paths.append(_fill(line, scope, patterns))
        return paths

    return evaluate


def _listed(text: str) -> list[str]:
    with contextlib.suppress(ValueError):
        paths: list[str] = json.loads(text, strict=False)
        if all(isinstance(path, str) for path in paths):
            return paths
    raise Fault(say('write a list of paths as ["a.csv", "${day}.csv"], or put one on each line'))


def _items(value: Any) -> Iterable[Any]:
    if isinstance(value, str):
        return filter(None, map(str.strip, value.split("\n")))
    return value if isinstance(value, list) else [value]


def _lines(parts: Parts) -> list[Parts]:
    lines: list[Parts] = [[]]
    for part in parts:
        if isinstance(part, str) and "\n" in part:
            first, *middle, last = part.split("\n")
            lines[-1].append(first.rstrip())
            lines.extend([line] for line in (*map(str.strip, middle), last.lstrip()))
        else:
            lines[-1].append(part)
    return [kept for line in lines if (kept := [part for part in line if part])]


def _fill(parts: Parts, scope: Scope, patterns: bool) -> str:
    return _join([(part, False) if isinstance(part, str) else (_text(part(scope)), True) for part in parts], patterns)


def _text(value: Any) -> str:
    if value is None or isinstance(value, list | dict):
        raise Fault(say("{value} cannot be part of a path", value=describe(value)))
    text = plain_text(value)
    if _CONTROL.search(text):
        raise Fault(say("a value in a path cannot hold a line break or NUL"))
    return text


def _join(pieces: list[tuple[str, bool]], patterns: bool) -> str:
    """Join the author's texts and the values, which are marked True."""
    path = join_texts(text for text, _ in pieces)
    if not path.strip():
        raise Fault(say("the path came out empty"))
    if _ABSOLUTE.match(path) and not _ABSOLUTE.match(pieces[0][0]):
        raise Fault(
            say("the path starts with {pieces}, and what follows would make it absolute", pieces=describe(pieces[0][0]))
        )
    end = 0
    for index, (text, is_value) in enumerate(pieces):
        start, end = end, end + len(text)
        if not is_value:
            continue
        if index and ("\\" in text or _ABSOLUTE_VALUE.match(text)):
            raise Fault(say("{text} is absolute or has a backslash, so it could leave its folder", text=describe(text)))
        # A '..' of the author's own climbs further than was meant if the value before it names no folder.
        names_no_folder = not text.strip("./ ")
        for parent in _PARENT.finditer(path, max(path.rfind("/", 0, start), 0)):
            if parent.end() >= start and (parent.start() <= end or names_no_folder):
                raise Fault(say("{text} would lead out of its folder through '..'", text=describe(text)))
        if (index and _NO_NAME.fullmatch(text)) or not text.strip():
            _check_segment(text, _SEPARATOR.split(path[:start])[-1] + _SEPARATOR.split(path[end:])[0], patterns)
    if not patterns:
        return path
    # Brackets are plain in a pattern, except around one wildcard, which they make plain too.
    return "".join(_WILDCARD.sub(r"[\g<0>]", text) if is_value else text for text, is_value in pieces)


def _check_segment(value: str, rest: str, patterns: bool) -> None:
    """`value` names nothing, and `rest` is what else its segment holds."""
    if _NO_NAME.fullmatch(rest):
        raise Fault(
            say("{value} leaves a segment of the path empty, so it would name the folder above", value=describe(value))
        )
    if patterns and not value.strip() and _WILDCARD.search(rest):
        raise Fault(say("an empty value leaves the pattern '{rest}', which would match other files too", rest=rest))
