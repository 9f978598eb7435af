"""A long run forgets most of its ended visits, so that its memory does not grow with its history.

What the state machine asks about the past is whether some kind of visit has happened, and how the last one ended. So
the first and the last of each kind stay, and so does every visit that can still hear from outside. A rerun, which
needs them all, reads the whole journal.
"""

import heapq
from collections import deque
from collections.abc import Iterator

from batonflow.engine.machine.files import forget_arrivals
from batonflow.engine.machine.state import Remembered, Run, Visit
from batonflow.schemas.limits import MOST_VISITS_SHOWN
from batonflow.schemas.pausing import pausing

# A loop's own visit is not shown, so a run must have twice as many before some cannot be.
FEWEST_VISITS = 2 * MOST_VISITS_SHOWN + 1
LATEST_KEPT = 100  # a callback can end a visit whose executor still has some of its log to send
_CALLED_BACK = ("http", "bean")


def forget_visits(run: Run) -> list[Visit]:
    """Return those that it has forgotten."""
    if len(run.visits) <= FEWEST_VISITS:
        return []
    visits = list(run.visits)
    kept = {run.root}
    for visit in _needed(run, visits):
        while visit.scope and visit not in kept:
            kept.add(visit)
            visit = visit.scope
    kept.update([call for holder in kept for call in _calls_named_by(holder)])
    forgotten = [visit for visit in visits if visit not in kept]
    forget_arrivals(run, forgotten)
    run.forgotten = dict(run.forgotten)
    for visit in pausing(forgotten):
        if visit.is_shown:
            kind = visit.node.id, visit.state
            run.forgotten[kind] = run.forgotten.get(kind, 0) + 1
    run.visits = Remembered((visit for visit in visits if visit in kept), len(run.visits))
    run.ready = deque(visit for visit in run.ready if visit.state == "ready")
    run.timer_heap[:] = [timer for timer in run.timer_heap if timer[1] in run.open or timer[1] == run.root.id]
    heapq.heapify(run.timer_heap)
    return forgotten


def _needed(run: Run, visits: list[Visit]) -> Iterator[Visit]:
    yield from run.open.values()
    yield from map(run.find, run.resource_claims)
    ended = [visit for visit in visits if visit.scope and visit.id not in run.open]
    yield from heapq.nlargest(LATEST_KEPT, ended, lambda visit: (visit.ended_at, visit.id))
    last: dict[object, Visit] = {}
    for visit in pausing(ended):
        scope = visit.scope
        while scope and scope.scope and scope.id not in run.open:
            scope = scope.scope
        stop = visit.stop and (visit.stop.then is None,)
        kind = visit.node, visit.index is None, visit.is_shown, scope, visit.state, stop
        if kind not in last or _may_hear_more(visit) or (run.ending and visit.state == "cancelled"):
            yield visit
        last[kind] = visit
    yield from last.values()


def _may_hear_more(visit: Visit) -> bool:
    """A late result, a late callback, or a rerun's question about a child that did not succeed."""
    if visit.child:
        return visit.child_status != "succeeded"
    for attempt in visit.attempts:
        assert visit.node.task
        if attempt.outcome != "succeeded" and (
            attempt.outcome != "failed" or visit.node.task.node_type in _CALLED_BACK
        ):
            return True
    return False


def _calls_named_by(holder: Visit) -> Iterator[Visit]:
    """The calls that its values came from, which a later event may name."""
    yield from (returned.call for returned in (holder.returned or {}).values())
    yield from (call for _, _, call in (holder.loop.written.values() if holder.loop else ()) if call)
