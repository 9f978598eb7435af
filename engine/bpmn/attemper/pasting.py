"""Attemper's expressions as text: where each one stands, and the `execution` object inside them."""

import re
from typing import NamedTuple

from batonflow.engine.expressions import split_text
from batonflow.engine.expressions.parser import parse_expression
from batonflow.engine.expressions.text import UNESCAPED_OPENING

_ESCAPED_OPENING = re.compile(r"\\([$#]\{)")
_LONE_NAME = re.compile(r"[$#]\{\s*([^\W\d]\w*)\s*\}")
_EXECUTION = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"
      | (?<![\w.$])execution\s*\.\s*
        (?:(?P<id>id|processInstanceId|get(?:ProcessInstance)?Id\(\))|(?P<tenant>tenantId|getTenantId\(\)))(?!\w)""",
    re.VERBOSE,
)


class Expression(NamedTuple):
    """One expression within a text."""

    code: str

    def __str__(self) -> str:
        return f"${{{self.code}}}"


def pieces(text: str) -> list[str | Expression]:
    """Plain texts and expressions in turn, starting and ending with a text. Raises BadInput."""
    split_text(text)
    found: list[str | Expression] = []
    position = 0
    while opening := UNESCAPED_OPENING.search(text, position):
        _, end = parse_expression(text, opening.end())
        found += text[position : opening.start()], Expression(text[opening.end() : end - 1].strip())
        position = end
    return [*found, text[position:]]


def escaped(text: str) -> str:
    return re.sub(r"[$#]\{", r"\\\g<0>", text)


def unescaped(text: str) -> str:
    return _ESCAPED_OPENING.sub(r"\1", text)


def starts_with_expression(text: str) -> bool:
    return bool(UNESCAPED_OPENING.match(text.lstrip()))


def lone_name(text: str) -> str | None:
    match = _LONE_NAME.fullmatch(text.strip())
    return match[1] if match else None


def with_run_facts(text: str) -> str:
    """Rewrite execution.id and execution.tenantId as the run's own facts. Raises BadInput."""

    def fact(match: re.Match[str]) -> str:
        return "run.id" if match["id"] else "run.tenant" if match["tenant"] else match[0]

    return "".join(
        piece if isinstance(piece, str) else str(Expression(_EXECUTION.sub(fact, piece.code))) for piece in pieces(text)
    )
