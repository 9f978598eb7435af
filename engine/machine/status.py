"""A run's status: its way through the gates of admission, and who hears of each change."""

import re
from collections.abc import Iterable
from typing import Any

from batonflow.engine.machine.cut_offs import passed_above
from batonflow.engine.machine.reservations import reserve_children
from batonflow.engine.machine.shares import built_on, overwritten
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.stops import caller_catches
from batonflow.engine.machine.timeouts import restart_in
from batonflow.engine.message_inputs import defaulted
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import (
    Entered,
    GateNoted,
    HostPinned,
    MessagesRead,
    QueriesReplaced,
    StatusChanged,
    TimedOut,
    VariablesSet,
)
from batonflow.schemas.messages.correlation import WatchMessage
from batonflow.schemas.messages.runs import ChildChanged, NoteRerun, PassGate, RunChanged
from batonflow.schemas.runs import FINAL, Failure, Gate, MessageInputs, Status
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables

# Any other field of a condition may name a variable.
_LITERAL_FIELDS = (
    "type",
    "connection",
    "job",
    "date",
    "period",
    "calendar",
)


def change_status(step: Step, status: Status, error: Failure | None = None, gate: Gate | None = None) -> None:
    run, spec = step.run, step.run.spec
    step.record(StatusChanged(step.now, status, gate, error))
    if spec.caller and (run.turn > 1 or status == "failed"):
        news = ChildChanged(spec.caller.run_id, spec.caller.visit, run.id, run.turn, status, error)
        if run.received:
            news.messages = list(run.received)
        news.resumable = not (run.ending or spec.failure)
        if status == "succeeded":
            news.variables, news.changed = run.variables, sorted(run.changed)
            given = spec.variables | run.inherited
            news.running = {
                name: (change, given.get(name))
                for name, change in run.changed.items()
                if change != "set" and name not in spec.caller.unshared
            }
            if run.plan.overwrites or run.overwritten:
                news.overwritten = sorted(overwritten(run).intersection(run.changed).difference(news.running))
        elif status == "terminated":
            stopped = [visit for visit in run.visits if visit.stop]
            states = {visit.state for visit in stopped}
            news.caught = _uncaught(run, stopped) is None
            news.unresolved = "unknown" if "unknown" in states else "failed" if "failed" in states else None
        elif status == "failed" and error and caller_catches(run, error.code):
            uncaught = _uncaught(run, run.open.values())  # catching the one would hide the other
            news.error, news.caught = uncaught or error, uncaught is None
        if status in ("failed", "terminated"):
            news.built_on = built_on(run)
        step.outbox.append(news)
    if status == "failed":
        reserve_children(step)
    if spec.rerun_of and status in FINAL and run.started_at is None:
        step.outbox.append(NoteRerun(spec.rerun_of, run.id, None))
    if spec.watched:
        change = RunChanged(spec.tenant, spec.job, run.id, run.turn, step.now, status, spec.business_date)
        change.scheduled_at, change.gate = spec.scheduled_at, gate
        if status == "pending":
            _add_ticket(change, run)
        elif status == "succeeded" and spec.admission and spec.admission.get("once"):
            change.admission = {"once": True}
        step.outbox.append(change)


def _uncaught(run: Run, visits: Iterable[Visit]) -> Failure | None:
    errors = (visit.error for visit in visits if visit.state == "failed")
    return next((error for error in errors if error and not caller_catches(run, error.code)), None)


def _add_ticket(change: RunChanged, run: Run) -> None:
    """The job's actor keeps this in memory while the run waits, so it gets only what this gate can use."""
    ticket: dict[str, Any] = dict(run.spec.admission or {}, resumed=run.started_at is not None)
    if run.actions:
        ticket.pop("fired", None)
    queries = {name: each for name, each in ticket.pop("queries", {}).items() if name not in run.replaced_queries}
    conditions, after, late = ticket.pop("conditions", {}), ticket.pop("after", ()), ticket.pop("late", ())
    if change.gate == "parameters":
        ticket.update(queries={name: each for name, each in queries.items() if name not in late}, run=run.facts())
    elif change.gate == "conditions":
        ticket.update(conditions=conditions, after=after, run=run.facts(), host=run.host)
    elif change.gate == "place" and run.started_at is None:
        # While it queued, an awaited job may have been rerun or a message corrected. Only these are checked again.
        types = ("job",) if run.spec.rerun_from else ("job", "message")
        again = {name: each for name, each in conditions.items() if each["type"] in types}
        if queries or again or after:
            ticket.update(queries=queries, conditions=again, after=after, run=run.facts())
        if any(each["type"] == "message" for each in again.values()):
            ticket["given"] = sorted({*run.spec.variables} - {*defaulted(run.spec)} | {*run.corrected_names})
            if times := run.spec.given_at:
                ticket["given_at"] = {name: at for name, at in times.items() if name not in run.corrected_names}
    if "run" in ticket:
        change.variables = dict(run.variables)
    change.admission = ticket


