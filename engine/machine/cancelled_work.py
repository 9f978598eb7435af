"""The way back to work that a timer has cancelled, once the timer's path has failed at an error end.

A resume cannot take that work up again: the nodes on the path may have cleaned up after it. So it takes a rerun.
"""

import contextlib
import shlex
from typing import NamedTuple

from batonflow.engine.graphs import reachable
from batonflow.engine.machine.corrections import reads
from batonflow.engine.machine.names import names_at
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.errors import BadInput, Conflict
from batonflow.schemas.sentences import joined, say

_UNDOING_NOTHING = ("mail", "chat", "noop")
_MOST_NAMED = 5


class NeedsRerun(Conflict):
    """Its text has the command."""


class _Cancelled(NamedTuple):
    timer: Node
    host: Visit  # the activity that has the boundary, or the scope that has the event subprocess
    path: set[Node]
    visits: list[Visit]


def refuse_to_throw_again(step: Step, visits: list[Visit]) -> None:
    """Raises NeedsRerun if there is nothing to retry but such error ends."""
    found = [_cancelled_before(step.run, visit) for visit in visits]
    if found and found[0] and all(found):
        raise NeedsRerun(_directions(step, found[0]))


def refuse_if_cancelled(step: Step, node: str | None) -> None:
    """For a retry of a node that has nothing to retry."""
    for end in step.run.open.values():
        found = _cancelled_before(step.run, end)
        if found and any(visit.node.id == node for visit in found.visits):
            raise NeedsRerun(_directions(step, found))


def _cancelled_before(run: Run, end: Visit) -> _Cancelled | None:
    if end.node.kind is not Kind.THROW or end.state != "failed":
        return None
    for at in end.outwards():
        assert at.scope
        if at.id == at.scope.interrupted_by and at.node.start and at.node.start.timer:
            return _gathered(run, at.node.start, at.scope, {at.node})
        earlier = {visit.node: visit for visit in run.visits[1 : at.id] if visit.scope is at.scope}
        for host in sorted(earlier.values(), key=lambda visit: -visit.id):
            timer = run.plan.nodes.get(host.stop.then or "") if host.stop and host.id not in run.open else None
            if timer and timer.timer and at.node in (path := _path_of(timer, host.node)):
                return _gathered(run, timer, host, path)
    return None


def _path_of(timer: Node, host: Node) -> set[Node]:
    """Once it has joined the usual way and come to a choice, an error is no longer the timer's doing."""
    usual = reachable(host.targets(), Node.successors)
    return reachable([timer], lambda node: () if node in usual and len(node.targets()) > 1 else node.successors())


def _gathered(run: Run, timer: Node, host: Visit, path: set[Node]) -> _Cancelled | None:
    visits = [each for each in run.visits[1:] if each.stop and _is_within(each, host) and not _is_on(each, path)]
    return _Cancelled(timer, host, path, visits) if visits else None


def _is_within(visit: Visit, host: Visit) -> bool:
    return host.scope is None or host in visit.outwards()


def _is_on(visit: Visit, nodes: set[Node]) -> bool:
    return any(at.node in nodes for at in visit.outwards())


def _directions(step: Step, found: _Cancelled) -> str:
    run = step.run
    start, repeated = _best_start(run, found)
    command = f"batonflow rerun {run.id} --from {shlex.quote(start.id)}"
    names = _names_of_past_time(step, found)
    if names == []:
        remedy = say(
            "Its time has passed, and would stop a rerun too. Publish a later one, and then use `{command}`",
            command=f"batonflow rerun {run.id} --latest",
        )
    else:
        command += "".join(f" -p {name}=..." for name in names or ())
        remedy = say("To do that work, use `{command}`", command=command)
    cause = say("the timer {id} has cancelled the work, and its error end could only throw again", id=found.timer.id)
    parts = [cause, remedy]
    if names:
        parts.append(say("Give values that put the timer off, as its time has passed"))
    if names != [] and repeated:
        parts.append(say("That also repeats what {nodes} had done", nodes=_listed(repeated)))
    if names != [] and (undoing := _may_have_undone(run, found)):
        parts.append(say("If {nodes} undid finished work, rerun from that work instead", nodes=_listed(undoing)))
    if run.spec.caller:
        parts.append(say("Then complete the call in run {run}", run=run.spec.caller.run_id))
    return joined(". ", parts)


def _best_start(run: Run, found: _Cancelled) -> tuple[Node, list[Visit]]:
    """The node from which a rerun repeats the least, and the work that it does repeat.

    A rerun from a node repeats it in every pass. One from the end of a finished pass does only the unfinished ones.
    """
    scopes = {visit.scope for visit in found.visits}
    stopped = [visit.node for visit in found.visits if visit not in scopes]
    ends = (each for each in run.visits[1:] if each.node.kind is Kind.PASS and not each.node.successors())
    ends_of_passes = [
        each.node for each in ends if each.scope and each.scope.scope in scopes and each.scope.index is not None
    ]
    done = [visit for visit in run.visits[1:] if _has_done_work(visit) and not _is_on(visit, found.path)]
    choices = ((node, _repeated_from(run, node, done)) for node in dict.fromkeys(stopped + ends_of_passes))
    return min(choices, key=lambda choice: len(choice[1]))


def _has_done_work(visit: Visit) -> bool:
    """A child that was cancelled may have done a part of its work."""
    is_work = visit.node.kind in (Kind.TASK, Kind.SEND, Kind.WAIT) and not visit.is_loop
    is_kept = visit.kept is not None and not visit.kept.repeats
    return bool(visit.child) or (is_work and (visit.state in ("succeeded", "unknown") or is_kept))


def _repeated_from(run: Run, node: Node, done: list[Visit]) -> list[Visit]:
    """It follows `_choose` in reruns.py, which needs the whole journal."""
    first = next(visit for visit in run.visits[1:] if visit.node is node)
    following = reachable([each for at in first.outwards() for each in at.node.successors()], Node.successors)
    return [
        visit
        for visit in done
        if visit.stop or any(at.node is node or (at.node in following and at.id > first.id) for at in visit.outwards())
    ]


def _names_of_past_time(step: Step, found: _Cancelled) -> list[str] | None:
    """The variables that the timer's time comes from, or None if a fresh start puts it off."""
    run, timer = step.run, found.timer.timer
    assert timer
    with contextlib.suppress(BadInput):
        due = timer.due(names_at(run, found.host), step.now, 0, run.spec.timezone)
        if due is not None and due <= step.now:
            read = reads(run, found.host, lambda names: timer.due(names, step.now, 0, run.spec.timezone))
            return sorted(read & run.variables.keys())
    return None


def _may_have_undone(run: Run, found: _Cancelled) -> list[Visit]:
    return [
        visit
        for visit in run.visits[found.visits[0].id :]
        if _has_done_work(visit) and _is_on(visit, found.path)
        if not (visit.node.task and visit.node.task.node_type in _UNDOING_NOTHING)
    ]


def _listed(visits: list[Visit]) -> str:
    ids = list(dict.fromkeys(visit.node.id for visit in visits))
    return ", ".join(ids[:_MOST_NAMED]) + (", ..." if len(ids) > _MOST_NAMED else "")
