"""Text with expressions in it: finds them, compiles them, and says which one failed."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from batonflow.engine.expressions.closures import build, walk
from batonflow.engine.expressions.coercion import join_texts, to_text
from batonflow.engine.expressions.faults import Fault, describe, excerpt
from batonflow.engine.expressions.numbers import TOO_MANY_DIGITS
from batonflow.engine.expressions.parser import Tree, parse_expression
from batonflow.engine.plan import Evaluate, Scope
from batonflow.schemas.errors import BadInput

FAILURES = (Fault, ArithmeticError, RecursionError)
_OPENING = re.compile(r"(\\?)([$#]\{)")
UNESCAPED_OPENING = re.compile(r"(?<!\\)[$#]\{")


class _Expression(NamedTuple):
    source: str
    tree: Tree


def cause_of(error: Exception) -> str:
    """The words for one of FAILURES."""
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return TOO_MANY_DIGITS if isinstance(error, ArithmeticError) else str(error)


def is_constant(source: str) -> bool:
    return not UNESCAPED_OPENING.search(source)


def names_in(source: str) -> set[str]:
    """The variables that the text may read."""
    trees = (part.tree for part in _scan(source) if isinstance(part, _Expression))
    return {branch.value for tree in trees for branch in walk(tree) if branch.form == "name"}


def expressions_in(source: str, *, escapes: bool = True) -> list[tuple[str, Tree]]:
    """Each as it is written, and parsed."""
    return [part for part in _scan(source, escapes) if isinstance(part, _Expression)]


def split_text(source: str, *, escapes: bool = True) -> list[str | Evaluate]:
    """The text's plain parts, none empty, and its expressions, in order. `escapes` makes `\\${` plain text."""
    return [part if isinstance(part, str) else _compile(part) for part in _scan(source, escapes)]


def split_source(source: str) -> list[tuple[str, bool]]:
    """The text's parts in order, each with whether it is an expression. Plain parts have lost their escapes."""
    return [(part, False) if isinstance(part, str) else (part.source, True) for part in _scan(source)]


def compile_text(source: str) -> Evaluate:
    """A lone expression keeps its type. With any text around it, the result is text."""
    parts = _scan(source)
    if len(parts) == 1 and isinstance(parts[0], _Expression):
        return _compile(parts[0])
    if is_constant(source):
        text = "".join(map(str, parts))
        return lambda scope: text
    pieces = [part if isinstance(part, str) else _compile(part) for part in parts]
    return _placed(
        source, lambda scope: join_texts(piece if isinstance(piece, str) else to_text(piece(scope)) for piece in pieces)
    )


def compile_condition(source: str) -> Callable[[Scope], bool]:
    source = source.strip()
    evaluate = compile_text(source)

    def holds(scope: Scope) -> bool:
        value = evaluate(scope)
        if value is True or value is False:
            return value
        if isinstance(value, str) and value.lower() in ("true", "false"):
            return value.lower() == "true"
        remedy = "" if source.endswith("}") else ". Write the whole condition inside ${...}"
        raise BadInput(f"the condition {excerpt(source)} gave {describe(value)}, not true or false{remedy}")

    return holds


def refusal_in(source: str, error: Exception) -> BadInput:
    return BadInput(f"in {excerpt(source)}: {cause_of(error)}")


def _scan(source: str, escapes: bool = True) -> list[str | _Expression]:
    parts: list[str | _Expression] = []
    plain: list[str] = []
    position, first_opening = 0, ""
    while match := _OPENING.search(source, position):
        if match[1] and escapes:
            plain += source[position : match.start()], match[2]
            position = match.end()
            continue
        start = match.start(2)
        parts.append("".join([*plain, source[position:start]]))
        plain = []
        first_opening = first_opening or match[2]
        try:
            if match[2] != first_opening:
                raise Fault(f"one text cannot mix ${{...}} and #{{...}}. For plain text, write \\{match[2]}")
            tree, position = parse_expression(source, match.end())
        except FAILURES as error:
            raise refusal_in(source[start:], error) from None
        parts.append(_Expression(source[start:position], tree))
    parts.append("".join([*plain, source[position:]]))
    return [part for part in parts if part]


def _compile(expression: _Expression) -> Evaluate:
    try:
        return _placed(expression.source, build(expression.tree))
    except FAILURES as error:
        raise refusal_in(expression.source, error) from None


def _placed(source: str, inner: Evaluate) -> Evaluate:
    def evaluate(scope: Scope) -> Any:
        try:
            return inner(scope)
        except FAILURES as error:
            raise refusal_in(source, error) from None

    return evaluate
