"""Finds the work that is due on one engine and is not moving just now. `stalls.py` sees whether that lasts."""

import itertools
from collections.abc import Hashable, Iterator
from typing import Literal, NamedTuple

from batonflow.actors.correlation.correlator import Correlator
from batonflow.actors.partitions.lease_session import LeaseSession
from batonflow.actors.runs.service import Runs
from batonflow.actors.triggers.scheduler import Scheduler
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.timestamps import iso
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.messages.triggers import DeliverFires
from batonflow.schemas.sentences import say
from batonflow.schemas.tasks import Queue
from batonflow.storage.tables.outbox import oldest_undelivered
from batonflow.storage.tables.runs import overdue_runs

Work = Literal["tasks", "starts", "messages", "timers", "triggers", "engine"]
_MOST_ROWS = 1000


class Due(NamedTuple):
    """One piece of work. With no job, it is that of its run, or else of the whole server."""

    work: Work
    mark: Hashable  # changes when it makes any progress
    text: str
    tenant: str = ""
    job: str = ""
    run_id: str | None = None
    node: str | None = None
    is_alerted: bool = False  # by an alert of its own kind


def due_in_memory(session: LeaseSession) -> Iterator[Due]:
    yield from _tasks(session)
    yield from _refused_messages(session)
    yield from _deliveries(session)
    for (tenant, job, trigger), due_s in session.service(Scheduler).overdue():
        text = say("Trigger {trigger} was due at {time}, and has not fired", trigger=trigger, time=iso(due_s * 1000))
        yield Due("triggers", (trigger, due_s), text, tenant, job)


async def due_in_database(session: LeaseSession) -> list[Due]:
    """What the engine has lost sight of, or never gets an answer about."""
    app, owned, due = session.context.app, sorted(session.owned), []
    rows = await overdue_runs(app.database, owned, app.clock.now(), _MOST_ROWS)
    loaded = session.service(Runs).registry.actors
    for run_id, tenant, job, wake_at in rows:
        if wake_at or run_id not in loaded:
            text = (
                say("The run has a step to take since {time}", time=iso(wake_at))
                if wake_at
                else say("The run has a step to take and is not loaded")
            )
            due.append(Due("timers", (run_id, wake_at), text, tenant, job, run_id))
    for (id,) in await oldest_undelivered(app.database, owned):
        if id not in session.context.outbox.refused:
            due.append(Due("messages", id, say("The outbox's message {id} gets no answer", id=id)))
    return due


def _tasks(session: LeaseSession) -> Iterator[Due]:
    """A job's tasks in one queue are moving as long as one of them runs."""
    registry, peers = session.service(Runs).registry, session.context.app.router.peers
    oldest: dict[tuple[str, str, Queue], tuple[Run, Visit]] = {}
    for queue, run, visit in registry.queued():
        oldest.setdefault((run.spec.tenant, run.spec.job, queue), (run, visit))
    for run in [actor.run for actor in registry.actors.values()] if oldest else ():
        for visit in run.open.values():
            if visit.state == "running":
                oldest.pop((run.spec.tenant, run.spec.job, registry.placement.queue_of(run, visit)), None)
    for (tenant, job, queue), (run, visit) in oldest.items():
        servers = peers.serving(queue)
        busy, slots = sum(each.busy for each in servers), sum(each.slots for each in servers)
        text = say(
            "{node} waits for an executor in pool {pool}, where {busy} of {slots} slots are in use",
            node=repr(visit.node),
            pool=queue.pool,
            busy=busy,
            slots=slots,
        )
        mark = run.id, visit.id, len(visit.attempts)
        yield Due("tasks", mark, text, tenant, job, run.id, visit.node.id, is_alerted=not servers)


def _deliveries(session: LeaseSession) -> Iterator[Due]:
    """Users' messages that have matched a node or a trigger, and have not reached it."""
    for delivery in itertools.islice(session.service(Correlator).on_their_way(), _MOST_ROWS):
        match, refusal = delivery.match, delivery.refusal
        text = (
            say(
                "Message {message} is being retried for {receiver}: {cause}",
                message=match.message,
                receiver=match.element,
                cause=refusal,
            )
            if refusal
            else say("Message {message} gets no answer from {receiver}", message=match.message, receiver=match.element)
        )
        node = match.element if match.kind == "node" else None
        yield Due(
            "messages", (match.message, match.receiver), text, delivery.receiver.tenant, match.job, match.run, node
        )


def _refused_messages(session: LeaseSession) -> Iterator[Due]:
    for id, (message, refusal) in session.context.outbox.refused.items():
        if isinstance(message, DeliverFires):
            for start in message.starts:
                if start.scheduled_at in session.context.delayed_fires.get((start.tenant, start.job), ()):
                    text = say(
                        "The run of trigger {trigger} for {date} is being retried: {cause}",
                        trigger=start.trigger,
                        date=start.business_date,
                        cause=refusal,
                    )
                    yield Due("starts", id, text, start.tenant, start.job)
        elif isinstance(message, StartRun):
            caller = message.caller.run_id if message.caller else None
            yield Due(
                "starts",
                id,
                say("Its start is being retried: {cause}", cause=refusal),
                message.tenant,
                message.job,
                caller,
            )
        else:
            tenant, job, run_id = (getattr(message, field, "") for field in ("tenant", "job", "run_id"))
            text = say("A {kind} message is being retried: {cause}", kind=type(message).__name__, cause=refusal)
            yield Due("messages", id, text, tenant if job else "", job, run_id or None)
