"""Call activities: a child run for each visit, and what its changes of status mean for the caller."""

import contextlib
from typing import Any

from batonflow.engine.approvals import starters_of
from batonflow.engine.machine import timers
from batonflow.engine.machine.corrections import reads, with_derived_locals
from batonflow.engine.machine.cut_offs import cut_off_for
from batonflow.engine.machine.files import place_of_call
from batonflow.engine.machine.message_places import place_of
from batonflow.engine.machine.names import describe_item, look_up, names_at, variables_at
from batonflow.engine.machine.places import take_places
from batonflow.engine.machine.siblings import value_over_default
from batonflow.engine.machine.state import ABSENT, Visit
from batonflow.engine.machine.status import revive
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.stops import (
    become_unknown,
    catchers_at,
    fail,
    failure,
    paused,
    stopped,
    stopped_in_doubt,
    throw,
)
from batonflow.engine.machine.time_limits import time_out_child
from batonflow.engine.machine.timeouts import restart_around
from batonflow.engine.machine.tokens import finish, outruns_stop
from batonflow.engine.machine.variables import (
    adding,
    difference,
    evaluate_outputs,
    is_number,
    refuse_lost_updates,
    write,
)
from batonflow.engine.plan import Evaluate, Scope
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import Called, ChildHeard, StateChanged, StopWithdrawn
from batonflow.schemas.limits import MAX_CALL_DEPTH, MAX_VARIABLES_BYTES, MIB
from batonflow.schemas.messages.runs import ANY_VISIT, Act, ChildChanged, StartRun
from batonflow.schemas.runs import FINAL, LIVE, Caller, Change
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables, as_text, normalise


def call(step: Step, visit: Visit) -> None:
    run, spec = step.run, step.run.spec
    if visit.child and visit.child_status == "failed":
        request = f"resume:{visit.child_turn}"
        reason = f"run {run.id} was resumed"
        given, cut_off = _corrections(step, visit), cut_off_for(step, visit)
        step.outbox.append(
            Act(visit.child, spec.tenant, request, "resume", None, given, reason=reason, cut_off=cut_off)
        )
    elif not visit.child or visit.child_status in FINAL:
        try:
            _start_child(step, visit)
        except BadInput as error:
            throw(step, visit, failure(visit.node, "bad_call", str(error)))
            return
    step.record(StateChanged(visit.id, "calling"))


def _corrections(step: Step, visit: Visit) -> Variables:
    """What the child would have been given, of the values that were corrected after it started."""
    run, call = step.run, visit.node.call
    assert call
    if not visit.corrected:
        return {}
    names, corrected = names_at(run, visit), with_derived_locals(run, visit, visit.corrected)
    if corrected & reads(run, visit, call.job) and as_text(normalise(call.job(names))) != visit.child_job:
        raise BadInput(
            say("it now calls another job than its child's. Terminate run {child}, and retry", child=visit.child)
        )
    inputs = dict(call.inputs)
    passed = {name: look_up(run, visit, name) for name in sorted(corrected - inputs.keys())} if call.pass_all else {}
    passed |= {name: normalise(each(names)) for name, each in inputs.items() if corrected & reads(run, visit, each)}
    return {name: value for name, value in passed.items() if value is not ABSENT}


