"""Plans a rerun from a chosen node: which of the earlier run's visits are done again, and which are kept."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from batonflow.engine.graphs import reachable
from batonflow.engine.machine.history import History, Write, read_history
from batonflow.engine.machine.loops import digest_of
from batonflow.engine.machine.names import describe_item
from batonflow.engine.machine.rewinding import Rewind
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.message_inputs import variables_to_repeat
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.errors import Conflict, NotFound
from batonflow.schemas.events import Event
from batonflow.schemas.pausing import pausing
from batonflow.schemas.references import Unread
from batonflow.schemas.requests import Correction
from batonflow.schemas.runs import Kept, KeptWrite
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables


@dataclass
class Rerun:
    variables: Variables
    kept: dict[str, list[Kept]]
    kept_nodes: list[str]
    repeated: set[int]  # the earlier run's visits that it does again; all others are kept
    dropped: list[Correction]

    def convert_values(self, convert: Callable[[Any], Any]) -> None:
        """Replace each of the earlier run's values that the rerun takes."""
        self.variables = {name: convert(value) for name, value in self.variables.items()}
        for entry in (entry for entries in self.kept.values() for entry in entries):
            for write in entry.writes:
                write.values = list(map(convert, write.values))
            entry.locals = entry.locals and {name: convert(value) for name, value in entry.locals.items()}
        self.dropped = [replace(each, value=convert(each.value)) for each in self.dropped]


@dataclass
class _Choice:
    """Each visit is done again or is in `units`."""

    chosen: list[Visit]
    again: set[Visit]
    afresh: set[Visit]  # of those: they follow the chosen node, so nothing that they saw holds any longer
    units: dict[Visit, Visit]  # the outermost kept visit around each kept one
    handlers: dict[Visit | None, list[str]]  # by scope: the event subprocesses that begin again without their events


def visits_with_effects(run: Run) -> list[Visit]:
    return [
        visit for visit in run.visits[1:] if visit.attempts or visit.child or _has_sent(visit) or was_kept(run, visit)
    ]


def _has_sent(visit: Visit) -> bool:
    is_past_work = visit.state == "succeeded" or visit.stage != "work"
    return visit.node.kind is Kind.SEND and is_past_work and not (visit.is_loop or visit.completed_by)


def plan_rerun(run: Run, journal: list[Event], from_node: str | None, given: Variables | None = None) -> Rerun:
    """`journal` is all of the run's events, and `given` the variables that the rerun is asked to change."""
    visits, given = run.visits[1:], given or {}
    history = read_history(run, journal)
    if from_node is None:
        variables = variables_to_repeat(run.spec, run.message_inputs) | given
        again, kept, lapsed = set(visits), {}, history.writes
    else:
        choice = _choose(run, from_node, history)
        rewind = Rewind(run, history, choice.units, given)
        rewind.check_running_values([visit for visit in visits if visit in choice.again])
        rewind.hide_later_writes(choice.chosen[0])
        again, variables, kept = choice.again, rewind.variables, _kept_entries(run, history, choice, rewind, given)
        lapsed = rewind.lapsed
    has_effects = visits_with_effects(run)
    return Rerun(
        variables,
        kept,
        list(dict.fromkeys(visit.node.id for visit in has_effects if visit not in again)),
        {visit.id for visit in again},
        _corrections(run, history, lapsed),
    )


def _corrections(run: Run, history: History, writes: list[Write]) -> list[Correction]:
    """What a node sets cannot be kept by starting with it: a total, for one, would be added to twice."""
    corrected = [write for write in writes if write.change == "corrected"]
    set_by_nodes = {write.name for write in history.writes if write.writer}
    set_by_nodes.update(name for node in run.plan.nodes.values() for name, _ in node.outputs)
    last = {(write.name, write.holder is run.root): write.value for write in corrected}
    return [Correction(name, value, is_runs and name not in set_by_nodes) for (name, is_runs), value in last.items()]


