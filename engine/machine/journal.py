"""Applying events to a run. Nothing here evaluates or decides."""

import heapq
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from batonflow.engine.machine import variable_events
from batonflow.engine.machine.older_journals import with_pass_values
from batonflow.engine.machine.state import Attempt, LoopState, ResourceClaim, Run, Visit
from batonflow.engine.plan import Kind, Plan
from batonflow.schemas import events
from batonflow.schemas.limits import MAX_VARIABLES_BYTES
from batonflow.schemas.runs import LIVE

_INCIDENT = ("failed", "unknown")


def replay(run_id: str, plan: Plan, created: events.Created, later: Iterable[events.Event]) -> Run:
    run = Run(run_id, plan, created.spec, created.at)
    apply_all(run, later)
    end_replay(run)
    return run


def apply_all(run: Run, stored: Iterable[events.Event]) -> None:
    for event in with_pass_values(run, stored) if run.plan.has_loops else stored:
        APPLY[type(event)](run, event)


def end_replay(run: Run) -> None:
    run.ready = type(run.ready)(visit for visit in dict.fromkeys(run.ready) if visit.state == "ready")
    run.variable_bytes = MAX_VARIABLES_BYTES


def _status_changed(run: Run, event: events.StatusChanged) -> None:
    run.status, run.gate, run.error, run.awaited = event.status, event.gate, event.error, None
    run.turn += 1
    run.ended_at = None if event.status in LIVE else event.at
    if event.status == "running" and run.started_at is None:
        run.started_at = event.at


def _entered(run: Run, event: events.Entered) -> None:
    scope, number = run.visits[event.scope], len(run.visits)
    visit = Visit(number, run.plan.nodes[event.node], scope, event.index, event.at)
    run.visits.append(visit)
    run.open[number] = scope.inside[number] = visit
    if run.spec.kept and _is_only_passed(run, visit):
        run.ready.appendleft(visit)
    else:
        run.ready.append(visit)
    if scope.loop:
        scope.loop.started += 1
    elif event.follows is not None:
        visit.carried = run.visits[event.follows].carried


def _is_only_passed(run: Run, visit: Visit) -> bool:
    """In a rerun such visits go first, so that a repeated one finds all that the kept ones set."""
    assert run.spec.kept
    if visit.node.is_handler and visit.node.interrupting:  # it stops the others, so they must have set their values
        return False
    entries, used = run.spec.kept.get(visit.rerun_key, ()), (run.kept_used or {}).get(visit.rerun_key, 0)
    if used < len(entries):
        return not entries[used].ends_loop and (not entries[used].repeats or entries[used].holds_kept)
    return visit.node.incoming > 1 and visit.node.kind is Kind.PARALLEL


def _state_changed(run: Run, event: events.StateChanged) -> None:
    visit = run.visits[event.visit]
    if visit.state in _INCIDENT:
        run.incident_count -= 1
        _count_failure(run, visit, -1)
        visit.error = visit.ended_at = None
    elif run.awaiting_person:
        run.awaiting_person -= visit.needs_person
    before, visit.state = visit.state, event.state
    if event.state == "ready":
        visit.has_listened = before == "listening"
        run.ready.append(visit)
        if visit.node.locals and visit.stage == "work":
            variable_events.forget_inputs(visit)
    elif event.state == "calling":
        visit.corrected = frozenset()
    elif event.state == "open":
        visit.open_scope()
    elif event.state == "joining":
        assert visit.scope
        visit.scope.joins.setdefault(visit.node, []).append(visit)
    elif event.state != "queued":
        run.awaiting_person += visit.needs_person


def _left(run: Run, event: events.Left) -> None:
    visit = run.open.pop(event.visit)
    scope = visit.scope
    assert scope
    del scope.inside[event.visit]
    if visit.state == "joining":
        _leave_join(visit)
    elif visit.state in _INCIDENT:
        run.incident_count -= 1
        _count_failure(run, visit, -1)
    elif run.awaiting_person:
        run.awaiting_person -= visit.needs_person
    visit.state, visit.ended_at = event.state, event.at
    if visit.timers:
        visit.timers = None
    if visit.node.loop_depth and scope.scope and (visit.stop or event.state in _INCIDENT):
        scope.broken_off |= visit.broken_off if visit.index is not None else {visit.node, *visit.broken_off}
    if scope.loop:
        scope.loop.placeless.discard(visit.id)
        scope.loop.queue.pop(visit.id, None)
        if visit.marks:
            variable_events.end_pass(visit)


