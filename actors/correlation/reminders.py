"""Puts off the alert for a corrected message while the run is due to be repeated, until that is called off."""

from collections.abc import Collection
from typing import Any

from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.engine.machine.step import Step
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.correlation import RemindOfCorrection
from batonflow.schemas.runs import LIVE
from batonflow.schemas.sentences import say
from batonflow.services.batching import Batcher
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.databases.database import Session
from batonflow.storage.tables.message_watches import Watch, corrected_watches, with_pending_rerun
from batonflow.storage.tables.redos import unfinished_redos_of


async def due_to_repeat(database: Session, tenant: str, run_ids: Collection[str]) -> set[str]:
    """Those of these runs whose repeat has yet to read its messages. A redo is read first, as it becomes such runs."""
    redos = (redo for redo in await unfinished_redos_of(database, tenant) if not redo.cancelled_by)
    planned = {id for redo in redos for step in redo.steps for id in step.repeats}
    return planned.intersection(run_ids) | await with_pending_rerun(database, run_ids)


def correction_note(watch: Watch) -> str:
    cause = say("message {message} came with different variables", message=watch.seen)
    return say("condition {name}: {error}", name=watch.condition, error=cause)


def correction_alert(tenant: str, job: str, day: str, run_id: str, message: str, note: str) -> RaiseAlert:
    text = say(
        "For {business_date}, after the run had started, {note}. To use it: {redo}",
        business_date=day,
        note=note,
        redo=f"batonflow redo {job} --business-date {day}",
    )
    return RaiseAlert(tenant, job, "input_replaced", f"{run_id}:{message}", text, run_id)


class Reminders(PartitionService):
    """An alert that was raised before is not raised again, since it has the same key."""

    handles = (RemindOfCorrection,)

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._reminders = Batcher(self._remind)
        context.observers.append(_ask_for_reminder)

    def receive(self, message: Any, reply: ReplyTo) -> None:
        self._reminders.add((message, reply))

    async def run(self) -> None:
        await self._reminders.run()

    async def _remind(self, reminders: list[tuple[RemindOfCorrection, ReplyTo]]) -> None:
        context, database = self.context, self.context.app.database
        for it, reply in reminders:
            watches, partition = await corrected_watches(database, it.run_id), it.partition(context.app.partitions)
            if watches and await due_to_repeat(database, it.tenant, [it.run_id]):
                watches = []
            if partition not in context.owned:
                reply(Unavailable(say("the partition has moved to another server")))
                continue
            for each in watches:
                where = it.tenant, each.job, each.business_date, each.run
                context.outbox.enqueue(partition, correction_alert(*where, each.seen, correction_note(each)))
            context.committer.reply_after(reply)


def _ask_for_reminder(step: Step) -> None:
    run, spec = step.run, step.run.spec
    if spec.rerun_of and spec.admission and run.started_at is None and run.status not in LIVE:
        step.outbox.append(RemindOfCorrection(spec.rerun_of, spec.tenant))
