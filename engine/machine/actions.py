"""What people and parent runs do to a run. An action that does not apply is refused before anything changes."""

import difflib
from collections.abc import Callable

from msgspec.structs import replace

from batonflow.engine.machine import cut_offs, messages, timers
from batonflow.engine.machine.approvals import check_approvals, note_approvals
from batonflow.engine.machine.by_hand import plan_leaving
from batonflow.engine.machine.cancelled_work import NeedsRerun, refuse_if_cancelled, refuse_to_throw_again
from batonflow.engine.machine.catching import can_occur, occur
from batonflow.engine.machine.corrections import plan_correction
from batonflow.engine.machine.lifecycle import HOLDABLE, STATES, accepts
from batonflow.engine.machine.overrides import plan_waiver, plan_withdrawal
from batonflow.engine.machine.reach import nodes_ahead
from batonflow.engine.machine.shares import refuse_shares
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.status import admit_afresh, change_status, reconsider, revive
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.stops import end_run, failure, is_called_off, may_go_on, throw
from batonflow.engine.machine.time_limits import time_out
from batonflow.engine.machine.timeouts import (
    CutOffPassed,
    cannot_retry,
    give_time,
    has_own_timers_put_off,
    refuse_past_callers_cut_off,
    refuse_past_cut_off,
    refuse_past_own_cut_off,
    restart_around,
)
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.errors import BadInput, CheckFirst, Conflict, NotFound
from batonflow.schemas.events import Acted, HoldChanged, Retried, SignalHeld, State, StateChanged, StopWithdrawn
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.runs import FINAL, Failure
from batonflow.schemas.sentences import joined, say

Planned = Callable[[], None]
"""Makes the change that an action asks for, once nothing is left that could refuse it."""
REVIVING = ("resume", "retry", "complete", "skip", "fire")


def on_act(step: Step, act: Act) -> None:
    run = step.run
    if act.request in run.actions:
        return
    is_about_hold = act.action in ("hold", "release") and (act.for_date or act.node in run.holds)
    if act.node is not None and act.node not in run.plan.nodes and not is_about_hold and act.action != "waive":
        nearest = difflib.get_close_matches(act.node, run.plan.nodes, 1)
        raise NotFound(
            joined(
                "",
                [
                    say("the flow has no node {node}", node=act.node),
                    say(". Did you mean {nearest}?", nearest=nearest[0]) if nearest else "",
                ],
            )
        )
    decides_doubt = act.action in ("complete", "skip") and _visits(run, act, "unknown")
    if run.status in FINAL or (run.ending and act.action != "terminate" and not decides_doubt):
        raise Conflict(
            say(
                "the run is {value} and can no longer change",
                value=say("stopping" if run.status == "running" else run.status),
            )
        )
    if run.plan.approval_steps or act.approvals:
        check_approvals(run, act)
    if run.binding_reservations and act.user and act.action in REVIVING:
        raise CheckFirst("a rerun may have taken over")
    if act.action == "resume" and not act.user:
        _resume_for_parent(step, act)
        return
    if secret := next((name for name in run.spec.secrets if name in act.variables), None):
        raise BadInput(
            say("{secret} is a secret, which a run never stores. Change the job's parameter instead", secret=secret)
        )
    if act.action != "complete":
        refuse_shares(act.variables)
    _carry_out(step, replace(act, variables=step.accept_variables(act.variables)))


def _resume_for_parent(step: Step, act: Act) -> None:
    """A parent is never refused for its corrections, as it would wait for ever. It hears of a failure instead."""
    run = step.run
    # What the child adds to a running value is added to the parent's, corrected or not.
    given = {name: value for name, value in act.variables.items() if run.changed.get(name) != "added"}
    given = {name: value for name, value in given.items() if name not in run.spec.secrets}
    if run.status == "failed" and run.spec.caller:
        cut_offs.take_cut_off(step, act)
    before = len(step.events)
    try:
        _carry_out(step, replace(act, variables=step.accept_variables(given)))
    except (BadInput, Conflict) as error:
        if run.status != "failed" or len(step.events) > before:
            raise
        if isinstance(error, CutOffPassed):
            cause = Failure("timeout", str(error))
        elif isinstance(error, NeedsRerun) and run.error:
            cause = Failure(run.error.code, str(error), run.error.node)
        else:
            cause = Failure("bad_correction", f"a correction from its parent: {error}")
        change_status(step, "failed", cause, run.gate)