def _leave_join(visit: Visit) -> None:
    assert visit.scope
    arrived = visit.scope.joins[visit.node]
    arrived.remove(visit)
    if not arrived:
        del visit.scope.joins[visit.node]


def _failed(run: Run, event: events.Failed) -> None:
    visit = run.visits[event.visit]
    if visit.state == "joining":
        _leave_join(visit)
    if visit.state not in _INCIDENT:
        run.incident_count += 1
        run.awaiting_person -= visit.needs_person
    _count_failure(run, visit, -1)
    visit.state, visit.error, visit.stage, visit.result = event.state, event.error, event.stage, event.result
    _count_failure(run, visit, 1)
    if event.state == "failed":
        visit.ended_at, visit.timers = event.at, None


def _count_failure(run: Run, visit: Visit, change: int) -> None:
    scope = visit.scope if visit.state == "failed" else None
    while scope:
        scope.failed_inside += change
        if not scope.failed_inside:
            _requeue_timers(run, scope)
        scope = scope.scope


def _requeue_timers(run: Run, visit: Visit) -> None:
    for node, (due, _) in (visit.timers or {}).items():
        heapq.heappush(run.timer_heap, (due, visit.id, node))


def _retried(run: Run, event: events.Retried) -> None:
    visit = run.visits[event.visit]
    visit.failures = visit.losses = 0
    visit.round += event.new_round


def _timer_set(run: Run, event: events.TimerSet) -> None:
    visit = run.visits[event.visit]
    timers = visit.timers = visit.timers or {}
    if event.due is None:
        timers.pop(event.node, None)
    else:
        timers[event.node] = (event.due, event.times_fired)
        heapq.heappush(run.timer_heap, (event.due, event.visit, event.node))


def _claimed(run: Run, event: events.Claimed) -> None:
    visit = run.visits[event.visit]
    visit.state = "running"
    visit.attempts = (*visit.attempts, Attempt(event.at, event.executor, event.claim, event.repeatable, visit.round))
    if visit.node.task and visit.node.task.running_values:
        variable_events.note_script_start(run, visit)


def _attempt_ended(run: Run, event: events.AttemptEnded) -> None:
    visit = run.visits[event.visit]
    attempt = visit.attempts[-1]
    attempt.outcome, attempt.ended_at, attempt.error = event.outcome, event.at, event.error
    if event.outcome == "failed":
        visit.failures += 1
        visit.round += 1
    elif event.outcome == "lost":
        visit.losses += 1
    elif visit.error:  # a late result has resolved it
        visit.error = None


def _late_result(run: Run, event: events.LateResult) -> None:
    run.visits[event.visit].attempts[event.attempt - 1].late = event.summary


def _stop_begun(run: Run, event: events.StopBegun) -> None:
    run.visits[event.visit].stop = event


def _stop_withdrawn(run: Run, event: events.StopWithdrawn) -> None:
    run.visits[event.visit].stop = None


def _end_begun(run: Run, event: events.EndBegun) -> None:
    run.ending = event


def _loop_opened(run: Run, event: events.LoopOpened) -> None:
    run.visits[event.visit].loop = LoopState(event.total, event.items)


def _pass_completed(run: Run, event: events.PassCompleted) -> None:
    loop = run.visits[event.visit].loop
    assert loop
    loop.completed += 1
    if event.value is not None:
        loop.collected[event.index] = event.value


def _loop_cut(run: Run, event: events.LoopCut) -> None:
    loop = run.visits[event.visit].loop
    assert loop
    loop.cut, loop.cut_by = True, event.by


def _items_corrected(run: Run, event: events.ItemsCorrected) -> None:
    visit = run.visits[event.visit]
    assert visit.loop
    visit.loop.total, visit.loop.items, visit.corrected = event.total, event.items, frozenset()


def _place_changed(run: Run, event: events.PlaceChanged) -> None:
    visit = run.visits[event.visit]
    assert visit.scope and visit.scope.loop
    loop, run.has_freed_places = visit.scope.loop, True
    if event.place == "freed":
        loop.placeless.add(visit.id)
    elif event.place == "wanted":
        loop.queue[visit.id] = visit
    else:
        loop.placeless.remove(visit.id)
        loop.queue.pop(visit.id, None)


def _scope_cut(run: Run, event: events.ScopeCut) -> None:
    scope = run.visits[event.visit]
    scope.cut = True
    if scope.loop:
        scope.loop.cut = True


