"""Finds the date patterns that are written out in a template, and that would fail whenever they are reached."""

import contextlib

from batonflow.engine.expressions.dates import check_pattern
from batonflow.engine.expressions.faults import Fault
from batonflow.engine.templates.number_format import format_number
from batonflow.engine.templates.rendering import Rendering
from batonflow.engine.templates.terms import Term
from batonflow.engine.templates.values import date_pattern

_KINDS = ("date", "time", "datetime")


def pattern_faults(name: str, arguments: list[Term]) -> list[str]:
    """`name` is a built-in's or a setting's."""
    if name.removesuffix("_format") not in (*_KINDS, "string") or [each.form for each in arguments] != ["literal"]:
        return []
    pattern = arguments[0].compute(Rendering({}, {}, html=False))
    if not isinstance(pattern, str) or (name == "string" and _is_for_numbers(pattern)):
        return []
    try:
        check_pattern(date_pattern(pattern, "datetime"))
    except Fault as fault:
        return [str(fault)]
    return []


def _is_for_numbers(pattern: str) -> bool:
    with contextlib.suppress(Fault):
        format_number(1, pattern)
        return True
    return "#" in pattern or "0" in pattern  # a faulty one, of which a word about dates would only confuse
