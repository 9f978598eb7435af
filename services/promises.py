"""Keeps runs from going ahead of a message that a flow has sent.

The sender may succeed before its message is stored, and that is before the runs that it starts exist. So a row holds up
whatever looks at those jobs, or at the message. The outbox, the correlator and the started run each write their own row
before the one before it is deleted.
"""

from batonflow.schemas.messages.admission import LookAgain, MessageCame
from batonflow.schemas.messages.base import JobMessage, Message
from batonflow.schemas.messages.correlation import PublishMessage
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.runs import RunSpec
from batonflow.services.app import App
from batonflow.storage.databases.database import Batch
from batonflow.storage.tables.messages import address_of
from batonflow.storage.tables.promises import FOR_CONDITIONS, PROMISE


def is_started_by_flow(start: StartRun | RunSpec) -> bool:
    is_fire = bool(start.trigger and not start.rerun_of and not start.caller)
    return is_fire and any(sender.startswith("run:") for sender in start.also_started_by)


def promise_run(batch: Batch, holder: str, tenant: str, job: str, day: str) -> None:
    batch.put(PROMISE, (holder, job, tenant, day, None))


def promise_message(app: App, batch: Batch, sent: PublishMessage) -> None:
    """The message notes its rows, as the jobs may have been edited by the time that those are deleted."""
    tenant, day = sent.tenant, sent.sender_date or ""
    sent.promised = sorted({job for job, _ in app.message_uses.triggers(tenant, sent.name)})
    for job in sent.promised:
        promise_run(batch, sent.id, tenant, job, day)
    if app.message_uses.conditions(tenant, sent.name):
        sent.promised.append(FOR_CONDITIONS)
        batch.put(PROMISE, (sent.id, FOR_CONDITIONS, tenant, day, address_of(tenant, sent.name, sent.key)))


def release_message(app: App, batch: Batch, sent: PublishMessage) -> list[Message]:
    """Returns what wakes the runs that were held up, to be stored in the same commit."""
    wakes: list[Message] = []
    for job in sent.promised:
        batch.delete(PROMISE, sent.id, job)
        if job == FOR_CONDITIONS:
            waiting = app.message_uses.conditions(sent.tenant, sent.name)
            wakes += (MessageCame(sent.tenant, each, sent.name, sent.key) for each, _ in waiting)
        else:
            wakes += wakes_for_dependants(app, sent.tenant, job, sent.sender_date or "")
    return wakes


def wakes_for_dependants(app: App, tenant: str, job: str, day: str) -> list[LookAgain]:
    homes = {JobMessage(tenant, name).partition(app.partitions) for name in app.graph.dependants(tenant, job)}
    return [LookAgain(home, tenant, job, day) for home in sorted(homes)]