def _start_child(step: Step, visit: Visit) -> None:
    run, spec, call = step.run, step.run.spec, visit.node.call
    assert call
    names = names_at(run, visit)
    job = as_text(normalise(call.job(names)))
    version = step.world.current_version(spec.tenant, job)
    depth = spec.caller.depth + 1 if spec.caller else 1
    if depth > MAX_CALL_DEPTH:
        raise BadInput(say("jobs call each other more than {most} deep", most=MAX_CALL_DEPTH))
    variables = variables_at(run, visit) if call.pass_all else {}
    unshared = [name for name, _ in call.inputs]
    for name in step.world.defaults_of(spec.tenant, job) if call.pass_all else ():
        variables[name] = value_over_default(run, visit, job, name)
        if variables[name] is ABSENT:
            del variables[name]
            unshared.append(name)
    for name, evaluate in call.inputs:
        value = evaluate(names)
        variables[name] = value if step.world.is_stored(run, value) else normalise(value)
    size, stored_size = step.world.measure(run, variables)
    step.value_bytes += size - stored_size
    if size > MAX_VARIABLES_BYTES:
        raise BadInput(
            say("the variables for the called job pass the limit of {most} MiB", most=MAX_VARIABLES_BYTES // MIB)
        )
    catches = set(spec.caller.catches if spec.caller else ())
    catches.update(catcher.error_code for host in visit.outwards() for catcher in catchers_at(host))
    cause = f"call:{run.id}:{len(run.children)}"
    child = step.world.new_child_id(cause)
    step.record(Called(visit.id, child, job))
    item = ", ".join(filter(None, [spec.caller.item if spec.caller else None, describe_item(visit)])) or None
    root, place = run.facts()["root"], place_of_call(run, visit)
    had = spec.caller.kept_messages if spec.caller else tuple(run.kept_messages)
    codes, cut_off = sorted(catches, key=str), cut_off_for(step, visit)
    caller = Caller(
        run.id, visit.id, root, depth, codes, unshared, place, item, spec.priority, had, cut_off, spec.in_rerun
    )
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
            also_started_by=starters_of(spec),
            call_path=f"<{place_of(run, visit, visit.node)}",
            prompts=run.prompts(),
        )
    )


def on_child_changed(step: Step, news: ChildChanged) -> None:
    visit = step.run.open.get(news.visit)
    if news.visit == ANY_VISIT:
        visit = next((each for each in step.run.open.values() if each.child == news.child), None)
    if visit is None or visit.child != news.child or news.turn <= visit.child_turn:
        return
    # To its caller, a child that cannot be resumed is over: a retry starts a new one.
    status = "terminated" if news.status == "failed" and not news.resumable else news.status
    built_on = news.built_on if news.built_on and _shares_variables(visit) else None
    step.record(
        ChildHeard(visit.id, news.turn, status, news.messages, built_on, _overwritten_for_caller(step, visit, news))
    )
    if visit.stop and visit.stop.pauses:
        if status in LIVE:  # a resume may have overtaken the timeout
            time_out_child(step, visit)
            return
        if status == "failed":
            paused(step, visit)
            return
        step.record(StopWithdrawn(visit.id))
    if visit.stop and not (news.status == "succeeded" and outruns_stop(step, visit)):
        if visit.child_status in FINAL and news.status != "succeeded":
            _child_stopped(step, visit, news)
        return
    if visit.state != "calling":
        if news.status in ("failed", "terminated") and news.unresolved != "unknown":
            return
        restart_around(step, [visit])
        if visit.state == "failed":
            _restart_own_timers(step, visit)
        step.record(StateChanged(visit.id, "calling"))  # the child was resumed
        take_places(step, visit, may_wait=False)
        revive(step)
    if news.status == "succeeded":
        _take_results(step, visit, news)
    elif news.unresolved == "unknown":
        become_unknown(step, visit, f"run {news.child} was terminated with work under way")
    elif news.status == "failed":
        assert news.error
        error = failure(visit.node, news.error.code, f"run {news.child} failed at {news.error.message}")
        throw(step, visit, error, relayed=not news.resumable)
    elif news.status == "skipped" and news.error:
        throw(step, visit, failure(visit.node, news.error.code, news.error.message))
    elif news.status in FINAL:
        throw(step, visit, failure(visit.node, "child_terminated", f"run {news.child} was {news.status}"))


def _shares_variables(visit: Visit) -> bool:
    return visit.node.call is not None and visit.node.call.pass_all and visit.node.call.return_all


def _overwritten_for_caller(step: Step, visit: Visit, news: ChildChanged) -> list[str] | None:
    if not (news.overwritten and step.run.spec.caller and _shares_variables(visit)):
        return None
    return [name for name in news.overwritten if step.run.changed.get(name) != "set"]


