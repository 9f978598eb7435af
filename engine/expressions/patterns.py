"""Finds the date patterns that are written out in a text's expressions, and that would fail in every run."""

from collections.abc import Iterator

from batonflow.engine.expressions.closures import walk
from batonflow.engine.expressions.dates import check_pattern
from batonflow.engine.expressions.faults import Fault
from batonflow.engine.expressions.parser import Tree
from batonflow.engine.expressions.text import expressions_in, refusal_in
from batonflow.schemas.errors import BadInput

_TAKE_PATTERNS = ("formatDate", "parseDate")


def check_date_patterns(source: str, *, escapes: bool = True) -> None:
    """Raise the BadInput that evaluating would. Compiling does not, since what is already stored must still load."""
    if not any(name in source for name in _TAKE_PATTERNS):
        return
    try:
        expressions = expressions_in(source, escapes=escapes)
    except BadInput:  # compiling it says why
        return
    for written, tree in expressions:
        calls = (each for each in walk(tree) if each.form == "function" and each.value in _TAKE_PATTERNS)
        try:
            for pattern in (text for call in calls for given in call.children[1:2] for text in _literals(given)):
                check_pattern(pattern)
        except Fault as fault:
            raise refusal_in(written, fault) from None


def _literals(tree: Tree) -> Iterator[str]:
    if tree.form == "choice":
        for branch in tree.children[1:]:
            yield from _literals(branch)
    elif tree.form == "constant" and isinstance(tree.value, str):
        yield tree.value
