"""Messages that came early are heard before the work that they may stop, and before a timer that competes with them.

A subscription *has a backlog* from when it opens until the correlator has delivered all that was kept for it.
"""

from collections.abc import Iterator

from batonflow.engine.machine.state import Visit
from batonflow.engine.machine.step import Step
from batonflow.schemas import events
from batonflow.schemas.messages.correlation import DeliverMessage, NoteBacklogDelivered
from batonflow.schemas.runs import FINAL

_LONGEST_PUT_OFF_MS = 10_000  # two runs with the same keys could otherwise each hold up the other's message


def wait_for_backlog(step: Step, visit: Visit) -> bool:
    """Return whether the visit must not begin yet, because of its own events or those of a scope around it."""
    if visit.kept and visit.kept.holds_kept:  # a rerun sets all kept values first. What it repeats inside still waits
        return False
    at: Visit | None = visit
    while at and not at.backlogs:
        at = at.scope
    if at:
        step.record(events.StateChanged(visit.id, "listening"))
    return at is not None


def put_off_for_older(step: Step, gateway: Visit, delivery: DeliverMessage) -> bool:
    """Return whether the message must be offered again later, since the oldest of those for a gateway wins."""
    run, number = step.run, delivery.number
    first = gateway.put_off.get(number)
    if first and step.now - first.at > _LONGEST_PUT_OFF_MS:
        return False

    def may_be_older(other: int) -> bool:
        offer = gateway.put_off.get(other)
        return offer.message < delivery.message if offer else other in run.backlogs

    if not any(may_be_older(each.number) for each in gateway.subscriptions.values() if each.number != number):
        return False
    if not first:
        step.record(events.MessagePutOff(step.now, number, delivery.message))
    return True


def on_backlog_delivered(step: Step, note: NoteBacklogDelivered) -> None:
    run = step.run
    if note.number in run.backlogs and run.status not in FINAL:
        holder = run.find(run.backlogs[note.number])
        step.record(events.BacklogDelivered(note.number))
        if not holder.backlogs:
            for visit in list(_listening_in(holder)):
                step.record(events.StateChanged(visit.id, "ready"))


def _listening_in(visit: Visit) -> Iterator[Visit]:
    if visit.state == "listening":
        yield visit
    for inner in visit.inside.values():
        yield from _listening_in(inner)
