"""A rerun reserves a run's work before it starts. While a reservation stands, nothing revives the run."""

from batonflow.engine.machine.step import Step
from batonflow.schemas.errors import Conflict, NotFound
from batonflow.schemas.events import ReservationChanged
from batonflow.schemas.messages.runs import ChangeReservations, Child, Reservations
from batonflow.schemas.runs import LIVE
from batonflow.schemas.sentences import say


def on_change_reservations(step: Step, change: ChangeReservations) -> Reservations:
    run = step.run
    if change.tenant != run.spec.tenant:
        raise NotFound(say("there is no run {id}", id=run.id))
    if change.add:
        if run.status in LIVE and not change.even_if_live:
            raise Conflict(
                say(
                    "cannot rerun: run {id} is still {status}, and does the same work",
                    id=run.id,
                    status=say(run.status),
                )
            )
        if change.turn not in (None, run.turn):
            raise Conflict(say("cannot rerun: run {id} has just changed. Look at it again", id=run.id))
        if run.status != "succeeded" and change.add not in run.reservations:
            step.record(ReservationChanged(change.add, stands=True))
            if change.even_if_live:
                reserve_children(step)
    if change.drop in run.reservations:
        step.record(ReservationChanged(change.drop, stands=False))
    children = []
    for visit in run.visits:
        if visit.child and visit.child_status != "succeeded":
            turn = visit.child_turn if visit.state == visit.child_status == "failed" else None
            children.append(Child(visit.child, visit.node.id, visit.state == "failed", turn))
    return Reservations(run.status, list(run.binding_reservations), children)


def reserve_children(step: Step) -> None:
    """Pass on what was reserved while the run was live, since resuming a failed child would revive its parent."""
    run = step.run
    for reservation in run.binding_reservations:
        for visit in run.open.values():
            if visit.child and visit.child_status == "failed":
                step.outbox.append(ChangeReservations(visit.child, run.spec.tenant, reservation, even_if_live=True))
