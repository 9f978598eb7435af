"""What a change does to a definition of any kind, with no secret in it. None stands for no definition."""

import asyncio
from typing import Any

from batonflow.engine.bpmn.comparing import changed_elements
from batonflow.engine.differences import action_of, changed_fields
from batonflow.schemas.differences import Difference, FieldChange
from batonflow.schemas.values import decode_json, encode_json
from batonflow.services.definitions.kinds import DefinitionKind
from batonflow.storage.catalog.kinds import FLOW, SNIPPET


def definition_difference(kind: DefinitionKind[Any], name: str, before: object, after: object) -> Difference:
    """Both are as stored."""
    old, new = (decode_json(encode_json(body and kind.redacted(body))) or {} for body in (before, after))
    for field in old.keys() ^ new.keys() if before and after else ():  # a switch at its default is still on or off
        if isinstance(getattr(before, field, None), bool) and isinstance(getattr(after, field, None), bool):
            old[field], new[field] = getattr(before, field), getattr(after, field)
    fields = list(changed_fields(old, new))
    old, new = kind.secrets_in(before), kind.secrets_in(after)
    for field in old | new:
        if old.get(field) != new.get(field):
            fields.append(FieldChange(field, old.get(field) and "(secret)", new.get(field) and "(new secret)"))
    return Difference(kind.stored.name, name, action_of(before, after), fields)


def snippet_difference(name: str, before: str | None, after: str | None) -> Difference:
    return Difference(SNIPPET.name, name, action_of(before, after), list(changed_fields(before, after, "text")))


async def flow_difference(job: str, before: bytes | None, after: bytes | None) -> Difference:
    elements = await asyncio.to_thread(changed_elements, before, after)
    return Difference(FLOW.name, job, action_of(before, after), [], elements)