def _timed_out(run: Run, event: events.TimedOut) -> None:
    scope = run.visits[event.visit]
    scope.timed_out, scope.timed_out_by, run.has_freed_places = event.code, event.by, True
    _requeue_timers(run, scope)


def _cut_off_moved(run: Run, event: events.CutOffMoved) -> None:
    assert run.spec.caller
    run.spec = replace(run.spec, caller=replace(run.spec.caller, cut_off=event.cut_off))


def _called(run: Run, event: events.Called) -> None:
    visit = run.visits[event.visit]
    if visit.child:
        run.replaced_children += (visit.child,)
    visit.child, visit.child_turn, visit.child_status = event.child, 0, "running"
    visit.child_job, visit.built_on = event.job, None
    run.children.append(event.child)


def _child_heard(run: Run, event: events.ChildHeard) -> None:
    visit = run.visits[event.visit]
    visit.child_turn, visit.child_status = event.turn, event.status
    if event.built_on is not None:
        visit.built_on = event.built_on
    if event.overwritten:
        run.overwritten = tuple(dict.fromkeys((*run.overwritten, *event.overwritten)))
    if event.messages:
        run.received = _with(run.received, event.messages)


def _with(ids: dict[str, None], more: list[str]) -> dict[str, None]:
    ids = ids or {}  # until then, all runs share an empty one
    ids.update(dict.fromkeys(more))
    return ids


def _host_pinned(run: Run, event: events.HostPinned) -> None:
    run.host, run.awaited_on_host = event.host, event.awaited


def _acted(run: Run, event: events.Acted) -> None:
    run.actions[event.request] = event


def _hold_changed(run: Run, event: events.HoldChanged) -> None:
    (run.holds.add if event.held else run.holds.discard)(event.node)
    others = tuple(node for node in run.own_holds if node != event.node)
    run.own_holds = (*others, event.node) if event.held and not event.for_date else others


def _queries_replaced(run: Run, event: events.QueriesReplaced) -> None:
    run.replaced_queries += tuple(event.names)


def _signal_held(run: Run, event: events.SignalHeld) -> None:
    run.signals.setdefault(event.node, []).append(event.variables)


def _signal_used(run: Run, event: events.SignalUsed) -> None:
    del run.signals[event.node][0]


def _gate_noted(run: Run, event: events.GateNoted) -> None:
    run.awaited = event.awaited


def _kept_used(run: Run, event: events.KeptUsed) -> None:
    run.kept_used = run.kept_used or {}
    used = run.kept_used.get(event.place, 0)
    run.kept_used[event.place] = used + 1
    if event.visit is not None and run.spec.kept:
        kept = run.visits[event.visit].kept = run.spec.kept[event.place][used]
        if kept.messages:
            run.kept_messages = _with(run.kept_messages, kept.messages)


def _left_by_hand(run: Run, event: events.LeftByHand) -> None:
    run.visits[event.visit].completed_by = event.user


def _reservation_changed(run: Run, event: events.ReservationChanged) -> None:
    others = tuple(each for each in run.reservations if each != event.reservation)
    run.reservations = (*others, event.reservation) if event.stands else others


def _rerun_noted(run: Run, event: events.RerunNoted) -> None:
    run.reruns = {**run.reruns, event.rerun: event.stands}


def _conditions_updated(run: Run, event: events.ConditionsUpdated) -> None:
    run.spec = replace(run.spec, gates=event.gates, admission=event.admission, watched=True)


def _messages_read(run: Run, event: events.MessagesRead) -> None:
    """Whoever chose the run's values must not approve them, so the senders count as having started it."""
    run.message_inputs = event.inputs
    senders = (each.sender for each in event.inputs.messages if each.sender)
    run.spec = replace(run.spec, also_started_by=tuple(dict.fromkeys((*run.spec.also_started_by, *senders))))


def _files_noted(run: Run, event: events.FilesNoted) -> None:
    run.file_records = event.records


def _resources_claimed(run: Run, event: events.ResourcesClaimed) -> None:
    run.resource_claims = run.resource_claims or {}
    run.resource_claim_count += 1
    run.resource_claims[event.visit] = ResourceClaim(run.resource_claim_count, event.names)


def _resources_granted(run: Run, event: events.ResourcesGranted) -> None:
    run.resource_claims[event.visit].granted = True


def _resources_released(run: Run, event: events.ResourcesReleased) -> None:
    del run.resource_claims[event.visit]