def _carry_out(step: Step, act: Act) -> None:
    run = step.run
    change = _PLANNERS[act.action](step, act)
    step.record(Acted(step.now, act.request, act.action, act.node, act.user, act.reason, act.same_messages))
    if act.action == "signal":
        note_approvals(step, act)
    before = cut_offs.of_children(step) if run.children and (act.variables or act.action == "move_cut_off") else None
    change()
    if before:
        cut_offs.tell_children(step, before)
    if act.variables and run.started_at is None:
        reconsider(step, act.variables)


def _set_variables(step: Step, act: Act) -> Planned:
    """The variables are meant for the chosen visit, else for those that need a decision, else for all."""
    run = step.run
    visits = [visit for visit in run.open.values() if act.visit in (None, visit.id) and not visit.inside]
    if act.visit is not None and not visits:
        raise Conflict(say("cannot set variables for visit {visit}: no token is there", visit=act.visit))
    stalled = [visit for visit in visits if visit.state in ("failed", "unknown")]
    return plan_correction(step, stalled or visits, act.variables, revives=False)


def _visits(run: Run, act: Act, *states: State) -> list[Visit]:
    return [
        visit
        for visit in run.open.values()
        if visit.node.id == act.node and visit.state in states and act.visit in (None, visit.id)
    ]


def _refusal(run: Run, act: Act) -> Conflict:
    seen = [visit for visit in run.visits[1:] if visit.node.id == act.node and act.visit in (None, visit.id)]
    present = f"it is {STATES[seen[-1].state].shown_as}" if seen else "no token has reached it"
    return Conflict(say("cannot {action} {node}: {present}", action=say(act.action), node=act.node, present=present))


def _targets(run: Run, act: Act, action: str, *preferred: State) -> list[Visit]:
    """The node's visits that take the action, in the first of the states that has any."""
    for state in (*preferred, *STATES):
        if visits := [visit for visit in _visits(run, act, state) if accepts(visit, action)]:
            return visits
    raise _refusal(run, act)


def _terminate(step: Step, act: Act) -> Planned:
    if act.variables:
        raise BadInput(say("terminate takes no variables"))
    who = f" by {act.user}" if act.user else ""
    error = Failure("terminated", f"terminated{who}" + (f": {act.reason}" if act.reason else ""))
    return lambda: end_run(step, "terminated", error)


def _time_out(step: Step, act: Act) -> Planned:
    """Its caller's timeout. A run that has failed meanwhile has nothing to stop."""
    run = step.run

    def change() -> None:
        if run.status == "pending":
            change_status(step, "failed", Failure("timeout", say("its caller's time ran out")), run.gate)
        elif run.status == "running":
            time_out(step, run.root, "timeout")

    return change


def _move_cut_off(step: Step, act: Act) -> Planned:
    return lambda: cut_offs.take_cut_off(step, act)


def _retry_visits(step: Step, act: Act, visits: list[Visit]) -> Planned:
    refuse_past_cut_off(step, visits)
    if act.user or step.run.status == "failed":  # a parent hears only of a run that has failed
        refuse_to_throw_again(step, visits)
    refuse_past_own_cut_off(step, visits, act.variables)
    correct = plan_correction(step, visits, act.variables, inherited=not act.user and act.action == "resume")

    def change() -> None:
        correct()
        restart_around(step, visits)
        for visit in visits:
            lost = bool(visit.attempts) and visit.attempts[-1].outcome == "lost"
            if lost:
                step.stop_attempt(visit)
            if visit.stop:
                step.record(StopWithdrawn(visit.id))
            # After a loss the key stays, so that a service which did get the call can tell.
            step.record(Retried(visit.id, new_round=not lost))
            step.record(StateChanged(visit.id, "ready"))
        revive(step)

    return change


def _lost_its_result(visit: Visit) -> bool:
    did_work = bool(visit.attempts) or visit.child_status == "succeeded"
    return did_work and visit.stage == "work" and visit.error is not None and visit.error.code == "bad_output"