def _last_check(awaited: Any) -> str:
    return max((item["checked_at"] or "" for item in awaited or ()), default="")


def admit(step: Step) -> None:
    """Go to the next gate, or start if none is left."""
    run, gates = step.run, step.run.spec.gates
    position = gates.index(run.gate) + 1 if run.gate else 0
    if position < len(gates):
        change_status(step, "pending", gate=gates[position])
    else:
        _start(step)


def admit_afresh(step: Step) -> None:
    """What the gates have decided so far no longer counts."""
    if gate := _first_gate(step.run):
        change_status(step, "pending", gate=gate)
    else:
        _start(step)


def _start(step: Step) -> None:
    run = step.run
    first_start = run.started_at is None
    if not first_start and (cause := passed_above(step)):  # while it waited for its place
        change_status(step, "failed", Failure("timeout", cause), run.gate)
        return
    change_status(step, "running")
    if first_start:
        if inputs := run.message_inputs or run.spec.message_inputs:
            _watch_messages(step, inputs)
        step.record(Entered(step.now, run.plan.start.id))
    else:
        scopes = [visit for visit in (run.root, *run.open.values()) if visit.state == "open"]
        restart_in(step, scopes)  # the wait for a place must not use up a resumed run's time
        step.review.extend(scopes)


def _watch_messages(step: Step, inputs: MessageInputs) -> None:
    run, spec = step.run, step.run.spec
    step.outbox += (
        WatchMessage(spec.tenant, it.name, it.key, it.message, run.id, spec.job, it.condition, it.dates, spec.rerun_of)
        for it in inputs.messages
    )


def _check_required(run: Run, values: Variables) -> None:
    if run.gate == "place" and run.started_at is None:
        for name in (run.spec.admission or {}).get("required", ()):
            if values.get(name, run.variables.get(name)) in (None, ""):
                raise BadInput(say("parameter {name}: it is required, and no message gave it a value", name=name))


def _first_gate(run: Run) -> Gate | None:
    return next((gate for gate in run.spec.gates if gate != "start_time"), None)


def revive(step: Step) -> None:
    """A failed run can move again. It queues for its place or, if it never started, passes every gate afresh."""
    run = step.run
    if run.status != "failed":
        return
    if run.root.timed_out:
        step.record(TimedOut(run.root.id))
    if run.started_at is None:
        admit_afresh(step)
    elif "place" in run.spec.gates:
        change_status(step, "pending", gate="place")
    else:
        change_status(step, "running")


def reconsider(step: Step, given: Variables) -> None:
    """An action has set variables before the start. What the gates made of the old values no longer counts."""
    run, admission = step.run, step.run.spec.admission or {}
    queries, conditions = admission.get("queries", {}), admission.get("conditions", {})
    if replaced := [name for name in given if name in queries]:
        step.record(QueriesReplaced(replaced))
    texts = [each.get("value") for each in queries.values()]
    texts += (text for each in conditions.values() for key, text in each.items() if key not in _LITERAL_FIELDS)
    mentioned = re.findall(r"\w+", " ".join(map(str, filter(None, texts))))
    if run.status == "pending" and run.gate != "start_time" and (replaced or given.keys() & mentioned):
        admit_afresh(step)
    elif run.status == "pending" and run.gate == "place" and any(it["type"] == "message" for it in conditions.values()):
        admit_afresh(step)  # admission must hear which variables the messages may no longer set


def on_pass_gate(step: Step, message: PassGate) -> None:
    run = step.run
    if run.status != "pending" or run.turn != message.turn or run.ending:
        return
    if message.verdict == "wait":
        if message.awaited != run.awaited and _last_check(message.awaited) >= _last_check(run.awaited):
            step.record(GateNoted(message.awaited))
    elif message.verdict == "pass":
        try:
            _check_required(run, message.variables)
            if message.variables:
                step.record(VariablesSet(step.fit_variables(message.variables)))
        except BadInput as error:
            change_status(step, "failed", Failure("bad_parameter", str(error)), run.gate)
        else:
            if message.messages:
                step.record(MessagesRead(MessageInputs(message.messages, list(message.variables))))
            if message.host and not run.host:
                step.record(HostPinned(message.host, awaited=True))
            admit(step)
    elif message.verdict == "again":
        admit_afresh(step)
    elif message.verdict == "skip" and run.started_at is None:
        change_status(step, "skipped", message.error)
    else:
        change_status(step, "failed", message.error, run.gate)