def _subscribed(run: Run, event: events.Subscribed) -> None:
    visit = run.visits[event.visit]
    visit.subscriptions = {**visit.subscriptions, event.node: event}
    run.subscriptions = run.subscriptions or {}
    run.subscriptions[event.number], run.subscription_count = event, event.number
    if event.has_backlog:
        run.backlogs = run.backlogs or {}
        run.backlogs[event.number] = visit.id
        visit.backlogs += 1


def _backlog_delivered(run: Run, event: events.BacklogDelivered) -> None:
    number = run.backlogs.pop(event.number)
    if visit := run.open.get(number) if number else run.root:
        visit.backlogs -= 1
        _requeue_timers(run, visit)


def _message_put_off(run: Run, event: events.MessagePutOff) -> None:
    visit = run.visits[run.subscriptions[event.number].visit]
    visit.put_off = {**visit.put_off, event.number: event}


def _unsubscribed(run: Run, event: events.Unsubscribed) -> None:
    del run.subscriptions[event.number]


def _message_taken(run: Run, event: events.MessageTaken) -> None:
    visit = run.visits[event.visit]
    if not event.is_kept:
        visit.heard |= {event.node}
    if event.message is not None:
        if not event.is_kept:
            run.received = _with(run.received, [event.message])
        run.messages_taken = run.messages_taken or {}
        run.messages_taken[event.number, event.message] = None
        if run.plan.nodes[event.node].interrupting:
            del run.subscriptions[event.number], visit.subscriptions[event.node]


def _approvals_noted(run: Run, event: events.ApprovalsNoted) -> None:
    run.approvals_elsewhere = {**run.approvals_elsewhere, **event.steps}
    run.replaced_above = tuple(dict.fromkeys((*run.replaced_above, *event.replaced_above)))


def _caught(run: Run, event: events.Caught) -> None:
    run.visits[event.visit].caught = event.value


def _scope_interrupted(run: Run, event: events.ScopeInterrupted) -> None:
    scope = run.visits[event.by].scope
    assert scope
    scope.interrupted_by = event.by
    if scope.timers:
        scope.timers = {node: timer for node, timer in scope.timers.items() if not run.plan.nodes[node].handler}


APPLY: dict[type[events.Event], Callable[[Run, Any], None]] = {
    events.StatusChanged: _status_changed,
    events.VariablesSet: variable_events.variables_set,
    events.Entered: _entered,
    events.StateChanged: _state_changed,
    events.Left: _left,
    events.Failed: _failed,
    events.Retried: _retried,
    events.LocalsSet: variable_events.locals_set,
    events.TimerSet: _timer_set,
    events.Claimed: _claimed,
    events.AttemptEnded: _attempt_ended,
    events.LateResult: _late_result,
    events.StopBegun: _stop_begun,
    events.EndBegun: _end_begun,
    events.LoopOpened: _loop_opened,
    events.PassCompleted: _pass_completed,
    events.LoopCut: _loop_cut,
    events.Called: _called,
    events.ChildHeard: _child_heard,
    events.HostPinned: _host_pinned,
    events.FilesNoted: _files_noted,
    events.ResourcesClaimed: _resources_claimed,
    events.ResourcesGranted: _resources_granted,
    events.ResourcesReleased: _resources_released,
    events.Acted: _acted,
    events.RerunNoted: _rerun_noted,
    events.ConditionsUpdated: _conditions_updated,
    events.HoldChanged: _hold_changed,
    events.QueriesReplaced: _queries_replaced,
    events.MessagesRead: _messages_read,
    events.ApprovalsNoted: _approvals_noted,
    events.SignalHeld: _signal_held,
    events.SignalUsed: _signal_used,
    events.GateNoted: _gate_noted,
    events.KeptUsed: _kept_used,
    events.LeftByHand: _left_by_hand,
    events.ReservationChanged: _reservation_changed,
    events.Assigned: variable_events.assigned,
    events.PlaceChanged: _place_changed,
    events.ItemsCorrected: _items_corrected,
    events.StopWithdrawn: _stop_withdrawn,
    events.ScopeCut: _scope_cut,
    events.Subscribed: _subscribed,
    events.BacklogDelivered: _backlog_delivered,
    events.MessagePutOff: _message_put_off,
    events.Unsubscribed: _unsubscribed,
    events.MessageTaken: _message_taken,
    events.Caught: _caught,
    events.ScopeInterrupted: _scope_interrupted,
    events.TimedOut: _timed_out,
    events.CutOffMoved: _cut_off_moved,
}