def was_kept(run: Run, visit: Visit) -> bool:
    """Its effects happened in an earlier run still."""
    acts = visit.node.kind in (Kind.TASK, Kind.CALL, Kind.SUBPROCESS, Kind.SEND)
    return acts and visit.state == "skipped" and visit.rerun_key in (run.kept_used or {})


def _lacks_its_values(run: Run, visit: Visit) -> bool:
    """An older version kept it inside a pass. Today the scope around a kept visit has an entry too."""
    is_in_pass = visit.index is None and any(at.index is not None for at in visit.outwards())
    return is_in_pass and was_kept(run, visit) and visit.scope is not None and visit.scope.kept is None


def _kept_entries(
    run: Run, history: History, choice: _Choice, rewind: Rewind, given: Variables
) -> dict[str, list[Kept]]:
    differing = {name: value for name, value in given.items() if value != run.variables.get(name)}
    changed = {loop for loop in choice.again - choice.afresh if _has_new_list(loop, history, rewind, differing)}
    bound: set[Visit | None] = set()  # the scopes whose passes must be those of the earlier run
    by_place: dict[str, list[tuple[Visit, Kept]]] = defaultdict(list)
    received: dict[Visit, list[str]] = defaultdict(list)
    inside = _reached_inside(run, choice.units)
    for visit, unit in choice.units.items():
        if ids := history.received.get(visit.id, []) + (visit.kept.messages if visit.kept else []):
            received[unit] += ids
    for visit in pausing(run.visits[1:]):
        node, scope = visit.node, visit.scope
        is_join = node.incoming > 1 and node.kind in (Kind.PARALLEL, Kind.INCLUSIVE)
        is_ending = node.kind in (Kind.TERMINATE, Kind.THROW) and not _stays_interrupted(scope, choice)
        if choice.units.get(visit, visit) is not visit or is_join or is_ending:
            continue
        entry = Kept([], repeats=True)
        if visit in choice.units:
            went_to = history.went_to.get(visit.id, []) + history.set_off.get(visit.id, [])
            went_to += choice.handlers[scope] if node.handlers else []
            entry = Kept(
                went_to, writes=rewind.writes_of(visit), carried=visit.carried, messages=received.get(visit, [])
            )
            entry.inside = sorted(inside.pop(node, ()))
            if scope and scope.loop and visit.index is not None:
                entry.collected = scope.loop.collected.get(visit.index)
                entry.ends_loop = scope.loop.cut_by == visit.index
        elif visit not in choice.afresh and changed.isdisjoint(visit.outwards()):
            caught = visit.locals if node.kind is Kind.BOUNDARY else None
            entry.locals = {**(caught or {}), **rewind.locals.get(visit, {})} or None
        entry.caught = visit.caught
        if entry.locals or not entry.repeats:
            bound.update(at.scope for at in visit.outwards())
        by_place[visit.rerun_key].append((visit, entry))
    _check_loops(choice, changed & bound, given)
    _drop_unseen_values([pair for entries in by_place.values() for pair in entries])
    for entries in by_place.values():
        for visit, entry in entries:
            entry.holds_kept = visit in bound
            entry.items = digest_of(visit.loop) if visit.loop and visit in bound else None
        while entries and entries[-1][1] == Kept([], repeats=True):
            entries.pop()
    return {place: [entry for _, entry in entries] for place, entries in by_place.items() if entries}


def _drop_unseen_values(entries: list[tuple[Visit, Kept]]) -> None:
    """Among the kept passes of a sequential loop, only the last value before a repeated pass is seen by anything."""
    latest: defaultdict[Visit, dict[str, tuple[Kept, KeptWrite]]] = defaultdict(dict)  # by loop and name
    for visit, entry in sorted(entries, key=lambda pair: pair[0].id):
        if visit.index is None or visit.scope is None or visit.is_parallel_pass:
            continue
        if entry.repeats:
            latest.pop(visit.scope, None)
        for write in list(entry.writes):
            holder, earlier = latest[visit.scope].pop(write.name, (entry, None))
            if earlier and write.change in ("set", earlier.change):
                holder.writes = [each for each in holder.writes if each is not earlier]
            if Unread in map(type, write.values):
                latest[visit.scope][write.name] = entry, write


