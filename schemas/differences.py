"""What differs between two states of a definition. It holds no secret."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

Action = Literal["create", "update", "delete"]


class FieldChange(msgspec.Struct):
    field: str
    before: Any
    after: Any
    lines: Annotated[list[str], Meta(description="For a long text or list: the change as a unified diff")] = []


class ElementChange(msgspec.Struct):
    """A node, a sequence flow or another part of a diagram."""

    id: Annotated[str, Meta(description="Empty if it has none")]
    name: str
    type: Annotated[str, Meta(description="Its BPMN tag")]
    action: Action
    fields: list[FieldChange]


class Difference(msgspec.Struct):
    kind: str
    name: str
    action: Action
    fields: list[FieldChange]
    elements: Annotated[
        list[ElementChange], Meta(description="Of a flow. None if it differs only in layout, or if an apply creates it")
    ] = []
