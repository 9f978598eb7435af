"""Tasks: claims, results, retries, and what happens when an outcome is lost."""

import contextlib
import hashlib
import hmac
import re

from batonflow.engine.derived_secrets import derived_values, without_secrets
from batonflow.engine.inputs import expressions_naming
from batonflow.engine.machine import resources, stops
from batonflow.engine.machine.files import access_for
from batonflow.engine.machine.names import names_at, variables_at
from batonflow.engine.machine.state import Attempt, Run, Visit
from batonflow.engine.machine.step import OfferTask, Step
from batonflow.engine.machine.tokens import finish, outruns_stop
from batonflow.engine.machine.variables import set_locals
from batonflow.engine.masking import DataMask, Mask, is_token
from batonflow.engine.plan import Scope, TaskSpec
from batonflow.schemas.errors import BadInput, NotFound, Unavailable
from batonflow.schemas.events import Claimed, HostPinned, LateResult, ResourcesGranted, StateChanged, TimerSet
from batonflow.schemas.files import FILES_LOST
from batonflow.schemas.limits import ATTEMPTS_AFTER_LOSS
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.resources import AnswerResourceClaim
from batonflow.schemas.messages.runs import Callback, FindWaitingCall, WaitingCall
from batonflow.schemas.messages.tasks import Claim, TaskMessage, TaskResult, host_of
from batonflow.schemas.nodes.base import NodeInputs
from batonflow.schemas.sentences import say
from batonflow.schemas.tasks import ROLLED_BACK, TaskAssignment

CALLBACK_TOKEN = re.compile(r"([0-9a-f]{24})-([0-9]{1,9})-([0-9]{1,9})-[0-9a-f]{32}")
CALLBACK_TIMEOUT_MS = 3_600_000
LONGEST_BACKOFF_MS = 3_600_000
_CALLED_BACK_WITH_FAILURE = "the called service reported a failure"


def queue(step: Step, visit: Visit) -> None:
    task = visit.node.task
    assert task
    may_claim = task.resources or step.run.spec.tenant in step.world.tenants_with_resources
    if may_claim and not resources.holds_or_claims(step, visit, _connections(step, visit, task)):
        return
    if claim := step.world.take_slot(step.run, visit):
        begin_locally(step, visit, claim)
    elif (slot := step.offered_slot) and step.world.runs_on(slot.executor, step.run, visit):
        step.offered_slot = None
        slot.assignment = _begin_attempt(step, visit, slot.executor, slot.claim)
    else:
        step.record(StateChanged(visit.id, "queued"))
        step.effects.append(OfferTask(visit.id))


def _connections(step: Step, visit: Visit, task: TaskSpec) -> list[str]:
    if task.uses_connections:
        with contextlib.suppress(BadInput):  # its attempt will fail for the same cause
            return (task.fixed_inputs or _build_inputs(step, visit, task)[0]).connection_names()
    return []


def on_resource_answer(step: Step, answer: AnswerResourceClaim) -> bool:
    """Return whether the run holds the claim's resources."""
    claim = step.run.resource_claims.get(answer.visit)
    if claim is None or claim.number != answer.number:
        return False
    if not claim.granted:
        visit = step.run.open[answer.visit]
        if answer.granted:
            step.record(ResourcesGranted(visit.id))
        else:
            resources.release(step, visit)
        queue(step, visit)
    return claim.granted


def begin_locally(step: Step, visit: Visit, claim: str) -> None:
    """Give the task to this server's executor, which has a slot for it, so that the claim rides in the same commit."""
    world = step.world
    assignment = None
    try:
        assignment = _begin_attempt(step, visit, world.executor, claim)
    finally:
        if assignment is None:
            world.give_back_slot(claim)
        else:
            step.effects.append(assignment)


def on_claim(step: Step, message: Claim) -> TaskAssignment | None:
    run = step.run
    visit = run.open.get(message.visit)
    if visit is None or visit.stop or visit.node.task is None or message.node not in (None, visit.node.id):
        return None
    if visit.state == "running" and attempt_number(run, message) == len(visit.attempts):
        try:
            return _assignment(step, visit, message.attempt, message.claim)
        except BadInput as error:  # the variables changed since the first answer, which the executor never used
            _attempt_failed(step, visit, "bad_input", str(error))
            return None
    if visit.state != "queued" or message.attempt != len(visit.attempts) + 1 or run.status != "running":
        return None
    return _begin_attempt(step, visit, message.executor, message.claim)


