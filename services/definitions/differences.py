"""What saving a definition changes, field by field, with no secret in it."""

from collections.abc import Iterator
from typing import Any

from batonflow.schemas.definitions import FieldChange
from batonflow.schemas.values import decode_json, encode_json
from batonflow.services.definitions.kinds import DefinitionKind


def changed_fields(kind: DefinitionKind[Any], before: object, after: object) -> list[FieldChange]:
    """Both are as stored. `before` is None for a new definition."""
    old, new = (decode_json(encode_json(body and kind.redacted(body))) or {} for body in (before, after))
    changes = list(_compare("", old, new))
    old, new = kind.secrets_in(before), kind.secrets_in(after)
    for field in old | new:
        if old.get(field) != new.get(field):
            changes.append(FieldChange(field, old.get(field) and "(secret)", new.get(field) and "(new secret)"))
    return changes


def _compare(field: str, before: Any, after: Any) -> Iterator[FieldChange]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _compare(f"{field}.{key}" if field else key, before.get(key), after.get(key))
    elif encode_json(before) != encode_json(after):  # 1.10 is not 1.1, nor is 1 true
        yield FieldChange(field, before, after)
