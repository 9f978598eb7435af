"""A run as users see it."""

from collections import Counter
from collections.abc import Callable

from batonflow.engine.machine.lifecycle import STATES, offered_actions
from batonflow.engine.machine.names import describe_item, locals_at
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.plan import Kind, Node
from batonflow.engine.timestamps import iso, optional_iso
from batonflow.schemas.limits import MOST_VISITS_SHOWN
from batonflow.schemas.pausing import pausing
from batonflow.schemas.runs import ActionView, AttemptView, RunView, VisitState, VisitView
from batonflow.schemas.sentences import Sentence, keep_wording, say
from batonflow.schemas.values import encode_json

_WAITS_FOR = {
    Kind.TIMER: "its time",
    Kind.TASK: "its callback",
    Kind.WAIT: "a person or a signal",
    Kind.SUBPROCESS: "the rest of its scope to stop",
}
_REASONS = {
    "backoff": "its next attempt",
    "joining": "the other branches",
    "held": "a release",
    "parked": "a place in its loop",
    "listening": "any messages that came early",
}

WhyQueued = Callable[[Run, Visit], str]


def encode_view(run: Run, revision: int, why_queued: WhyQueued | None = None, *, nodes: bool = True) -> bytes:
    return encode_json(view_of(run, revision, why_queued) if nodes else _run_view(run, revision, []))


def view_of(run: Run, revision: int, why_queued: WhyQueued | None = None) -> RunView:
    why_queued = why_queued or _any_executor
    visits = [visit for visit in run.visits if visit.is_shown] if len(run.visits) > MOST_VISITS_SHOWN else None
    if visits is None or (len(visits) <= MOST_VISITS_SHOWN and not run.forgotten):
        return _run_view(run, revision, views_of(run, run.visits[1:], why_queued))
    view = _run_view(run, revision, views_of(run, _most_telling(run, visits), why_queued))
    view.visit_counts = _count_visits(run, visits)
    return view


def _most_telling(run: Run, visits: list[Visit]) -> list[Visit]:
    """Each node's last, and as many open ones as fit, beginning with those that need a person."""
    still_open = [visit for visit in run.open.values() if visit.is_shown]
    still_open.sort(key=lambda visit: visit.state not in ("failed", "unknown") and not visit.needs_person)
    last = {visit.node: visit for visit in visits}
    return sorted({*still_open[:MOST_VISITS_SHOWN], *last.values()}, key=lambda visit: visit.id)


def _count_visits(run: Run, visits: list[Visit]) -> dict[str, dict[VisitState, int]]:
    counted = Counter((visit.node.id, visit.state) for visit in visits) + Counter(run.forgotten)
    counts: dict[str, dict[VisitState, int]] = {node: {} for node in run.plan.nodes}
    for (node, state), count in sorted(counted.items()):
        shown = STATES[state].shown_as
        counts[node][shown] = counts[node].get(shown, 0) + count
    return {node: states for node, states in counts.items() if states}


def _any_executor(run: Run, visit: Visit) -> str:
    return "an executor"


def views_of(run: Run, visits: list[Visit], why_queued: WhyQueued = _any_executor) -> list[VisitView]:
    views = []
    for visit in pausing(visits):
        if visit.loop and not visit.is_shown:
            continue
        node, started_at, ended_at = visit.node, visit.started_at, visit.ended_at
        started, ended = iso(started_at), iso(ended_at) if ended_at else None
        attempts: list[AttemptView] = []
        for attempt in visit.attempts:
            attempts.append(
                AttemptView(
                    len(attempts) + 1,
                    attempt.outcome or "running",
                    attempt.executor,
                    started if attempt.started_at == started_at else iso(attempt.started_at),
                    ended if attempt.ended_at == ended_at else optional_iso(attempt.ended_at),
                    attempt.error,
                    attempt.late,
                )
            )
        state = STATES[visit.state].shown_as
        view = VisitView(node.id, node.tag, node.name, visit.id, state, attempts, None, started, ended, visit.index)
        if visit.scope is not run.root:
            view.item = describe_item(visit)
        if visit.error or visit.child or visit.completed_by or not ended_at:
            _explain(view, run, visit, why_queued)
        views.append(view)
    return views


def _run_view(run: Run, revision: int, nodes: list[VisitView]) -> RunView:
    spec = run.spec
    view = RunView(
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
        run.incident_count > 0,
        run.awaiting_person > 0,
        run.rerun_as,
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
    if run.error and run.error.wording:
        view.wording = {"error": run.error.wording["message"]}
    return view


def _explain(view: VisitView, run: Run, visit: Visit, why_queued: WhyQueued) -> None:
    view.child, view.completed_by, view.approvers = visit.child, visit.completed_by, visit.node.approvers
    if visit.error:
        view.error, view.error_code = visit.error.message, visit.error.code
        if visit.error.wording:
            keep_wording(view)
    if visit.id in run.open:
        view.allowed_actions = offered_actions(run, visit)
        if visit.error or visit.needs_person:
            view.locals = locals_at(run, visit) or None
    if visit.ended_at:
        return
    if visit.stop and visit.state == "unknown":
        view.waiting_for = "a decision: complete it if the work happened, or skip it if it did not"
    elif visit.stop:
        view.waiting_for = "its work to stop"
    elif visit.state in ("queued", "claiming"):
        view.waiting_for = why_queued(run, visit)
    elif visit.state == "waiting" and visit.node.approvers:
        view.waiting_for = say("approval by {approvers}", approvers=", ".join(visit.node.approvers))
    elif visit.state == "held" and (strays := run.stray_holds()):
        view.waiting_for = say(
            "a release of the hold on {nodes}, which this version of the flow lacks", nodes=", ".join(strays)
        )
    elif visit.state == "waiting" and (visit.node.kind is Kind.EVENT_GATEWAY or visit.node.id in visit.subscriptions):
        view.waiting_for = _awaited_events(visit)
    else:
        view.waiting_for = _WAITS_FOR[visit.node.kind] if visit.state == "waiting" else _REASONS.get(visit.state)
    if isinstance(view.waiting_for, Sentence):  # most are fixed texts, which are their own codes
        keep_wording(view)
    if view.state == "waiting" and visit.timers and visit.node.id in visit.timers:
        view.due_at = iso(visit.timers[visit.node.id][0])
    elif visit.node.kind is Kind.EVENT_GATEWAY and visit.timers:
        view.due_at = iso(min(visit.timers.values())[0])


def _awaited_events(visit: Visit) -> str:
    first, *others = visit.node.targets() if visit.node.kind is Kind.EVENT_GATEWAY else [visit.node]
    text = _awaited_event(visit, first)
    for event in others:
        text = say("{one}, or {other}", one=text, other=_awaited_event(visit, event))
    return text


def _awaited_event(visit: Visit, event: Node) -> str:
    if not event.message:
        return say("the timer {node}", node=event.id)
    if not event.message.name:
        return say("a signal to {node}", node=event.id)
    if key := visit.subscriptions[event.id].key:
        return say("the message {name} with the key {key}", name=event.message.name, key=key)
    return say("the message {name}", name=event.message.name)