def _begin_attempt(step: Step, visit: Visit, executor: str, claim: str) -> TaskAssignment | None:
    task = visit.node.task
    assert task
    try:
        assignment = _assignment(step, visit, len(visit.attempts) + 1, claim)
    except BadInput as error:
        stops.throw(step, visit, stops.failure(visit.node, "bad_input", str(error)))
        return None
    # What it needs may have changed while it was queued.
    may_claim = task.resources or step.run.spec.tenant in step.world.tenants_with_resources
    if may_claim and not resources.holds_or_claims(step, visit, assignment.inputs.connection_names()):
        return None
    if task.touches_files and step.run.host is None:
        step.record(HostPinned(host_of(executor)))
    step.record(Claimed(step.now, visit.id, executor, claim, task.idempotent or assignment.inputs.safe_to_repeat()))
    return assignment


def _assignment(step: Step, visit: Visit, attempt: int, claim: str) -> TaskAssignment:
    run, node, task = step.run, visit.node, visit.node.task
    assert task
    inputs, names, secrets = (task.fixed_inputs, {}, None) if task.fixed_inputs else _build_inputs(step, visit, task)
    key = f"{run.id}-{visit.id}-{visit.round}"
    assignment = TaskAssignment(
        run.id, visit.id, attempt, claim, node.id, task.node_type, inputs, key, run.facts(), task.timeout_ms
    )
    assignment.result_reads = task.result_reads
    if task.touches_files:
        assignment.files = access_for(step, visit, attempt)
    if inputs.uses_variables():
        assignment.variables = {  # without large ones that it cannot read, or each pass would be sent its loop's list
            name: value
            for name, value in variables_at(run, visit).items()
            if inputs.may_read(name) or not step.world.is_stored(run, value)
        }
    if inputs.awaits_callback():
        assignment.callback_token = _callback_token(run, key)
    try:
        step.world.equip(assignment, run, inputs)
    except BadInput as error:  # it may quote an input, as when a secret URL is given as a connection's name
        if not secrets:
            raise
        derived = derived_values(expressions_naming(task.build_inputs, frozenset(secrets)), names, secrets)
        raise BadInput(Mask([*secrets.values(), *derived]).text(str(error))) from None
    return assignment


def _build_inputs(step: Step, visit: Visit, task: TaskSpec) -> tuple[NodeInputs, Scope, dict[str, str] | None]:
    """The inputs, the names that they could see, and the secrets among those."""
    run = step.run
    names = names_at(run, visit)
    if secrets := step.world.secrets(run) if run.spec.secrets else None:
        names.update(secrets)
    try:
        return task.build_inputs(names), names, secrets
    except BadInput as error:
        raise BadInput(without_secrets(error, task.build_inputs, names, secrets)) if secrets else error from None


def _callback_token(run: Run, key: str) -> str:
    return f"{key}-{hashlib.blake2b(key.encode(), key=run.spec.salt.encode(), digest_size=16).hexdigest()}"


def _attempt_of(visit: Visit, message: TaskMessage) -> Attempt | None:
    for attempt in visit.attempts:
        if attempt.claim == message.claim and attempt.executor == message.executor:
            return attempt
    return None


def attempt_number(run: Run, message: TaskMessage) -> int | None:
    visit = run.find(message.visit)
    attempt = _attempt_of(visit, message)
    return visit.attempts.index(attempt) + 1 if attempt else None


def should_go_on(run: Run, message: TaskMessage) -> bool:
    """Whether the work under this claim is still wanted."""
    number = attempt_number(run, message)
    if number is None:
        return run.has_forgotten(message.visit)
    visit = run.visits[message.visit]
    attempt = visit.attempts[number - 1]
    if attempt.outcome == "lost":
        return visit.state == "unknown" and visit.stop is None and number == len(visit.attempts)
    return attempt.outcome is not None or visit.stop is None  # a callback may come before the call has returned


