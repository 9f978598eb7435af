"""Turns a run's new events into alerts."""

from engine.machine.step import Step
from schemas.events import Failed, StatusChanged
from schemas.messages.alerts import AlertKind, RaiseAlert
from schemas.runs import Failure


def raise_alerts(step: Step) -> None:
    """One alert for a node, however many passes of its loop fail, until someone has acted on the run."""
    run = step.run
    if not run.troubles and run.status != "failed":
        return
    found: dict[str, tuple[AlertKind, Failure]] = {}
    for event in step.events:
        if type(event) is Failed and event.visit in run.open:
            visit = run.open[event.visit]
            raised_by_child = visit.child and visit.child_status == "failed"
            if visit.state == event.state and not raised_by_child:
                kind: AlertKind = "failure" if event.state == "failed" else "unknown_outcome"
                found[f"{visit.node.id}:{kind}:{len(run.actions)}"] = kind, event.error
        elif type(event) is StatusChanged and event.status == "failed" and event.error and not run.troubles:
            gave_up = event.error.code == "conditions_gave_up"
            if not (run.spec.caller and (run.ending or run.spec.failure)):  # then its caller catches it, or alerts
                found[str(run.turn)] = "conditions_gave_up" if gave_up else "failure", event.error
    spec = run.spec
    for key, (kind, error) in found.items():
        text = f"For {spec.business_date}: {error.message}"
        step.outbox.append(RaiseAlert(spec.tenant, spec.job, kind, f"{run.id}:{key}", text, run.id, error.node))
