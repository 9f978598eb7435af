"""A run as users see it."""

import functools
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from engine.machine.state import Run, Visit
from engine.plan import Kind
from schemas.events import State
from schemas.runs import ActionView, AttemptView, RunView, VisitState, VisitView

PUBLIC_STATE: dict[State, VisitState] = {
    "ready": "queued",
    "queued": "queued",
    "running": "running",
    "backoff": "waiting",
    "waiting": "waiting",
    "joining": "waiting",
    "open": "running",
    "calling": "running",
    "held": "held",
    "succeeded": "succeeded",
    "failed": "failed",
    "unknown": "unknown",
    "skipped": "skipped",
    "cancelled": "cancelled",
}
_WAITS_FOR = {Kind.TIMER: "its time", Kind.TASK: "its callback", Kind.WAIT: "a person or a signal"}
_REASONS = {"backoff": "its next attempt", "joining": "the other branches", "held": "a release"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@functools.lru_cache(4096)
def iso(ms: int) -> str:
    return (_EPOCH + timedelta(milliseconds=ms)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def optional_iso(ms: int | None) -> str | None:
    return None if ms is None else iso(ms)


def view_of(run: Run, revision: int, why_queued: Callable[[Run, Visit], str]) -> RunView:
    spec = run.spec
    nodes = []
    for visit in run.visits[1:]:
        if visit.loop and visit.loop.started and visit.state != "failed":
            continue  # its passes stand for it
        node, error, ended_at = visit.node, visit.error, visit.ended_at
        attempts = []
        for number, attempt in enumerate(visit.attempts, 1):
            ended = iso(attempt.ended_at) if attempt.ended_at else None
            state, started = attempt.outcome or "running", iso(attempt.started_at)
            attempts.append(AttemptView(number, state, attempt.executor, started, ended, attempt.error, attempt.late))
        view = VisitView(
            node.id,
            node.tag,
            node.name,
            visit.id,
            PUBLIC_STATE[visit.state],
            attempts,
            error.message if error else None,
            iso(visit.started_at),
            iso(ended_at) if ended_at else None,
            error.code if error else None,
            visit.index,
            None,
            None,
            visit.child,
            visit.completed_by,
        )
        if not ended_at:
            _explain(view, run, visit, why_queued)
        nodes.append(view)
    return RunView(
        run.id,
        spec.job,
        spec.version,
        run.status,
        spec.business_date,
        optional_iso(spec.scheduled_at),
        iso(run.created_at),
        optional_iso(run.started_at),
        optional_iso(run.ended_at),
        run.error.message if run.error else None,
        spec.caller.run_id if spec.caller else None,
        spec.trigger,
        spec.rerun_of,
        run.gate if run.status == "pending" else None,
        run.troubles > 0,
        run.standing > 0,
        run.variables,
        run.children,
        nodes,
        sorted(run.holds),
        [ActionView(iso(act.at), act.action, act.node, act.user, act.reason) for act in run.actions.values()],
        spec.started_by,
        revision,
        run.error.code if run.error else None,
        run.awaited,
    )


def _explain(view: VisitView, run: Run, visit: Visit, why_queued: Callable[[Run, Visit], str]) -> None:
    if visit.stop:
        view.waiting_for = "its work to stop"
    elif visit.state == "queued":
        view.waiting_for = why_queued(run, visit)
    else:
        view.waiting_for = _WAITS_FOR[visit.node.kind] if visit.state == "waiting" else _REASONS.get(visit.state)
    if view.state == "waiting" and visit.timers and visit.node.id in visit.timers:
        view.due_at = iso(visit.timers[visit.node.id][0])
