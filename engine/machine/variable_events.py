"""Applying the events that set variables. Nothing here evaluates or decides."""

from collections.abc import Iterable
from decimal import Decimal

from batonflow.engine.machine.names import look_up
from batonflow.engine.machine.siblings import note_returned
from batonflow.engine.machine.state import Run, Visit
from batonflow.schemas import events


def variables_set(run: Run, event: events.VariablesSet) -> None:
    run.variables.update(event.values)
    if run.spec.caller:
        run.changed.update(dict.fromkeys(event.values, "set"))
    if run.root.set_in:
        _note_passes(run.root, event.values, ())
    if run.root.returned:
        note_returned(run, run.root, event.values, None)


def locals_set(run: Run, event: events.LocalsSet) -> None:
    visit = run.visits[event.visit]
    visit.locals = {**(visit.locals or {}), **event.values}


def assigned(run: Run, event: events.Assigned) -> None:
    holder, values = run.visits[event.holder], event.values
    if event.source is not None or holder.returned:
        note_returned(run, holder, values, None if event.source is None else run.visits[event.source])
    if event.writer is not None:
        _note_writer(run, holder, run.visits[event.writer], event)
    elif holder.set_in:
        _note_passes(holder, values, ())
    for name in values if event.order else ():
        run.kept_order[holder.id, name] = max(event.order, run.kept_order.get((holder.id, name), 0))
    if event.change in ("corrected", "inherited"):
        _note_correction(run, holder, event)
    if event.layer == "carried":
        holder.carried = {**(holder.carried or {}), **values}
    elif holder is run.root:
        run.variables.update(values)
        if event.change == "corrected":
            run.corrected_names = tuple(dict.fromkeys((*run.corrected_names, *values)))
        if run.spec.caller:
            _note_changes(run, event)
    else:
        _mark(run, holder, event)
        holder.locals = {**(holder.locals or {}), **values}


def _note_writer(run: Run, holder: Visit, writer: Visit, event: events.Assigned) -> None:
    node = run.plan.nodes[event.node] if event.node else writer.node
    names: Iterable[str] = event.values
    if event.change == "set":
        run.set_by.setdefault(node, set()).update(names)
    else:  # a value that has only ever been built on is no one pass's
        if node.call and event.change in ("added", "revised"):
            run.built_by = run.built_by or {}
            built = [name for name in names if name not in node.running_values]
            run.built_by.setdefault(node, {}).update(dict.fromkeys(built, event.change))
        if node.call and node in run.set_by:
            run.set_by[node].difference_update(event.values)
        if holder.set_in is None:
            return
        names = [name for name in names if name in holder.set_in]
    passes = writer.passes
    if len(passes) < node.loop_depth and not (node.loop and node.loop.collect_into in event.values):
        passes += (writer.id,)  # it stands for passes inside it, which were parallel or which a rerun has kept
    _note_passes(holder, names, passes)


def _note_passes(holder: Visit, names: Iterable[str], passes: tuple[int, ...]) -> None:
    if passes:
        holder.set_in = holder.set_in or {}
        holder.set_in.update(dict.fromkeys(names, passes))
    elif holder.set_in:
        for name in names:
            holder.set_in.pop(name, None)


def _mark(run: Run, holder: Visit, event: events.Assigned) -> None:
    marks = holder.marks = holder.marks or {}
    for name in event.values:
        if event.layer == "local":
            if event.change == "corrected":
                marks[name] = "corrected"
        elif event.change not in ("added", "revised"):
            marks[name] = "set"
        elif marks.setdefault(name, "running") == "running":
            loop = holder.scope
            assert loop and loop.loop
            loop.loop.outside.setdefault(name, look_up(run, loop, name))


def _note_changes(run: Run, event: events.Assigned) -> None:
    """A child tells its parent which variables it has changed, and how."""
    for name, value in event.values.items():
        before = run.changed.get(name)
        if event.change == "inherited":
            run.changed.pop(name, None)
            run.inherited[name] = value
        elif event.change not in ("added", "revised"):
            run.changed[name] = "set"
        elif before in (None, "added"):
            run.changed[name] = event.change


def _note_correction(run: Run, holder: Visit, event: events.Assigned) -> None:
    """Open loops and calls have read their inputs already, and passes hold their own view of running values."""
    for visit in run.open.values():
        if holder is not run.root and holder not in visit.outwards():
            continue
        if visit.loop or visit.child:
            visit.corrected = visit.corrected.union(event.values)
        for name in event.values:
            if visit.loop:
                visit.loop.outside.pop(name, None)
            elif visit.locals and visit.marks and visit.mark(name) == "running":
                del visit.locals[name], visit.marks[name]


def note_script_start(run: Run, visit: Visit) -> None:
    """A script's share is what it adds to the number that it was given, which a parallel branch may change."""
    assert visit.node.task
    sums = (name for name, change in visit.node.task.running_values.items() if change == "added")
    visit.built_on = {name: was for name in sums if type(was := look_up(run, visit, name)) in (int, Decimal)}


def forget_inputs(visit: Visit) -> None:
    """The visit is about to begin again, and works its locals out afresh."""
    visit.locals = {name: value for name, value in (visit.locals or {}).items() if visit.mark(name)}


def end_pass(visit: Visit) -> None:
    """Its loop keeps each name's value from the last pass that completed, or from the one that ended the loop."""
    assert visit.scope and visit.scope.loop and visit.locals and visit.marks and visit.index is not None
    loop = visit.scope.loop
    rank = (visit.index == loop.cut_by, visit.state != "cancelled", visit.index)
    for name, mark in visit.marks.items():
        if mark == "set" and (name not in loop.written or loop.written[name][0] < rank):
            returned = visit.returned and visit.returned.get(name)
            loop.written[name] = (rank, visit.locals[name], returned.call if returned else None)
    visit.marks = {name: mark for name, mark in visit.marks.items() if mark == "corrected"}
    visit.set_in = None
    forget_inputs(visit)
