"""Moves a run's tokens until each one waits."""

from collections.abc import Callable

from batonflow.engine.machine import calls, catching, gateways, kept, listening, loops, messages, places, tasks, timers
from batonflow.engine.machine.approvals import ask_approvers, check_arrival
from batonflow.engine.machine.backlog import wait_for_backlog
from batonflow.engine.machine.names import names_at
from batonflow.engine.machine.rerun_links import announce_rerun
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.status import admit, change_status
from batonflow.engine.machine.step import Step, World
from batonflow.engine.machine.stops import (
    ask_for_values,
    awaits_its_scope,
    close,
    cut,
    end_run,
    fail,
    failure,
    interrupt_scope,
    stopped,
    throw,
)
from batonflow.engine.machine.tokens import finish, move_on
from batonflow.engine.machine.unset import clear_unfinished
from batonflow.engine.plan import Kind, Plan
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import Created, Entered, LocalsSet, SignalUsed, StateChanged
from batonflow.schemas.limits import COMMIT_BYTES, MAX_VISITS
from batonflow.schemas.runs import FINAL, MARKED_DONE, Failure, RunSpec
from batonflow.schemas.values import encode_json, normalise

STEPS_AT_A_TIME = 2000  # then the run yields, so that a flow that spins cannot starve the others
_STILL = ("joining", "open", "failed", "parked")


def create(run_id: str, plan: Plan, spec: RunSpec, world: World, now_ms: int) -> Step:
    step = Step(Run(run_id, plan, spec, now_ms), world, now_ms)
    variables = spec.variables
    step.run.variable_bytes = world.measure(step.run, variables)[0] if spec.caller else len(encode_json(variables))
    step.fit_variables({})
    step.events.append(Created(now_ms, spec))
    if spec.rerun_of:
        announce_rerun(step, spec.rerun_of)
    if spec.failure:
        change_status(step, "skipped" if spec.failure.code == MARKED_DONE else "failed", spec.failure)
    else:
        admit(step)
    return step


def advance(step: Step) -> None:
    """Take the steps that can be taken now. Any that are left over are in `run.ready`, or are timers now due."""
    run, review, ready = step.run, step.review, step.run.ready
    if run.status != "running":
        _advance_at_rest(step)
    steps = 0
    while run.status == "running":
        if review:
            _review(step, review.pop())
        elif run.timer_heap and (timer := run.next_timer()) and timer[0] <= step.now:
            if steps and _must_yield(step, steps):
                return
            steps += 1
            (timers.fall_due if timer[1].failed_inside else timers.fire)(step, timer[1], timer[2])
        elif ready:
            if steps and _must_yield(step, steps):
                return
            steps += 1
            visit = ready.popleft()
            if visit.state == "ready":
                _begin(step, visit)
            if visit.state == "running" and not (ready or review or run.timer_heap):
                return
        else:
            for visit in run.open.values():
                is_still = visit.state in _STILL or (run.incident_count and awaits_its_scope(visit))
                if not is_still or (visit.stop and visit.child):
                    return
            _fail_run(step)
    review.clear()


def _must_yield(step: Step, steps: int) -> bool:
    return steps >= STEPS_AT_A_TIME or step.value_bytes >= COMMIT_BYTES or step.world.turn_is_over()


def _advance_at_rest(step: Step) -> None:
    run = step.run
    if run.ending:
        while step.review:
            _review(step, step.review.pop())
    elif run.status == "pending" and run.started_at is not None:
        while (timer := run.next_cut_off()) and timer[0] <= step.now:
            timers.fall_due(step, timer[1], timer[2])
    elif (due := run.due_at()) is not None and due <= step.now:
        admit(step)


def _fail_run(step: Step) -> None:
    """Nothing can move. With no failed node to explain it, a join waits for a token that will never come."""
    visits = step.run.open.values()
    if not step.run.incident_count:
        join = next(visit for visit in visits if visit.state == "joining")
        assert join.scope
        arrived = len(join.scope.joins[join.node])
        cause = f"{arrived} of its {join.node.incoming} tokens arrived, and no other can come"
        fail(step, join, failure(join.node, "stuck_join", f"{cause}. Complete the node to go on without them"))
    change_status(step, "failed", next(visit.error for visit in visits if visit.state == "failed"))


