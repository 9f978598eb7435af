"""Turns a run's new events into alerts."""

import itertools

from msgspec.structs import replace

from batonflow.engine.machine.names import describe_item
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.schemas.events import Failed, StatusChanged
from batonflow.schemas.messages.alerts import AlertKind, RaiseAlert
from batonflow.schemas.runs import Failure

_MOST_ITEMS = 10


def raise_alerts(step: Step) -> None:
    """One alert for a node, however many passes of its loop fail, until someone has acted on the run."""
    run = step.run
    if not run.incident_count and run.status != "failed":
        return
    found: dict[str, tuple[AlertKind, Failure]] = {}
    for event in step.events:
        if type(event) is Failed and event.visit in run.open:
            visit = run.open[event.visit]
            raised_by_child = visit.child and visit.child_status == "failed"
            if visit.state == event.state and not raised_by_child:
                kind: AlertKind = "failure" if event.state == "failed" else "unknown_outcome"
                key = f"{visit.node.id}:{kind}:{len(run.actions)}"
                if key not in found:
                    found[key] = kind, _with_other_passes(run, visit, event.error)
        elif type(event) is StatusChanged and event.status == "failed" and event.error and not run.incident_count:
            gave_up = event.error.code == "conditions_gave_up"
            if not (run.spec.caller and (run.ending or run.spec.failure)):  # then its caller catches it, or alerts
                found[str(run.turn)] = "conditions_gave_up" if gave_up else "failure", event.error
    spec = run.spec
    for key, (kind, error) in found.items():
        item = f", {spec.caller.item}" if spec.caller and spec.caller.item else ""
        text = f"For {spec.business_date}{item}: {error.message}"
        step.outbox.append(RaiseAlert(spec.tenant, spec.job, kind, f"{run.id}:{key}", text, run.id, error.node))


def _with_other_passes(run: Run, visit: Visit, error: Failure) -> Failure:
    if describe_item(visit) is None:
        return error
    alike = (other for other in run.open.values() if other.node is visit.node and other.state == visit.state)
    items = [describe_item(other) or "" for other in itertools.islice(alike, _MOST_ITEMS) if other is not visit]
    also = f"The same goes for {'; '.join(items)}. " if items else ""
    return replace(error, message=f"{error.message}\n{also}The run lists every pass that needs a decision")