def _has_new_list(visit: Visit, history: History, rewind: Rewind, given: Variables) -> bool:
    if not (visit.loop and visit.node.loop):
        return False
    return visit.id in history.corrected_loops or any(
        name in given or rewind.corrected.get(name, 0) > history.began[visit.id] for name in visit.node.loop.reads
    )


def _check_loops(choice: _Choice, changed: set[Visit], given: Variables) -> None:
    for loop in changed:
        raise Conflict(
            say(
                "cannot rerun from {id}: the list of the loop {id2} was corrected, so the results that would "
                "be kept may be other items'. Rerun from {id2}",
                id=choice.chosen[0].node.id,
                id2=loop.node.id,
            )
        )
    for visit in choice.chosen:
        for at in visit.outwards():
            if at.node.loop and at.node.loop.item_name in given:
                raise Conflict(
                    say("cannot rerun with {item_name} given: it is a loop's item", item_name=at.node.loop.item_name)
                )


def _choose(run: Run, from_node: str, history: History) -> _Choice:
    """The chosen node is done again, with all that follows it and whatever never finished."""
    if from_node not in run.plan.nodes:
        raise NotFound(say("the flow has no node {from_node}", from_node=from_node))
    chosen = [visit for visit in run.visits[1:] if visit.node.id == from_node]
    _check_not_inside_kept(run, from_node)
    if not chosen:
        raise Conflict(say("cannot rerun from {from_node}: no token reached it", from_node=from_node))
    around = {at for visit in chosen for at in visit.outwards() if at is not visit}
    next_nodes = [node for visit in (chosen[0], *around) for node in visit.node.successors()]
    following = reachable(next_nodes, Node.successors)
    choice = _Choice(chosen, set(), set(), {}, defaultdict(list))
    # An interrupted scope gets another chance if a node that was interrupted is chosen.
    reopened = {at.scope for at in (*chosen, *around) if at.scope and at.scope.interrupted_by not in (0, at.id)}
    _check_not_cancelled(run, chosen, around, reopened)
    whole: set[Visit | None] = set()  # scopes in which nothing is kept
    for visit in pausing(run.visits[1:]):
        assert visit.scope
        finished = visit.id in history.went_to or (visit.state in ("succeeded", "skipped") and not visit.stop)
        is_chosen = visit.node is chosen[0].node
        follows = visit.node in following and visit.id > chosen[0].id and visit not in around
        is_interrupter = visit.id == visit.scope.interrupted_by
        was_interrupted = bool(visit.scope.interrupted_by) and not is_interrupter and visit.scope not in reopened
        if is_interrupter and visit.scope in reopened:
            follows = True
        elif visit.node.is_handler:
            choice.handlers[visit.scope].append(visit.node.id)
        if visit.scope in choice.units:
            choice.units[visit] = choice.units[visit.scope]
        elif was_interrupted and visit.scope not in whole:
            choice.units[visit] = visit
        elif is_chosen or follows or visit.scope in whole:
            whole.add(visit)
            choice.again.add(visit)
            if visit.scope in choice.afresh or not (is_chosen or visit.scope in whole):
                choice.afresh.add(visit)
        elif visit in around or is_interrupter or not finished:
            choice.again.add(visit)
        else:
            choice.units[visit] = visit
            _check_not_ending(visit, from_node, chosen)
            if _lacks_its_values(run, visit):
                raise Conflict(
                    say(
                        "cannot rerun from {from_node}: an older version made this rerun, and did not keep what {id} "
                        "set in each pass. Rerun from {id}, or rerun the first run",
                        from_node=from_node,
                        id=visit.node.id,
                    )
                )
    return choice


