"""Compares two values, field by field."""

import difflib
from collections.abc import Iterator
from typing import Any

from batonflow.schemas.differences import Action, FieldChange
from batonflow.schemas.values import as_text, encode_json

_LONGEST_SHOWN_WHOLE = 80
_MOST_LINES_MATCHED = 2000  # matching lines takes more than linear time


def action_of(before: object, after: object) -> Action:
    """None stands for what does not exist."""
    return "create" if before is None else "delete" if after is None else "update"


def changed_fields(before: Any, after: Any, field: str = "") -> Iterator[FieldChange]:
    """Both are JSON values. A field inside another has a dotted name."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from changed_fields(before.get(key), after.get(key), f"{field}.{key}" if field else key)
    elif encode_json(before) != encode_json(after):  # 1.10 is not 1.1, nor is 1 true
        yield FieldChange(field, before, after, _changed_lines(before, after))


def _changed_lines(before: Any, after: Any) -> list[str]:
    old: list[str]
    new: list[str]
    sides = [side for side in (before, after) if side is not None]
    if all(isinstance(side, str) for side in sides):
        is_long = any("\n" in side or len(side) > _LONGEST_SHOWN_WHOLE for side in sides)
        old, new = (side.split("\n") if side else [] for side in (before, after))
    elif all(isinstance(side, list) for side in sides):
        is_long = any(len(encode_json(side)) > _LONGEST_SHOWN_WHOLE for side in sides)
        old, new = (list(map(as_text, side or ())) for side in (before, after))
    else:
        return []
    if not is_long:
        return []
    if max(len(old), len(new)) > _MOST_LINES_MATCHED:
        return [f"-{line}" for line in old] + [f"+{line}" for line in new]
    return list(difflib.unified_diff(old, new, lineterm="", n=2))[2:]
