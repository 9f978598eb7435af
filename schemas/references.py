"""References to large values, which stand for them in journals and in the messages between a run and its children."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from batonflow.schemas import events
from batonflow.schemas.messages.runs import ChildChanged, StartRun
from batonflow.schemas.runs import RunSpec

Holder = TypeVar("Holder", bound=Struct)
Convert = Callable[[str, Any], Any]
"""Gets a value's name and the value, and returns what is to stand in its place."""

LARGE_BYTES = 2048
_MARK = "$stored"

_VARIABLES: dict[type, str] = {
    events.VariablesSet: "values",
    events.LocalsSet: "values",
    events.Assigned: "values",
    events.SignalHeld: "variables",
    RunSpec: "variables",
    StartRun: "variables",
    ChildChanged: "variables",
}
_VALUE: dict[type, str] = {
    events.Failed: "result",
    events.LoopOpened: "items",
    events.ItemsCorrected: "items",
    events.PassCompleted: "value",
}
HOLD_VALUES = frozenset({events.Created, *_VARIABLES, *_VALUE})


@dataclass(frozen=True, slots=True)
class Unread:
    """Stands for a large value in a run's history, most of whose values no one will need."""

    id: str


def leave_unread(event: Holder) -> Holder:
    """For a stored event that sets variables. A person's correction, and any other event, is returned as it is."""
    if isinstance(event, events.VariablesSet) or (
        isinstance(event, events.Assigned) and event.layer == "variable" and event.change != "corrected"
    ):
        return with_values(event, lambda _, value: Unread(value[1]) if is_reference(value) else value)
    return event


def reference_to(id: str) -> list[str]:
    return [_MARK, id]


def is_reference(value: Any) -> bool:
    """A user's value that looks like one is stored like a large value, so the two are never confused."""
    return type(value) is list and len(value) == 2 and value[0] == _MARK


def with_values(holder: Holder, convert: Convert) -> Holder:
    """A copy of the event or message, with each of the users' values in it converted."""
    kind = type(holder)
    if field := _VARIABLES.get(kind):
        return replace(holder, **{field: {name: convert(name, each) for name, each in getattr(holder, field).items()}})
    if field := _VALUE.get(kind):
        return replace(holder, **{field: convert(f"${field}", getattr(holder, field))})
    if isinstance(holder, events.Created):
        return replace(holder, spec=with_values(holder.spec, convert))
    return holder