def _review(step: Step, scope: Visit) -> None:
    run = step.run
    if run.incident_count:
        places.free_places(step, scope)
    if scope.state != "open" or run.status in FINAL:
        return
    if scope.cut and scope.scope and scope.scope.cut and not scope.inside:
        stopped(step, scope)
    elif scope.loop and (not scope.stop or (scope.cut and scope.loop.queue)):
        loops.advance_loop(step, scope)
    elif scope.inside:
        if scope.joins and not scope.stop:
            gateways.review_joins(step, scope)
        if scope.interrupted_by and len(scope.inside) == 1:
            handler = scope.inside.get(scope.interrupted_by)
            if handler and handler.state == "waiting":
                _open_subprocess(step, handler)
    elif scope.stop:
        stopped(step, scope)
    elif scope.cut and (doubtful := clear_unfinished(step, scope)):
        ask_for_values(step, scope, doubtful, "outputs")
    elif scope is not run.root:
        finish(step, scope)
    elif run.ending is None:
        change_status(step, "succeeded")
    elif run.status != run.ending.status:
        change_status(step, run.ending.status, run.ending.error)


def _begin(step: Step, visit: Visit) -> None:
    run, node = step.run, visit.node
    if visit.id > MAX_VISITS:
        cause = f"the run has taken more than {MAX_VISITS:,} steps. Look for a loop that never ends"
        end_run(step, "failed", failure(node, "too_many_steps", cause))
    elif run.holds and run.is_held(node):
        step.record(StateChanged(visit.id, "held"))
    elif run.has_freed_places and not places.may_begin(step, visit):
        pass
    elif visit.stage == "outputs":
        finish(step, visit, visit.result)
    elif visit.stage == "flows":
        move_on(step, visit, result=visit.result)
    else:
        try:
            if run.spec.kept and kept.pass_if_kept(step, visit):
                return
            if node.listeners and visit.index is None and not visit.has_listened:
                listening.listen(step, visit, node.listeners)
                if timers.is_too_late(step, visit):
                    return
            if run.backlogs and wait_for_backlog(step, visit):
                return
            if node.loop and visit.index is None:
                loops.open_loop(step, visit)
                return
            if node.locals:
                names = names_at(run, visit)
                for name, evaluate in node.locals:
                    if visit.mark(name) != "corrected":
                        names[name] = normalise(evaluate(names))
                step.record(LocalsSet(visit.id, dict(names)))
            _BEGIN[node.kind](step, visit)
        except BadInput as error:
            fail(step, visit, failure(node, "bad_expression", str(error)))


def _terminate(step: Step, visit: Visit) -> None:
    assert visit.scope
    close(step, visit, "succeeded")
    cut(step, visit.scope)


def _throw(step: Step, visit: Visit) -> None:
    code = visit.node.error_code or "error"
    throw(step, visit, Failure(code, f"{visit.node!r}: it threw the error {code}", visit.node.id))


def _wait_for_timer(step: Step, visit: Visit) -> None:
    if timers.arm(step, visit, visit.node):
        step.record(StateChanged(visit.id, "waiting"))
    else:
        finish(step, visit)


def _wait(step: Step, visit: Visit) -> None:
    if signals := step.run.signals.get(visit.node.id):
        variables = signals[0]
        step.record(SignalUsed(visit.node.id))
        try:
            check_arrival(step.run, visit, variables, is_signal=True)
        except BadInput as error:
            fail(step, visit, failure(visit.node, "bad_output", str(error)))
        else:
            finish(step, visit, variables, variables)
    else:
        if visit.node.message:
            messages.subscribe(step, visit, visit.node)
        step.record(StateChanged(visit.id, "waiting"))
        if visit.node.approvers:
            ask_approvers(step, visit)


def _open_subprocess(step: Step, visit: Visit) -> None:
    assert visit.node.start and visit.scope
    if visit.node.start.handler and visit.node.interrupting:
        if not visit.scope.interrupted_by:  # a rerun has entered it without its event
            interrupt_scope(step, visit)
        if len(visit.scope.inside) > 1:
            step.record(StateChanged(visit.id, "waiting"))
            return
    step.record(StateChanged(visit.id, "open"))
    step.record(Entered(step.now, visit.node.start.id, visit.id))


_BEGIN: dict[Kind, Callable[[Step, Visit], None]] = {
    Kind.PASS: finish,
    Kind.TERMINATE: _terminate,
    Kind.THROW: _throw,
    Kind.TIMER: _wait_for_timer,
    Kind.BOUNDARY: catching.leave_event,
    Kind.EXCLUSIVE: move_on,
    Kind.PARALLEL: gateways.arrive,
    Kind.INCLUSIVE: gateways.arrive,
    Kind.WAIT: _wait,
    Kind.TASK: tasks.queue,
    Kind.SUBPROCESS: _open_subprocess,
    Kind.CALL: calls.call,
    Kind.SEND: messages.send,
    Kind.EVENT_GATEWAY: listening.wait_at_gateway,
    Kind.CAUGHT: catching.leave_event,
    Kind.LISTENING_START: listening.start_scope,
}
