"""Printing. All text passes through `plain`, so nothing that a user or a task wrote can steer the terminal."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

_CONTROLS = "\x7f-\x9f\u202a-\u202e\u2066-\u2069"  # with the marks that reverse the order of text
_UNSAFE = re.compile(f"[\x00-\x08\x0b-\x1f{_CONTROLS}]")
_UNSAFE_IN_JSON = re.compile(f"[{_CONTROLS}]+")
_STYLING = re.compile(r"\x1b\[[0-9;]*[mK]|\r(?=\n)")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def plain(text: object) -> str:
    """Drop colour codes, and spell out every other control character but newline and tab."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], _STYLING.sub("", str(text)))


def one_line(value: object) -> str:
    text = "" if value is None else str(value)
    return text if text.isprintable() else re.sub(r"[\n\t]+", " ", plain(text))


def say(text: object = "", *, err: bool = False, end: str = "\n") -> None:
    print(plain(text), end=end, file=sys.stderr if err else sys.stdout, flush=True)


def items_of(page: Mapping[str, Any]) -> list[Any]:
    """A page's items, with a warning for each definition that it leaves out."""
    for name in page.get("unreadable", ()):
        say(f"warning: {one_line(name)} cannot be read, so it is not listed. Save it again", err=True)
    return list(page["items"])


def print_json(value: Any, indent: int = 2) -> None:
    """A negative indent gives one line."""
    import json

    import msgspec

    from batonflow.schemas.values import encode_json

    text = msgspec.json.format(encode_json(value), indent=indent).decode()
    escaped = _UNSAFE_IN_JSON if sys.stdout.encoding.lower() == "utf-8" else re.compile("[^\x00-\x7e]+")
    print(escaped.sub(lambda found: json.dumps(found[0])[1:-1], text), flush=True)  # JSON escapes the other controls


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line a row and nothing cut short, so that grep and cut work on it."""
    lines = [[one_line(heading).upper() for heading in headings], *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)).rstrip())
    sys.stdout.flush()


def print_problems(problems: Iterable[object], *, err: bool = True) -> None:
    """Each is a schemas.errors.Problem, or the same as it came in a reply."""
    import msgspec

    from batonflow.schemas.errors import Problem

    for problem in problems:
        say(one_line(msgspec.convert(problem, Problem)), err=err)


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in text)
