"""What a run still has before it, and which jobs it calls there."""

from collections.abc import Callable, Collection

from batonflow.engine.graphs import reachable
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.plan import Node
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import as_text


class _NoNames(dict[str, object]):
    was_asked = False

    def __missing__(self, name: str) -> object:
        self.was_asked = True
        raise KeyError(name)


def called_job(node: Node) -> str | None:
    """The job that a call activity names outright, and not by an expression."""
    names = _NoNames()
    try:
        job = node.call.job(names) if node.call else None
    except BadInput:
        return None
    return None if job is None or names.was_asked else as_text(job)


def may_still_call(run: Run, jobs: Collection[str], children: Collection[str]) -> bool:
    """Whether it could make, or was kept from making, a call of one of the jobs besides those of `children`."""
    ahead = nodes_ahead(run, lambda visit: visit.child in children)
    return any(node.call and called_job(node) in (None, *jobs) for node in ahead)


def nodes_ahead(run: Run, is_past: Callable[[Visit], bool]) -> set[Node]:
    """Those that a token is at or could still reach. `is_past` leaves out the node that a visit is at."""
    frontier = [run.plan.start] if run.started_at is None else []
    for visit in run.visits[1:]:
        if visit.id in run.open or _was_cut_short(run, visit):
            is_begun = is_past(visit) or _has_begun_all(visit)
            frontier += visit.node.successors() if is_begun else [visit.node]
            frontier += visit.scope.handlers if visit.scope and not visit.scope.interrupted_by else []
    return reachable(frontier, lambda node: [*node.successors(), node.start] if node.start else node.successors())


def _was_cut_short(run: Run, visit: Visit) -> bool:
    """By the run's end, and not by a boundary event, after which other nodes were entered."""
    return bool(run.ending) and visit.state == "cancelled" and (visit.ended_at or 0) >= run.visits[-1].started_at


def _has_begun_all(visit: Visit) -> bool:
    """The visits inside a loop or subprocess then speak for it."""
    if visit.loop:
        return visit.loop.cut or visit.loop.started >= visit.loop.total
    return visit.node.start is not None and visit.state in ("open", "cancelled")