def _kept_inside(run: Run) -> dict[str, list[str]]:
    """By subprocess, the nodes whose work this rerun kept without having visits of them."""
    places = (run.spec.kept or {}).items()
    return {place.partition(" ")[0]: entry.inside for place, entries in places for entry in entries if entry.inside}


def _reached_inside(run: Run, units: dict[Visit, Visit]) -> dict[Node, set[str]]:
    earlier, reached = _kept_inside(run), defaultdict[Node, set[str]](set)
    for visit, unit in units.items():
        if visit.node is not unit.node:
            reached[unit.node].add(visit.node.id)
        if visit.kept and not visit.kept.repeats:
            reached[unit.node].update(earlier.get(visit.node.id, ()))
    return reached


def _check_not_inside_kept(run: Run, from_node: str) -> None:
    """Otherwise the node would be repeated in only some of a loop's passes."""
    for id, inside in _kept_inside(run).items():
        if from_node in inside:
            raise Conflict(
                say(
                    "cannot rerun from {from_node}: this rerun kept its work as a part of {id}. Rerun from {id}, "
                    "or from {from_node} in the run that did the work",
                    from_node=from_node,
                    id=id,
                )
            )


def _stays_interrupted(scope: Visit | None, choice: _Choice) -> bool:
    if not (scope and scope.interrupted_by):
        return False
    return any(handler.interrupting and handler.id in choice.handlers[scope] for handler in scope.handlers)


def _check_not_cancelled(run: Run, chosen: list[Visit], around: set[Visit], reopened: set[Visit]) -> None:
    """A rerun receives the same messages, so one that interrupted the scope around the chosen node would again."""
    node = chosen[0].node
    events = [run.visits[scope.interrupted_by].node.start for scope in reopened if not node.handlers]
    events += [run.plan.nodes[at.stop.then] for at in around if at.stop and at.stop.then and at.node is not node]
    for event in events:
        if event and event.message and event.message.name:
            raise Conflict(
                say(
                    "cannot rerun from {node}: the message of {event} would interrupt it again. Rerun from {event}, "
                    "or start a new run",
                    node=node.id,
                    event=event.id,
                )
            )


def _check_not_ending(visit: Visit, from_node: str, chosen: list[Visit]) -> None:
    for at in visit.outwards() if visit.node.kind is Kind.THROW else (visit,):
        loop = at.scope
        if not (at.is_parallel_pass and loop and loop.loop and loop.loop.cut_by == at.index):
            continue
        if at.node.loop and at.node.loop.width > 1 and any(loop in each.outwards() for each in chosen):
            raise Conflict(
                say(
                    "cannot rerun from {from_node}: the pass for {at} ended the loop, and would stop the others "
                    "at once. Rerun from {id}",
                    from_node=from_node,
                    at=describe_item(at),
                    id=at.node.id,
                )
            )
    if visit.node.kind in (Kind.TERMINATE, Kind.THROW):
        scope = _ended_by(visit)
        if scope and (scope.scope is None or any(scope in each.outwards() for each in chosen)):
            raise Conflict(
                say(
                    "cannot rerun from {from_node}: another branch reached {id}, which would stop it at once. "
                    "Rerun from a node before the two branches part",
                    from_node=from_node,
                    id=visit.node.id,
                )
            )


def _ended_by(end: Visit) -> Visit | None:
    """The scope that an end event has stopped. For an error, that is all up to where it was caught."""
    for host in end.outwards() if end.node.kind is Kind.THROW else ():
        assert host.scope
        codes = (None, end.node.error_code or "error")
        if host.index is None and any(each.error_code in codes for each in host.node.catchers):
            return host
        starts = (handler.start for handler in host.scope.handlers if handler is not host.node)
        if any(start and not (start.timer or start.message) and start.error_code in codes for start in starts):
            return host.scope
    return end.scope
