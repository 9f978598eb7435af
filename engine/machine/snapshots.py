"""A run's state as JSON, so that a long run is loaded without its whole journal.

It is only ever a shortcut. One of another format is ignored, and the journal is replayed. Fields are stored by name,
so a new field whose default is right for older runs needs nothing here. For any other change, raise the format.
"""

import operator
from collections import deque
from collections.abc import Callable
from decimal import Decimal
from types import MappingProxyType
from typing import Any

import msgspec
from msgspec.structs import replace

from batonflow.engine.machine import state
from batonflow.engine.machine.state import ABSENT, Remembered, Returned, Run, Visit
from batonflow.engine.plan import Node
from batonflow.schemas import events, runs, sentences
from batonflow.schemas.pausing import may_pause, pausing
from batonflow.schemas.values import Variables, decode_json, encode_json

SNAPSHOT_FORMAT = 2

Snapshot = tuple[list[str], str, dict[str, Any], dict[str, dict[str, Any]], list[int], int]
"""The ids of the large values that it names, the spec, the run's fields, each visit's, and which of how many it has."""

_NOT_STORED = ("id", "plan", "spec", "share", "visits", "_facts", "pass_names")
_PLAIN = (type(None), bool, int, float, Decimal)
_SHORT_TEXT = 200
_COLLECTIONS: dict[str, Any] = {each.__name__: each for each in (list, tuple, set, frozenset, deque)}
_STRUCTS: dict[str, Any] = {
    name: each
    for module in (state, events, runs, sentences)
    for name, each in vars(module).items()
    if isinstance(each, type) and issubclass(each, msgspec.Struct)
}
_decode_spec = msgspec.json.Decoder(runs.RunSpec, float_hook=Decimal).decode
_VISIT_FIELDS = [(field.name, field.default) for field in msgspec.structs.fields(Visit)]


class _Writer:
    """Anything but a plain value becomes a list that begins with its kind."""

    def __init__(self, stored_as: Callable[[Any], str | None]) -> None:
        self._stored_as = stored_as
        self.large: dict[str, None] = {}
        self.met: set[Visit] = set()
        self.unwritten: list[Visit] = []

    def write(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN or (kind is str and len(value) < _SHORT_TEXT):
            return value
        if kind is Visit:
            if value not in self.met:
                self.met.add(value)
                self.unwritten.append(value)
            return ["visit", value.id]
        if id := self._stored_as(value):
            self.large[id] = None
            return ["large", id]
        return value if kind is str else self._write_parts(kind, value)

    def _write_parts(self, kind: type, value: Any) -> Any:
        if kind is Node:
            return ["node", value.id]
        if kind is dict or kind is MappingProxyType:
            return ["dict", self._write_all(list(value)), self._write_all(list(value.values()))]
        if kind is Returned:  # its chain can be as long as the run, so it is laid flat
            links: list[Any] = []
            while value:
                links += value.call, value.before
                value = value.earlier
            return ["returned", self._write_all(links)]
        if kind.__name__ in _COLLECTIONS:
            return [kind.__name__, self._write_all(list(value))]
        if _STRUCTS.get(kind.__name__) is kind:
            fields = ((name, getattr(value, name)) for name in value.__struct_fields__)
            return [kind.__name__, {name: self.write(each) for name, each in fields if each is not msgspec.UNSET}]
        if value is ABSENT:
            return ["absent", None]
        if isinstance(value, tuple | msgspec.Struct):
            raise TypeError(f"a {kind.__name__} cannot be part of a snapshot")
        return self.write(decode_json(encode_json(value)))  # in a task's raw result, which the journal treats alike

    def _write_all(self, values: list[Any]) -> list[Any]:
        return list(map(self.write, pausing(values)))


def write_snapshot(run: Run, stored_as: Callable[[Any], str | None]) -> Snapshot:
    """`stored_as` gives the id of a value that is stored by itself."""
    writer, visits = _Writer(stored_as), {}
    fields = {name: writer.write(value) for name, value in vars(run).items() if name not in _NOT_STORED}
    remembered = [writer.write(visit)[1] for visit in run.visits]
    spec = encode_json(replace(run.spec, variables={}, kept=None)).decode()  # the journal's first row has those
    read_fields = operator.attrgetter(*Visit.__struct_fields__)
    while writer.unwritten:
        may_pause()
        visit = writer.unwritten.pop()
        visits[str(visit.id)] = {
            name: writer.write(value)
            for (name, default), value in zip(_VISIT_FIELDS, read_fields(visit), strict=True)
            if value is not default
        }
    return list(writer.large), spec, fields, visits, remembered, len(run.visits)


class _Reader:
    def __init__(self, run: Run, visits: dict[int, Visit], large: Variables) -> None:
        self._named: dict[str, Any] = {
            "visit": visits,
            "node": run.plan.nodes,
            "large": large,
            "absent": {None: ABSENT},
        }

    def read(self, written: Any) -> Any:
        if type(written) is not list:
            return written
        kind, content = written[0], written[1]
        if kind in self._named:
            return self._named[kind][content]
        if kind in _STRUCTS:
            return _STRUCTS[kind](**{name: self.read(value) for name, value in content.items()})
        parts = list(map(self.read, pausing(content)))
        if kind == "dict":
            return dict(zip(parts, map(self.read, pausing(written[2])), strict=True))
        if kind == "returned":
            returned = None
            while parts:
                before = parts.pop()
                returned = Returned(parts.pop(), before, returned)
            return returned
        return _COLLECTIONS[kind](parts)


def restore(run: Run, snapshot: Snapshot, large: Variables) -> None:
    """Give a run that has just been created the snapshot's state. `large` has the values that it names."""
    _, spec, fields, written, remembered, count = snapshot
    run.spec = replace(_decode_spec(spec), variables=run.spec.variables, kept=run.spec.kept)
    visits = {int(id): Visit(int(id), run.plan.start, None, None, 0) for id in written}
    ordered = [visits[id] for id in remembered]
    run.visits = ordered if len(ordered) == count else Remembered(ordered, count)
    reader = _Reader(run, visits, large)
    for id, visit in visits.items():
        may_pause()
        for name, value in written[str(id)].items():
            setattr(visit, name, reader.read(value))
    for name, value in fields.items():
        setattr(run, name, reader.read(value))
