"""Reruns from a chosen node. The new run walks the flow from its start, passing over the visits that it keeps."""

from collections import Counter
from dataclasses import dataclass

from engine.machine.state import Run, Visit
from engine.machine.step import Step
from engine.machine.tokens import close
from engine.plan import Kind, Node
from schemas.errors import Conflict, NotFound
from schemas.events import Acted, AttemptEnded, Entered, Event, Failed, KeptUsed, Left, PassCompleted, VariablesSet
from schemas.runs import Kept
from schemas.values import Variables


@dataclass
class Rerun:
    variables: Variables
    kept: dict[str, list[Kept]]
    kept_nodes: list[str]
    repeats: Counter[Node]
    repeated: set[int]  # the earlier run's visits that it does again; all others are kept


def _place(visit: Visit) -> str:
    """The node, and which pass of each loop around it."""
    passes = []
    at: Visit | None = visit
    while at is not None:
        passes += [] if at.index is None else [str(at.index)]
        at = at.scope
    return " ".join([visit.node.id, *passes])


def pass_if_kept(step: Step, visit: Visit) -> bool:
    run, place = step.run, _place(visit)
    assert run.spec.kept and visit.scope
    entries, used = run.spec.kept.get(place, []), (run.kept_used or {}).get(place, 0)
    if used >= len(entries):
        return False
    step.record(KeptUsed(place))
    if visit.index is not None:
        step.record(PassCompleted(visit.scope.id, visit.index, entries[used].collected))
    close(step, visit, "skipped")
    for target in entries[used].went_to:
        step.record(Entered(step.now, target, visit.scope.id))
    return True


def plan_rerun(run: Run, journal: list[Event], from_node: str | None) -> Rerun:
    """`journal` is all of the run's events."""
    visits = run.visits[1:]
    went_to = _moves(run, journal)
    again = set(visits) if from_node is None else _visits_to_repeat(run, from_node, went_to)
    kept: dict[str, list[Kept]] = {}
    for visit in visits:
        is_join = visit.node.incoming > 1 and visit.node.kind in (Kind.PARALLEL, Kind.INCLUSIVE)
        if visit not in again and not is_join and visit.node.kind not in (Kind.TERMINATE, Kind.THROW):
            loop = visit.scope.loop if visit.scope else None
            collected = loop.collected.get(visit.index) if loop and visit.index is not None else None
            kept.setdefault(_place(visit), []).append(Kept(went_to.get(visit.id, []), collected))
    has_effects = [visit for visit in visits if visit.attempts or visit.child or _was_kept(run, visit)]
    return Rerun(
        dict(run.spec.variables) if from_node is None else _variables_without(run, journal, again),
        kept,
        list(dict.fromkeys(visit.node.id for visit in has_effects if visit not in again)),
        Counter(visit.node for visit in has_effects if visit in again),
        {visit.id for visit in again},
    )


def _was_kept(run: Run, visit: Visit) -> bool:
    """Its effects happened in an earlier run still."""
    acts = visit.node.kind in (Kind.TASK, Kind.CALL, Kind.SUBPROCESS)
    return acts and visit.state == "skipped" and _place(visit) in (run.kept_used or {})


def _moves(run: Run, journal: list[Event]) -> dict[int, list[str]]:
    """The nodes that each visit's token went on to."""
    went_to: dict[int, list[str]] = {}
    leaving = None
    for event in journal:
        if isinstance(event, Entered) and leaving is not None and event.index is None:
            went_to.setdefault(leaving, []).append(event.node)
        else:
            leaving = event.visit if isinstance(event, Left) and run.visits[event.visit].index is None else None
    return went_to


def _visits_to_repeat(run: Run, from_node: str, went_to: dict[int, list[str]]) -> set[Visit]:
    """The chosen node, all that follows it, and whatever never finished."""
    if from_node not in run.plan.nodes:
        raise NotFound(f"the flow has no node {from_node}")
    chosen = [visit for visit in run.visits[1:] if visit.node.id == from_node]
    if not chosen:
        raise Conflict(f"cannot rerun from {from_node}: no token reached it")
    around: set[Visit] = set()
    for visit in chosen:
        while visit.scope is not None and visit.scope is not run.root:
            visit = visit.scope
            around.add(visit)
    following = _downstream({chosen[0].node, *(visit.node for visit in around)})
    again: set[Visit] = set()
    inside_repeated: set[Visit | None] = set()
    settled: set[Visit | None] = set()  # scopes that are kept whole
    for visit in run.visits[1:]:
        if visit.scope in settled:
            settled.add(visit)
        elif (
            visit.node is chosen[0].node
            or visit.scope in inside_repeated
            or (visit.node in following and visit.id > chosen[0].id and visit not in around)
        ):
            inside_repeated.add(visit)
            again.add(visit)
        elif visit in around or not (visit.state in ("succeeded", "skipped") or visit.id in went_to):
            again.add(visit)
        else:
            settled.add(visit)
    return again


def _downstream(nodes: set[Node]) -> set[Node]:
    found: set[Node] = set()
    frontier = list(nodes)
    while frontier:
        node = frontier.pop()
        flows = [*node.outgoing, node.default] if node.default else node.outgoing
        for after in {*(flow.target for flow in flows), *node.timers, *node.catchers} - found:
            found.add(after)
            frontier.append(after)
    return found


def _variables_without(run: Run, journal: list[Event], again: set[Visit]) -> Variables:
    """The variables as they would be had those visits never finished. Operators' corrections stay."""
    variables, unowned = dict(run.spec.variables), []
    previous: Event | None = None
    for event in journal:
        if isinstance(event, VariablesSet):
            corrected = isinstance(previous, Acted) and previous.action in ("set_variables", "retry", "resume")
            unowned.append(event.values)
            if not corrected:
                previous = event
                continue
        owner = run.visits[event.visit] if isinstance(event, Left | Failed) else None
        if not isinstance(event, PassCompleted | AttemptEnded):
            for values in unowned if owner not in again else ():
                variables.update(values)
            unowned = []
        previous = event
    return variables