def on_result(step: Step, message: TaskResult) -> None:
    run = step.run
    visit = run.find(message.visit)
    attempt = _attempt_of(visit, message)
    if attempt is None:
        return
    if message.undelivered:
        spec, key = run.spec, f"{run.id}:{visit.id}:{visit.attempts.index(attempt)}"
        text = say(
            "For {business_date}: in node {id}, {undelivered}",
            business_date=spec.business_date,
            id=visit.node.id,
            undelivered=message.undelivered,
        )
        step.outbox.append(RaiseAlert(spec.tenant, spec.job, "undelivered", key, text, run.id, visit.node.id))
    if attempt.outcome is not None:
        if attempt.outcome != "lost" or message.outcome == "lost":
            return
        is_over = visit.id not in run.open or visit.state != "unknown" or attempt is not visit.attempts[-1]
        # In an interrupted scope, a person decides whether its boundary is taken.
        if is_over or (message.outcome == "succeeded" and stops.interrupted_scope(visit)):
            _note_late(step, visit, attempt, message.outcome, message.error)
            return
    if message.outcome == "succeeded":
        step.end_attempt(visit)
        if visit.stop is None or outruns_stop(step, visit):
            _succeed(step, visit, message)
    elif visit.stop:
        step.end_attempt(visit, message.outcome, message.error)
        if message.outcome == "failed":
            stops.failed_while_stopping(step, visit, message.code, message.error or "it failed")
        else:
            stops.task_stopped(step, visit)
    elif message.outcome == "accepted":
        assert visit.node.task
        step.end_attempt(visit, "accepted")
        step.record(StateChanged(visit.id, "waiting"))
        step.record(TimerSet(visit.id, visit.node.id, step.now + (visit.node.task.timeout_ms or CALLBACK_TIMEOUT_MS)))
    elif message.outcome == "failed":
        _attempt_failed(step, visit, message.code, message.error or "it failed", message.retry_after_ms)
    elif message.outcome == "cancelled" and message.code == ROLLED_BACK:  # its executor is shutting down
        step.end_attempt(visit, "cancelled", message.error)
        step.record(StateChanged(visit.id, "backoff"))
        step.record(TimerSet(visit.id, visit.node.id, step.now))
    else:
        lose(step, visit, message.error or "its executor stopped")


def _note_late(step: Step, visit: Visit, attempt: Attempt, outcome: str, message: str | None) -> None:
    if attempt.late is None:
        summary = f"{outcome}: {message}" if message else outcome
        step.record(LateResult(visit.id, visit.attempts.index(attempt) + 1, summary))


def _succeed(step: Step, visit: Visit, message: TaskResult) -> None:
    outputs, task = message.outputs, visit.node.task
    if message.locals:
        set_locals(step, visit, message.locals)
    if outputs and step.run.spec.declared and task and task.node_type == "script":  # which writes mostly bare text
        try:
            for name in outputs.keys() & step.run.spec.secrets:
                raise BadInput(say("{name} is a secret, which a script cannot set", name=name))
            outputs = step.world.as_declared(step.run, outputs)
        except BadInput as error:
            stops.fail(
                step, visit, stops.failure(visit.node, "bad_output", f"what the script set cannot be kept: {error}")
            )
            return
    finish(step, visit, message.result, outputs, message.built_on)


def _attempt_failed(step: Step, visit: Visit, code: str, message: str, retry_after_ms: int = 0) -> None:
    task = visit.node.task
    assert task
    step.end_attempt(visit, "failed", message)
    # After a bad output the work is done, and must not repeat. Without its files, no way on is safe either.
    if code in ("bad_output", FILES_LOST):
        stops.fail(step, visit, stops.failure(visit.node, code, message))
        return
    if visit.failures > task.retries:
        stops.throw(step, visit, stops.failure(visit.node, code, message))
        return
    grown_ms = task.retry_delay_ms * task.retry_backoff ** min(visit.failures - 1, 30)
    delay_ms = int(min(grown_ms, max(LONGEST_BACKOFF_MS, task.retry_delay_ms)))
    step.record(StateChanged(visit.id, "backoff"))
    step.record(TimerSet(visit.id, visit.node.id, step.now + max(delay_ms, retry_after_ms)))


