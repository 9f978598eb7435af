"""A run's status: its way through the gates of admission, and who hears of each change."""

from typing import Any

from engine.machine.state import Run
from engine.machine.step import Step
from schemas.errors import BadInput
from schemas.events import Entered, GateNoted, HostPinned, StatusChanged
from schemas.messages.runs import ChildChanged, PassGate, RunChanged
from schemas.runs import Failure, Gate, Status


def change_status(step: Step, status: Status, error: Failure | None = None, gate: Gate | None = None) -> None:
    run, spec = step.run, step.run.spec
    step.record(StatusChanged(step.now, status, gate, error))
    if spec.caller and (run.turn > 1 or status == "failed"):
        news = ChildChanged(spec.caller.run_id, spec.caller.visit, run.id, run.turn, status, error)
        news.resumable = not (run.ending or spec.failure)
        if status == "succeeded":
            news.variables, news.changed = run.variables, sorted(run.changed)
        step.outbox.append(news)
    if spec.watched:
        change = RunChanged(spec.tenant, spec.job, run.id, run.turn, step.now, status, spec.business_date)
        change.scheduled_at, change.gate = spec.scheduled_at, gate
        if status == "pending":
            _add_ticket(change, run)
        elif status == "succeeded" and spec.admission and spec.admission.get("once"):
            change.admission = {"once": True}
        step.outbox.append(change)


def _add_ticket(change: RunChanged, run: Run) -> None:
    """The job's actor keeps this in memory while the run waits, so it gets only what this gate can use."""
    ticket = dict(run.spec.admission or {}, resumed=run.started_at is not None)
    queries, conditions = ticket.pop("queries", None), ticket.pop("conditions", None)
    if change.gate == "parameters":
        ticket.update(queries=queries, run=run.facts())
    elif change.gate == "conditions":
        ticket.update(conditions=conditions, run=run.facts(), host=run.host)
    if "run" in ticket:
        written = str((queries, conditions))
        change.variables = {name: value for name, value in run.variables.items() if name in written}
    change.admission = ticket


def _last_check(awaited: Any) -> str:
    return max((item["checked_at"] or "" for item in awaited or ()), default="")


def admit(step: Step) -> None:
    """Go to the next gate, or start if none is left."""
    run, gates = step.run, step.run.spec.gates
    position = gates.index(run.gate) + 1 if run.gate else 0
    if position < len(gates):
        change_status(step, "pending", gate=gates[position])
        return
    first_start = run.started_at is None
    change_status(step, "running")
    if first_start:
        step.record(Entered(step.now, run.plan.start.id))
    else:
        step.review.extend(visit for visit in (run.root, *run.open.values()) if visit.state == "open")


def revive(step: Step) -> None:
    """A failed run can move again. It goes back to the gate it failed at, or queues for its place."""
    run = step.run
    if run.status != "failed":
        return
    gate = run.gate or ("place" if "place" in run.spec.gates else None)
    change_status(step, "pending" if gate else "running", gate=gate)


def on_pass_gate(step: Step, word: PassGate) -> None:
    run = step.run
    if run.status != "pending" or run.turn != word.turn or run.ending:
        return
    if word.verdict == "wait":
        if word.awaited != run.awaited and _last_check(word.awaited) >= _last_check(run.awaited):
            step.record(GateNoted(word.awaited))
    elif word.verdict == "pass":
        try:
            if word.variables:
                step.set_variables(word.variables)
        except BadInput as error:
            change_status(step, "failed", Failure("bad_parameter", str(error)), run.gate)
        else:
            if word.host and not run.host:
                step.record(HostPinned(word.host))
            admit(step)
    elif word.verdict == "skip" and run.started_at is None:
        change_status(step, "skipped", word.error)
    else:
        change_status(step, "failed", word.error, run.gate)