def _resume(step: Step, act: Act) -> Planned:
    run = step.run
    failed = [visit for visit in run.open.values() if visit.state == "failed" and not visit.stop]
    if run.spec.failure:
        raise Conflict(say("cannot resume: the run could not be set up. Correct its job, and rerun it"))
    wanted = [visit for visit in failed if not is_called_off(run, visit)]
    if failed and not wanted and act.user:
        raise Conflict(cannot_retry(failed[0]))
    # Its work is done and only its result was lost, so repeating it takes a decision about that very node.
    # A parent, which has no user, is never refused: it hears of the failure again instead.
    # The same goes for a run whose work a rerun has reserved.
    repeatable = [visit for visit in wanted if not _lost_its_result(visit) and not run.binding_reservations]
    if failed and not repeatable and act.user:
        raise Conflict(
            say(
                "cannot resume: {id} did its work, but its result could not be kept. Complete it by hand, or "
                "retry that node to do the work again",
                id=wanted[0].node.id,
            )
        )
    if not failed and run.status != "failed":
        raise Conflict(say("cannot resume: the run is {status} and no node has failed", status=say(run.status)))
    return _retry_visits(step, act, repeatable)


def _retry(step: Step, act: Act) -> Planned:
    if not _visits(step.run, act, "failed", "unknown"):
        refuse_if_cancelled(step, act.node)
    visits = _targets(step.run, act, "retry", "failed")
    if visits[0].state == "unknown":  # each needs a decision of its own
        del visits[1:]
    wanted = [each for each in visits if (may_go_on(each.stop) if each.stop else not is_called_off(step.run, each))]
    if not wanted:
        raise Conflict(cannot_retry(visits[0]))
    return _retry_visits(step, act, wanted)


def _complete(step: Step, act: Act) -> Planned:
    """A call's work is then done, so its failed child must not be resumed. After `skip` it still may be."""
    visit = _targets(step.run, act, "complete")[0]
    leave = plan_leaving(step, act, visit, "succeeded")

    def change() -> None:
        if visit.child and visit.child_status == "failed":
            reason = f"its call in run {step.run.id} was completed by hand"
            step.outbox.append(Act(visit.child, step.run.spec.tenant, f"stop:{visit.id}", "terminate", reason=reason))
        leave()

    return change


def _approval(step: Step, act: Act) -> Visit:
    """The one place where an approval is decided."""
    if step.run.plan.nodes[act.node or ""].tag != "userTask":
        raise Conflict(say("cannot {action} {node}: it is not a user task", action=say(act.action), node=act.node))
    return _targets(step.run, act, act.action)[0]


def _approve(step: Step, act: Act) -> Planned:
    return plan_leaving(step, act, _approval(step, act), "succeeded")


def _reject(step: Step, act: Act) -> Planned:
    """It throws the error `rejected`. With no boundary to catch that, the node has failed."""
    visit = _approval(step, act)
    correct = plan_correction(step, [visit], act.variables, revives=False)
    cause = f"rejected by {act.user}" + (f": {act.reason}" if act.reason else "")

    def change() -> None:
        correct()
        throw(step, visit, failure(visit.node, "rejected", cause))

    return change


def _update_conditions(step: Step, act: Act) -> Planned:
    run, update = step.run, act.conditions
    assert update
    if run.started_at is not None:
        raise Conflict(say("cannot update its conditions: the run has started"))

    def change() -> None:
        step.record(update)
        if run.status == "pending" and run.gate != "start_time":
            admit_afresh(step)

    return change


def _skip(step: Step, act: Act) -> Planned:
    visit = _targets(step.run, act, "skip", "failed", "unknown", "held", "waiting", "backoff")[0]
    return plan_leaving(step, act, visit, "skipped")


def _signal(step: Step, act: Act) -> Planned:
    node = step.run.plan.nodes[act.node or ""]
    if node.message and node.kind not in (Kind.WAIT, Kind.SEND):
        if planned := messages.plan_signal(step, node, act.visit, act.variables):
            return planned
        raise _refusal(step.run, act)
    if _visits(step.run, act, "waiting") and node.kind is not Kind.TIMER:
        return _complete(step, act)
    if node.kind is not Kind.WAIT:
        raise _refusal(step.run, act)
    return lambda: step.record(SignalHeld(node.id, act.variables))


