"""Works out the stubs that would make a test repeat a run.

A journal has what each node set, and not its result. So a result is put together from the outputs that copy from it.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from batonflow.engine.inputs import written_input
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.plan import Evaluate, Kind, Node
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import Assigned, Event, Failed, Left, PassCompleted, VariablesSet
from batonflow.schemas.job_tests import Stub
from batonflow.schemas.nodes.script import listed_names
from batonflow.schemas.nodes.sql import SqlInputs
from batonflow.schemas.values import Variables

Passes = tuple[int, ...]
_GIVING_VARIABLES = ("script", "bean")
_FIELDS_THAT_FOLLOW = ("accepted", "message_id", "file", "size", "warning")  # from the inputs, and not from a stub
_LONGEST_LIST = 1000


class _Trace(dict[str, Any]):
    """Stands for a part of `result`, and knows the way to it."""

    def __init__(self, path: tuple[str, ...]) -> None:
        self.path = path

    def get(self, key: str, default: Any = None) -> Any:
        return _Trace((*self.path, key))


def _path_copied_by(output: Evaluate) -> tuple[str, ...] | None:
    with contextlib.suppress(BadInput):
        if isinstance(found := output({"result": _Trace(())}), _Trace):
            return found.path
    return None


def _with(whole: Any, path: tuple[str, ...], value: Any) -> Any:
    if not path:
        return value
    key, rest = path[0], path[1:]
    if isinstance(whole, list | None) and key.isdecimal() and int(key) < _LONGEST_LIST:
        items = [*(whole or ()), *[None] * (int(key) + 1 - len(whole or ()))]
        items[int(key)] = _with(items[int(key)], rest, value)
        return items
    return (
        {**(whole or {}), key: _with((whole or {}).get(key), rest, value)} if isinstance(whole, dict | None) else whole
    )


def written_by_visit(events: list[Event]) -> tuple[dict[int, Variables], dict[tuple[int, int], Any]]:
    """What was set just before each visit ended, and what each pass of each loop gave to its collection."""
    written: dict[int, Variables] = defaultdict(dict)
    collected: dict[tuple[int, int], Any] = {}
    pending: Variables = {}
    for event in events:
        if isinstance(event, VariablesSet | Assigned):
            pending |= event.values
        elif isinstance(event, PassCompleted):
            collected[event.visit, event.index] = event.value
        elif isinstance(event, Left | Failed):
            written[event.visit] |= pending
            pending = {}
        elif hasattr(event, "at"):  # it begins something else
            pending = {}
    return written, collected


class RecordedStubs:
    def __init__(self, run: Run, events: list[Event]) -> None:
        self.notes: dict[str, None] = {}
        self._written, self._collected = written_by_visit(events)
        self._errors = {event.visit: event.error for event in events if isinstance(event, Failed)}
        by_node: dict[str, dict[Passes, list[Stub]]] = defaultdict(lambda: defaultdict(list))
        for visit in run.visits[1:]:
            if not visit.is_loop and (stubs := list(self._stubs_of(visit))):
                _note_rule_met(visit.node, stubs)
                passes = tuple(each.index for each in visit.outwards() if each.index is not None)[::-1]
                by_node[visit.node.id][passes] += stubs
        self.stubs = {node: _nested(by_passes) for node, by_passes in by_node.items()}

    def _stubs_of(self, visit: Visit) -> Iterator[Stub]:
        node = visit.node
        if node.message and node.kind in (Kind.BOUNDARY, Kind.CAUGHT):
            self.notes[f"{node.id} received the message {node.message.name}. Add it under `messages`"] = None
        elif visit.completed_by and node.kind is not Kind.WAIT:
            self.notes[f"{node.id} was ended by hand, so here it succeeds by itself"] = None
            yield self._success(visit)
        elif node.task:
            yield from self._attempts(visit)
        elif (node.call and visit.child) or node.kind is Kind.WAIT:
            if visit.state in ("succeeded", "skipped"):
                yield self._success(visit)
            elif error := self._errors.get(visit.id):
                yield Stub(error=_cause(node, error.message), code=error.code if node.call else None)
            elif node.call:
                yield _outlasting(visit)

    def _attempts(self, visit: Visit) -> Iterator[Stub]:
        assert visit.node.task
        attempts, error = visit.attempts, self._errors.get(visit.id)
        if len(attempts) > visit.node.task.retries + 1:
            self.notes[f"{visit.node.id} had more attempts than its retries allow. The last ones are kept"] = None
            attempts = attempts[-1 - visit.node.task.retries * (visit.state != "succeeded") :]
        for attempt in attempts:
            is_last = attempt is attempts[-1]
            if attempt.outcome == "succeeded" or (is_last and visit.state == "succeeded"):
                yield self._success(visit)
            elif attempt.outcome == "failed" or not is_last:
                code = error.code if error and is_last and error.code != "callback_failed" else None
                yield Stub(error=attempt.error or "it failed", code=code)
            else:
                yield Stub(unknown=True) if attempt.outcome == "lost" else _outlasting(visit)

    def _success(self, visit: Visit) -> Stub:
        """How long it took matters only if a timer may have fired meanwhile."""
        stub, began = self._giving(visit), visit.attempts[-1].started_at if visit.attempts else visit.started_at
        seconds = ((visit.ended_at or began) - began) // 1000
        if seconds and any(each.node.listeners for each in visit.outwards()):
            stub.takes = f"PT{seconds}S"
        return stub

    def _giving(self, visit: Visit) -> Stub:
        node, written, result = visit.node, dict(self._written[visit.id]), None
        outputs = [(name, output, written.pop(name)) for name, output in node.outputs if name in written]
        if (
            node.loop
            and node.loop.collect
            and visit.scope
            and (key := (visit.scope.id, visit.index)) in self._collected
        ):
            outputs.append((node.loop.collect_into or "", node.loop.collect, self._collected[key]))
        for name, output, value in outputs:
            if (path := _path_copied_by(output)) is not None:
                result = _with(result, path, value)
            elif "result" in node.output_reads.get(name, ["result"]):
                self.notes[f"{name} is worked out from the result of {node.id}, which is not recorded. Add it"] = None
        node_type = node.task.node_type if node.task else ""
        if node_type == "sql":
            return Stub(result=_sql_result(node, result, written))
        if node_type == "script":
            return Stub(result=result, variables=written)
        if node_type in ("", *_GIVING_VARIABLES) or (visit.attempts[-1:] and written):
            return Stub(variables=(result if isinstance(result, dict) else {}) | written)
        if isinstance(result, dict):
            result = {name: value for name, value in result.items() if name not in _FIELDS_THAT_FOLLOW} or None
        return Stub(result=result)


def _note_rule_met(node: Node, stubs: list[Stub]) -> None:
    """A run records that a reply met the success rule, and not the reply. An async call's comes before its outcome."""
    task = node.task
    if task and task.node_type == "http" and "result" in written_input(task.build_inputs, "success"):
        may_call_back = written_input(task.build_inputs, "mode").strip() not in ("", "sync")
        for stub in stubs:
            was_accepted = may_call_back and stub.code in (None, "timeout", "unknown_outcome")
            stub.meets_rule = was_accepted or (stub.error is None and not stub.unknown)


def _sql_result(node: Node, result: Any, written: Variables) -> Any:
    """What it set besides its outputs came from `into` or `set_variables`."""
    inputs = node.task and node.task.fixed_inputs
    into = listed_names(inputs.into) if isinstance(inputs, SqlInputs) else []
    if columns := {name: value for name, value in written.items() if name not in into}:
        return columns
    return next(iter(written.values()), result)


def _cause(node: Node, message: str) -> str:
    return message.removeprefix(f"{node!r}: ")


def _outlasting(visit: Visit) -> Stub:
    """It was stopped, as by a timer."""
    return Stub(takes=f"PT{((visit.ended_at or visit.started_at) - visit.started_at) // 1000 + 60}S")


def _nested(by_passes: dict[Passes, list[Stub]]) -> list[Stub]:
    first = next(iter(by_passes.values()))
    if all(stubs == first for stubs in by_passes.values()):
        return first[:1] if all(stub == first[0] for stub in first) else first
    inner: dict[int, dict[Passes, list[Stub]]] = defaultdict(dict)
    for passes, stubs in by_passes.items():
        inner[passes[0]][passes[1:]] = stubs
    return [Stub(passes=[_nested(inner[index]) if index in inner else [] for index in range(max(inner) + 1)])]