def _restart_own_timers(step: Step, visit: Visit) -> None:
    for event in visit.node.listeners if visit.index is None else ():
        if event.timer:
            with contextlib.suppress(BadInput):  # the variables no longer give a time
                timers.arm(step, visit, event)


def _child_stopped(step: Step, visit: Visit, news: ChildChanged) -> None:
    assert visit.scope
    cause = f"run {news.child} was stopped early, and a node in it had failed"
    has_failed = news.unresolved == "failed" or (news.status == "failed" and not news.caught)
    if news.unresolved == "unknown":
        stopped_in_doubt(step, visit)
    elif not has_failed or visit.state == "failed":  # only a person's decision stops a failed call
        stopped(step, visit)
    elif step.run.ending:
        if step.run.spec.caller and not news.caught:  # so that its own caller hears of the failure
            fail(step, visit, failure(visit.node, "child_terminated", cause))
        stopped(step, visit)
    elif visit.scope.cut and not (visit.scope.stop or visit.scope.interrupted_by):
        step.record(StopWithdrawn(visit.id))
        fail(step, visit, failure(visit.node, "child_terminated", cause))
    elif news.caught and not _is_stopped_by_timer(step, visit):
        stopped(step, visit)
    else:
        become_unknown(step, visit, cause)


def _is_stopped_by_timer(step: Step, visit: Visit) -> bool:
    run, host = step.run, [at for at in visit.outwards() if at.stop][-1]
    assert host.stop and host.scope
    if host.scope.interrupted_by:
        event = run.visits[host.scope.interrupted_by].node.start
    else:
        event = run.plan.nodes.get(host.stop.then or "")
    return bool(event and event.timer)


def _take_results(step: Step, visit: Visit, news: ChildChanged) -> None:
    call = visit.node.call
    assert call
    if call.return_all:
        running, overwritten = (news.running, news.overwritten) if call.pass_all else ({}, [])
        updates = {name: _update(name, *running[name], news.variables[name]) for name in running}
        try:
            plain = step.fit_variables({name: news.variables[name] for name in news.changed if name not in running})
            if overwritten or visit.node.work_builds_on:
                refuse_lost_updates(step.run, visit, plain, visit.node.work_builds_on.union(overwritten))
            outputs = [(name, evaluate) for name, (_, evaluate) in updates.items()]
            events = evaluate_outputs(step, visit, None, outputs, {name: how for name, (how, _) in updates.items()})
        except BadInput as error:
            _drop_results(step, visit, news, error)
            return
        write(step, visit, plain, visit)
        for event in events:
            step.record(event)
    elif (news.running or news.overwritten) and call.pass_all:
        node = visit.node
        copied = [name for name, _ in node.outputs if "result" in node.output_reads.get(name, ["result"])]
        built = {*news.running, *news.overwritten}.difference(node.running_values)
        try:
            refuse_lost_updates(step.run, visit, news.variables, built.intersection(copied))
        except BadInput as error:
            _drop_results(step, visit, news, error)
            return
    finish(step, visit, news.variables)


def _drop_results(step: Step, visit: Visit, news: ChildChanged, error: BadInput) -> None:
    if (news.running or news.overwritten) and _shares_variables(visit):
        built_on = {
            name: was if how == "added" and is_number(was) else None for name, (how, was) in news.running.items()
        }
        step.record(ChildHeard(visit.id, news.turn, news.status, built_on=built_on | dict.fromkeys(news.overwritten)))
    fail(step, visit, failure(visit.node, "bad_output", str(error)))


def _update(name: str, change: Change, before: Any, after: Any) -> tuple[Change, Evaluate]:
    """Carry over a child's change to one of the parent's variables, which other children may have changed since."""
    if change == "added" and (amount := difference(after, before)) is not None:
        return "added", adding(name, amount)

    def revised(names: Scope) -> Any:
        try:
            now = names[name]
        except KeyError:
            return after
        if now != before and as_text(now) != as_text(before):
            raise BadInput(
                say(
                    "the child built on a value that was changed while it ran, so one of the two changes would be"
                    " lost. Run the calls one after another, or set {name} in an output of the call",
                    name=name,
                )
            )
        return after

    return "revised", revised