def lose(step: Step, visit: Visit, cause: str) -> None:
    """The running attempt's outcome cannot be known."""
    step.end_attempt(visit, "lost", cause)
    if visit.stop:
        stops.task_stopped(step, visit)
    elif visit.attempts[-1].repeatable and visit.losses <= ATTEMPTS_AFTER_LOSS:
        step.record(StateChanged(visit.id, "backoff"))
        step.record(TimerSet(visit.id, visit.node.id, step.now + (visit.losses - 1) * 1000))
    else:
        _become_unknown(step, visit, cause)


def never_started(step: Step, visit: Visit) -> None:
    """The running attempt is known to have done nothing, so the next one costs no retry."""
    step.end_attempt(visit, "cancelled", "its executor stopped before it could start it")
    if visit.stop:
        stops.task_stopped(step, visit)
    else:
        step.record(StateChanged(visit.id, "backoff"))
        step.record(TimerSet(visit.id, visit.node.id, step.now))


def on_own_timer(step: Step, visit: Visit) -> None:
    if visit.state == "backoff" and step.run.is_held(visit.node):
        step.record(StateChanged(visit.id, "held"))
    elif visit.state == "backoff":
        queue(step, visit)
    elif visit.state == "waiting":
        _become_unknown(step, visit, "it timed out waiting for its callback")


def _become_unknown(step: Step, visit: Visit, cause: str) -> None:
    assert visit.node.task
    if visit.node.task.fail_on_unknown:
        stops.throw(step, visit, stops.unknown_outcome(visit, cause))
    else:
        stops.become_unknown(step, visit, cause)


def find_waiting_call(step: Step, wanted: FindWaitingCall) -> WaitingCall | None:
    run = step.run
    for visit in run.open.values():
        if wanted.token:
            found = hmac.compare_digest(wanted.token, _callback_token(run, f"{run.id}-{visit.id}-{visit.round}"))
        else:
            found = (wanted.tenant, wanted.node) == (run.spec.tenant, visit.node.id) and visit.state == "waiting"
        if found and visit.attempts:
            return WaitingCall(visit.id, len(visit.attempts), visit.node.id)
    return None


def on_callback(step: Step, callback: Callback) -> None:
    run = step.run
    parts = CALLBACK_TOKEN.fullmatch(callback.token)
    if not parts or not hmac.compare_digest(callback.token, _callback_token(run, callback.token.rpartition("-")[0])):
        raise NotFound(say("no call has this callback token"))
    number, round = int(parts[2]), int(parts[3])
    if run.has_forgotten(number):  # its call succeeded long ago
        return
    visit = run.find(number)
    attempt = next((attempt for attempt in reversed(visit.attempts) if attempt.round == round), None)
    if attempt is None:  # the token is ours, so a later owner of the run gave it out
        raise Unavailable(say("the run has moved to another server. Try again"))
    if attempt.outcome == "succeeded":
        return
    if run.spec.secrets:  # a service may echo one that it was sent
        secrets = list(step.world.secrets(run).values())
        callback.message = Mask(secrets).text(callback.message)
        callback.variables = DataMask(filter(is_token, secrets)).value(callback.variables)
    is_over = visit.id not in run.open or visit.round != round or visit.state == "failed"
    if is_over or (visit.stop and callback.success and stops.interrupted_scope(visit)):
        if attempt.error != (callback.message or _CALLED_BACK_WITH_FAILURE):
            _note_late(step, visit, attempt, "succeeded" if callback.success else "failed", callback.message)
        return
    if callback.success:
        # The service's work is done, so a secret's name among the variables is no cause to refuse them.
        given = {name: value for name, value in callback.variables.items() if name not in run.spec.secrets}
        variables = step.accept_variables(given)
        step.end_attempt(visit)
        if visit.stop is None or outruns_stop(step, visit):
            finish(step, visit, variables, variables)
    elif visit.stop:
        step.end_attempt(visit, "failed", callback.message or _CALLED_BACK_WITH_FAILURE)
        stops.failed_while_stopping(step, visit, "callback_failed", callback.message or _CALLED_BACK_WITH_FAILURE)
    else:
        _attempt_failed(step, visit, "callback_failed", callback.message or _CALLED_BACK_WITH_FAILURE)
