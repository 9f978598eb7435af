"""Actions on a run that has yet to start: waiving one of its conditions, and withdrawing it."""

from collections.abc import Callable

from batonflow.engine.machine.state import Run
from batonflow.engine.machine.status import change_status
from batonflow.engine.machine.step import Step
from batonflow.schemas.errors import Conflict, NotFound
from batonflow.schemas.events import ConditionsUpdated
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.runs import Failure
from batonflow.schemas.sentences import say


def waived_conditions(run: Run) -> set[str | None]:
    return {each.node for each in run.actions.values() if each.action == "waive"}


def plan_waiver(step: Step, act: Act) -> Callable[[], None]:
    run, name, admission = step.run, act.node, step.run.spec.admission or {}
    conditions, after = admission.get("conditions", {}), admission.get("after", ())
    if run.started_at is not None:
        raise Conflict(say("cannot waive {name}: the run has started", name=name))
    if name not in conditions and name not in after:
        if name in waived_conditions(run):
            raise Conflict(say("cannot waive {name}: it has been waived", name=name))
        awaited = ", ".join([*after, *conditions])[:500] or "none"
        raise NotFound(say("the run has no condition {name}. It has {awaited}", name=str(name)[:100], awaited=awaited))
    left: dict[str, object] = {
        "conditions": {key: each for key, each in conditions.items() if key != name},
        "after": [each for each in after if each != name],
    }
    if name in conditions:
        left["waived_conditions"] = {**admission.get("waived_conditions", {}), name: conditions[name]}
    else:
        left["waived_after"] = [*admission.get("waived_after", ()), name]

    def change() -> None:
        step.record(ConditionsUpdated(run.spec.gates, admission | left))
        if run.status == "pending" and run.gate == "conditions":
            change_status(step, "pending", gate="conditions")

    return change


def plan_withdrawal(step: Step, act: Act) -> Callable[[], None]:
    """Unlike a terminated run, a skipped one leaves any earlier success standing."""
    run = step.run
    if run.status != "pending" or run.started_at is not None:
        raise Conflict(say("run {id} has already begun. Let it end, or terminate it", id=run.id))
    return lambda: change_status(step, "skipped", Failure("withdrawn", act.reason))
