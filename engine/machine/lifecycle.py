"""The states of a visit, and what a person can do in each.

A token that arrives at a node begins a visit, in the state `ready`. What the node is decides where it goes from there:
a task is queued and run, a scope opens, a wait waits. A visit that cannot go on by itself is an incident, `failed` or
`unknown`, and stays open until a person retries it, which makes it `ready` again, or moves it on. Any open visit may
also become an incident, or close as `succeeded`, `skipped`, `cancelled`, `failed` or `unknown`.
"""

from typing import NamedTuple

from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.stops import is_called_off, may_go_on
from batonflow.engine.plan import Kind
from batonflow.schemas.events import State
from batonflow.schemas.runs import FINAL, NodeAction, VisitState


class Phase(NamedTuple):
    """One row of the table of states."""

    shown_as: VisitState
    leads_to: tuple[State, ...] = ()  # besides an incident or the visit's end
    accepts: tuple[NodeAction, ...] = ()


STATES: dict[State, Phase] = {
    "ready": Phase(
        "queued",
        ("held", "parked", "listening", "claiming", "queued", "running", "waiting", "joining", "open", "calling"),
    ),
    "held": Phase("held", ("ready", "calling"), ("skip",)),
    "parked": Phase("queued", ("ready", "calling"), ("skip",)),
    "listening": Phase("queued", ("ready", "calling"), ("skip",)),
    "claiming": Phase("queued", ("queued", "running", "held"), ("skip",)),
    "queued": Phase("queued", ("running", "claiming", "held"), ("skip",)),
    "running": Phase("running", ("waiting", "backoff")),
    "backoff": Phase("waiting", ("claiming", "queued", "running", "held"), ("skip",)),
    "waiting": Phase("waiting", ("backoff", "open"), ("approve", "reject", "complete", "skip")),
    "joining": Phase("waiting"),
    "open": Phase("running"),
    "calling": Phase("running"),
    "unknown": Phase("unknown", ("ready", "waiting", "backoff", "calling"), ("retry", "complete", "skip")),
    "failed": Phase("failed", ("ready", "calling"), ("retry", "complete", "skip")),
    "succeeded": Phase("succeeded"),
    "skipped": Phase("skipped"),
    "cancelled": Phase("cancelled"),
}
HOLDABLE: tuple[State, ...] = ("ready", "parked", "listening", "claiming", "queued", "backoff", "failed", "unknown")


def accepts(visit: Visit, action: str) -> bool:
    """A visit that is being stopped takes no action, unless its work is in doubt."""
    if action in ("approve", "reject") and visit.node.tag != "userTask":
        return False
    goes_on = not (visit.scope and visit.scope.cut)
    if action in ("complete", "skip") and visit.node.kind is Kind.EVENT_GATEWAY and goes_on:  # but which way?
        return False
    if action == "complete" and visit.state == "waiting" and visit.node.is_handler:
        return False
    return action in STATES[visit.state].accepts and (not visit.stop or visit.state == "unknown")


def offered_actions(run: Run, visit: Visit) -> list[NodeAction]:
    """What an operator is offered for an open visit."""
    if run.rerun_as:
        return []
    actions = [action for action in STATES[visit.state].accepts if accepts(visit, action)]
    if run.ending or run.status in FINAL or (visit.state == "failed" and is_called_off(run, visit)):
        return [action for action in actions if action != "retry"]
    if visit.stop:
        return [action for action in actions if action != "retry" or may_go_on(visit.stop)]
    if visit.node.kind is Kind.TIMER and visit.state == "waiting":
        actions = ["fire", "skip"]
    elif visit.node.kind is Kind.EVENT_GATEWAY and visit.timers:
        actions = ["fire"]
    if visit.node.approvers and visit.state == "waiting":
        actions = ["approve", "reject"]
    if visit.state == "held" or visit.node.id in run.holds:
        return ["release", *actions]
    return [*actions, "hold"] if visit.state in HOLDABLE else actions
