"""Variables that an action gives. Each reaches the visits that the action is for, or the action is refused."""

import contextlib
from collections.abc import Callable, Collection
from typing import Any

from batonflow.engine.machine.loops import read_passes
from batonflow.engine.machine.names import Names, describe_item, loop_names
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.variables import Holder
from batonflow.engine.plan import Evaluate
from batonflow.schemas.errors import BadInput, Conflict
from batonflow.schemas.events import Assigned, Event, ItemsCorrected
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables, normalise

NewValues = dict[tuple[Visit, str], Any]
"""New values, by the visit that will hold each and its name."""


class _Preview(Names):
    """The names at a visit as they will be after a correction. It notes which are read."""

    def __init__(self, run: Run, visit: Visit, planned: NewValues) -> None:
        self.run, self.visit, self.depth, self.planned = run, visit, 0, planned
        self.read: set[str] = set()
        self.touched = False

    def __missing__(self, name: str) -> Any:
        self.read.add(name)
        key = (_seen_in(self.run, self.visit, name)[0], name)
        self.touched |= key in self.planned
        return self.planned[key] if key in self.planned else super().__missing__(name)


def reads(run: Run, visit: Visit, evaluate: Evaluate) -> set[str]:
    """The names that the expression reads, as far as it gets."""
    names = _Preview(run, visit, {})
    with contextlib.suppress(BadInput):
        evaluate(names)
    return names.read


def with_derived_locals(run: Run, visit: Visit, corrected: Collection[str]) -> set[str]:
    """The names, and the visit's own locals that are made from them."""
    names = set(corrected)
    for name, evaluate in visit.node.locals:
        if names & reads(run, visit, evaluate):
            names.add(name)
    return names


def _seen_in(run: Run, visit: Visit, name: str) -> Holder:
    """Where the value that the visit sees under this name is kept."""
    for at in visit.outwards():
        if at.has_local(name):
            return at, "local"
        if at.mark(name) == "set":
            return at, "variable"
        if at.carried and name in at.carried:
            return at, "carried"
    return run.root, "variable"


def _holder(run: Run, visit: Visit, name: str) -> Holder:
    """As `_seen_in`, but a local that is made from a variable of the same name is corrected through that."""
    for at in visit.outwards():
        own = dict(at.node.locals).get(name) if not at.is_loop else None
        if own is not None and at.mark(name) in (None, "corrected"):
            is_item = at.index is not None and name in loop_names(at)
            if is_item or at.mark(name) or name not in reads(run, at, own):
                return at, "local"
        elif (seen := _seen_in(run, at, name))[0] is at:
            return seen
    return run.root, "variable"


def plan_correction(
    step: Step, visits: list[Visit], given: Variables, *, inherited: bool = False, revives: bool = True
) -> Callable[[], None]:
    """Return what makes the correction, or raise a refusal. `inherited` values come from the run's parent."""
    run = step.run
    planned: NewValues = {}
    events: list[Event] = []
    for name, value in given.items():
        holders = {_holder(run, visit, name) for visit in visits if not inherited} or {(run.root, "variable")}
        if len(holders) > 1:
            numbers = ", ".join(str(visit.id) for visit in visits[:10]) + (", ..." if len(visits) > 10 else "")
            raise Conflict(
                say(
                    "{name} has a value of its own in each of the visits {numbers}. Choose one with `visit`",
                    name=name,
                    numbers=numbers,
                )
            )
        holder, layer = holders.pop()
        planned[holder, name] = value
        events.append(Assigned(holder.id, {name: value}, layer, "inherited" if inherited else "corrected"))
    for scope in run.open.values():
        if scope.state != "open" or scope.stop:
            continue
        if scope.loop:
            if (planned or scope.corrected) and (revives or run.status == "running"):
                events += _correct_items(run, scope, planned)
        elif planned and scope.node.locals:
            events += _correct_locals(run, scope, planned)

    def correct() -> None:
        for event in events:
            step.record(event)

    return correct


def _correct_locals(run: Run, scope: Visit, planned: NewValues) -> list[Event]:
    """A subprocess worked its locals out when it began. Those that a correction feeds are worked out again."""
    assert scope.scope
    own: Variables = {**(loop_names(scope) if scope.index is not None else {}), **(scope.carried or {})}
    changed = {name: value for (holder, name), value in planned.items() if holder is scope}
    fresh = {}
    for name, evaluate in scope.node.locals:
        if name not in changed and not scope.mark(name):
            names = _Preview(run, scope.scope, planned)
            names.update(own | changed)
            value = normalise(evaluate(names))
            if names.touched or changed.keys() & reads(run, scope, evaluate):
                planned[scope, name] = changed[name] = fresh[name] = value
        own[name] = (scope.locals or {}).get(name)
    return [Assigned(scope.id, fresh, "local", "inherited")] if fresh else []


def _correct_items(run: Run, visit: Visit, planned: NewValues) -> list[Event]:
    """A loop takes a corrected list, unless a pass has done work for an item that has changed."""
    state, loop = visit.loop, visit.node.loop
    assert state and loop
    names = _Preview(run, visit, planned)
    corrected = {
        name for name in loop.reads if name in visit.corrected or (_seen_in(run, visit, name)[0], name) in planned
    }
    if not corrected or state.cut:
        return []
    total, items = read_passes(loop, names)
    old, new = state.items or range(state.total), items or range(total)
    failed = {at.index for at in visit.inside.values() if at.node.task and at.state == "failed" and at.stage == "work"}
    for index in range(state.started):
        if index >= total or (old[index] != new[index] and index not in failed):
            began = Visit(0, visit.node, visit, index, 0)  # in case the run has forgotten it
            began = next((at for at in run.visits[visit.id :] if at.scope is visit and at.index == index), began)
            raise Conflict(
                say(
                    "the loop {id} cannot take the corrected {corrected}, as its pass for {began} has begun. Keep"
                    " the list as it was up to there and give a pass its item when you retry it, or rerun the "
                    "whole loop",
                    id=visit.node.id,
                    corrected=", ".join(sorted(corrected)),
                    began=describe_item(began),
                )
            )
    return [ItemsCorrected(visit.id, total, items)]
