"""Which jobs a flow calls, and whether a run still has such a call before it."""

from collections.abc import Collection, Iterator

from engine.machine.state import Run, Visit
from engine.plan import Node
from schemas.errors import BadInput
from schemas.values import as_text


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
    if run.status in ("succeeded", "skipped"):
        return False
    ahead = [run.plan.start] if run.started_at is None else []
    for visit in run.visits[1:]:
        if visit.id in run.open or _was_cut_short(run, visit):
            is_begun = visit.child in children or _has_begun_all(visit)
            ahead += _after(visit.node) if is_begun else [visit.node]
    seen: set[Node] = set()
    while ahead:
        node = ahead.pop()
        if node.call and ((job := called_job(node)) is None or job in jobs):
            return True
        if node not in seen:
            seen.add(node)
            ahead += [*_after(node), node.start] if node.start else _after(node)
    return False


def _was_cut_short(run: Run, visit: Visit) -> bool:
    """By the run's end, and not by a boundary event, after which other nodes were entered."""
    return bool(run.ending) and visit.state == "cancelled" and (visit.ended_at or 0) >= run.visits[-1].started_at


def _has_begun_all(visit: Visit) -> bool:
    """The visits inside a loop or subprocess then speak for it."""
    if visit.loop:
        return visit.loop.cut or visit.loop.started >= visit.loop.total
    return visit.node.start is not None and visit.state in ("open", "cancelled")


def _after(node: Node) -> Iterator[Node]:
    yield from (flow.target for flow in (*node.outgoing, node.default) if flow)
    yield from (*node.timers, *node.catchers)
