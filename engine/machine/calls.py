"""Call activities: a child run for each visit, and what its changes of status mean for the caller."""

from engine.machine.names import names_at, variables_at
from engine.machine.state import Visit
from engine.machine.status import revive
from engine.machine.step import Step
from engine.machine.tokens import failure, finish, stopped, throw
from schemas.errors import BadInput
from schemas.events import Called, ChildHeard, StateChanged
from schemas.limits import MAX_CALL_DEPTH, MAX_VARIABLES_BYTES, MIB
from schemas.messages.runs import Act, ChildChanged, StartRun
from schemas.runs import FINAL, Caller
from schemas.values import as_text, encode_json, normalise


def call(step: Step, visit: Visit) -> None:
    run, spec = step.run, step.run.spec
    if visit.child and visit.child_status == "failed":
        request = f"resume:{visit.child_turn}"
        step.outbox.append(Act(visit.child, spec.tenant, request, "resume", reason=f"run {run.id} was resumed"))
    elif not visit.child or visit.child_status in FINAL:
        try:
            _start_child(step, visit)
        except BadInput as error:
            throw(step, visit, failure(visit.node, "bad_call", str(error)))
            return
    step.record(StateChanged(visit.id, "calling"))


def _start_child(step: Step, visit: Visit) -> None:
    run, spec, call = step.run, step.run.spec, visit.node.call
    assert call
    names = names_at(run, visit)
    job = as_text(normalise(call.job(names)))
    version = step.world.current_version(spec.tenant, job)
    depth = spec.caller.depth + 1 if spec.caller else 1
    if depth > MAX_CALL_DEPTH:
        raise BadInput(f"jobs call each other more than {MAX_CALL_DEPTH} deep")
    variables = variables_at(run, visit) if call.pass_all else {}
    variables.update((name, normalise(evaluate(names))) for name, evaluate in call.inputs)
    if len(encode_json(variables)) > MAX_VARIABLES_BYTES:
        raise BadInput(f"the variables for the called job pass the limit of {MAX_VARIABLES_BYTES // MIB} MiB")
    catches = set(spec.caller.catches if spec.caller else ())
    host: Visit | None = visit
    while host is not None:
        catches.update(boundary.error_code for boundary in host.node.catchers)
        host = host.scope
    cause = f"call:{run.id}:{len(run.children)}"
    child = step.world.new_child_id(cause)
    step.record(Called(visit.id, child))
    caller = Caller(run.id, visit.id, run.facts()["root"], depth, sorted(catches, key=str))
    step.outbox.append(
        StartRun(
            spec.tenant,
            job,
            cause,
            variables,
            spec.business_date,
            version=version,
            caller=caller,
            child_id=child,
            host=run.host,
            sealed=spec.sealed,
            brief=True,
            folder=run.facts()["folder"],
        )
    )


def on_child_changed(step: Step, news: ChildChanged) -> None:
    visit = step.run.open.get(news.visit)
    if visit is None or visit.child != news.child or news.turn <= visit.child_turn:
        return
    # To its caller, a child that cannot be resumed is over: a retry starts a new one.
    step.record(
        ChildHeard(visit.id, news.turn, "terminated" if news.status == "failed" and not news.resumable else news.status)
    )
    if visit.stop:
        if visit.child_status in FINAL:
            stopped(step, visit)
        return
    if visit.state != "calling":
        if news.status in ("failed", "terminated"):
            return
        step.record(StateChanged(visit.id, "calling"))  # the child was resumed
        revive(step)
    assert visit.node.call
    if news.status == "succeeded":
        returned = {name: news.variables[name] for name in news.changed} if visit.node.call.return_all else None
        finish(step, visit, news.variables, returned)
    elif news.status == "failed":
        assert news.error
        error = failure(visit.node, news.error.code, f"run {news.child} failed at {news.error.message}")
        throw(step, visit, error, relayed=not news.resumable)
    elif news.status == "skipped" and news.error:
        throw(step, visit, failure(visit.node, news.error.code, news.error.message))
    elif news.status in FINAL:
        throw(step, visit, failure(visit.node, "child_terminated", f"run {news.child} was {news.status}"))