def _fire(step: Step, act: Act) -> Planned:
    run, node = step.run, act.node or ""
    for gateway in _visits(run, act, "waiting")[:1]:
        if gateway.node.kind is Kind.EVENT_GATEWAY and gateway.timers:  # it stands for its earliest timer
            node = min(gateway.timers, key=gateway.timers.__getitem__)
    armed = [
        visit for visit in (run.root, *run.open.values()) if visit.timers and node in visit.timers and not visit.stop
    ]
    event = run.plan.nodes[node]
    if event.timer and event.interrupting:
        hosts = (visit for visit in run.open.values() if event in visit.node.listeners)
        armed += (visit for visit in hosts if has_own_timers_put_off(visit) and not _lost_its_result(visit))
    host = next((visit for visit in armed if act.visit in (None, visit.id)), None)
    if host is None:
        raise _cannot_fire(run, act, event)
    is_stalled = event.interrupting and bool(host.failed_inside or host.timed_out or host.state == "failed")
    # A failed run listens to nothing, and may have to queue before it does again. A failed node has no timer.
    is_deaf = run.status == "failed" or (run.status == "pending" and is_stalled)
    gives_up = host.state == "failed" or (is_deaf and event.interrupting and can_occur(host, event))
    if run.status != "running" and not gives_up:
        raise _cannot_fire(run, act, event)
    if gives_up:
        refuse_past_callers_cut_off(step)
    correct = plan_correction(step, [host], act.variables)

    def change() -> None:
        correct()
        if is_stalled:
            give_time(step, [at.scope for at in host.outwards() if at.scope])
        if gives_up:
            occur(step, host, event)
            revive(step)
        else:
            timers.fire(step, host, node)

    return change


def _cannot_fire(run: Run, act: Act, event: Node) -> Conflict:
    """A boundary has no token of its own until its path is taken, so the cause lies with its activity."""
    hosts = [visit for visit in run.visits[1:] if event in visit.node.listeners and visit.index is None]
    host = next((visit for visit in reversed(hosts) if act.visit in (None, visit.id)), None)
    if host is None or not event.timer or (host.stop and host.id not in run.open):
        return _refusal(run, act)
    node = host.node.id
    if host.stop and host.stop.then == event.id and host.state == "unknown":
        cause = say("it has fired. Skip {node} to take its path, or complete {node} if the work happened", node=node)
    elif host.stop:
        cause = say("{node} is being stopped already", node=node)
    elif host.state == "failed" and host.id in run.open:
        cause = say("{node} has failed, and the path can no longer be taken. Skip or complete {node}", node=node)
    elif host.state == "held":
        cause = say("{node} is held. Release it first", node=node)
    elif host.id in run.open and run.status != "running":
        cause = say("the run is {status}", status=say(run.status))
    else:
        cause = say("{node} is {state}", node=node, state=say(STATES[host.state].shown_as))
    return Conflict(say("cannot fire {id}: {cause}", id=event.id, cause=cause))


def _hold(step: Step, act: Act) -> Planned:
    run, node = step.run, act.node or ""
    if node in run.holds:
        if act.for_date:
            return lambda: None
        raise Conflict(say("cannot hold {node}: it is held", node=node))
    visited = any(visit.node.id == node for visit in run.visits[1:])
    is_past = visited and node not in {each.id for each in nodes_ahead(run, lambda visit: visit.node.id == node)}
    if is_past and not _visits(run, act, *HOLDABLE, "open"):
        raise _refusal(run, act)
    correct = plan_correction(step, _visits(run, act, *HOLDABLE), act.variables, revives=False)

    def change() -> None:
        correct()
        step.record(HoldChanged(node, True, act.for_date))
        for visit in run.open.values():
            if visit.state in ("claiming", "queued", "backoff") and not visit.stop and run.is_held(visit.node):
                step.record(StateChanged(visit.id, "held"))

    return change


def _release(step: Step, act: Act) -> Planned:
    run, node = step.run, act.node or ""
    # A node that has no hold of its own is held by the strays.
    strays = run.stray_holds() if _visits(run, act, "held") and not act.for_date else []
    released = [node] if node in run.holds else strays
    if not released:
        raise Conflict(say("cannot release {node}: it is not held", node=node))
    correct = plan_correction(step, _visits(run, replace(act, visit=None), "held"), act.variables)

    def change() -> None:
        correct()
        for each in released:
            step.record(HoldChanged(each, False))
        for visit in run.open.values():
            if visit.state == "held" and not run.is_held(visit.node):
                step.record(StateChanged(visit.id, "ready"))

    return change


_PLANNERS: dict[str, Callable[[Step, Act], Planned]] = {
    "terminate": _terminate,
    "time_out": _time_out,
    "move_cut_off": _move_cut_off,
    "resume": _resume,
    "set_variables": _set_variables,
    "retry": _retry,
    "complete": _complete,
    "approve": _approve,
    "reject": _reject,
    "update_conditions": _update_conditions,
    "waive": plan_waiver,
    "withdraw": plan_withdrawal,
    "skip": _skip,
    "signal": _signal,
    "fire": _fire,
    "hold": _hold,
    "release": _release,
}
