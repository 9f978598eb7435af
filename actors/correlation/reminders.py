"""Puts off the alert for a corrected message while the run is due to be repeated, until that is called off."""

import functools
from collections.abc import Collection
from typing import Any

from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.engine.expressions import names_in
from batonflow.engine.machine.step import Step
from batonflow.schemas.conditions import MessageCondition
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.correlation import RemindOfCorrection
from batonflow.schemas.runs import LIVE
from batonflow.schemas.sentences import say
from batonflow.services.app import App
from batonflow.services.batching import Batcher
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.tables.message_watches import Watch, about_to_repeat, corrected_watches
from batonflow.storage.tables.redos import unfinished_redos_of


async def due_to_repeat(app: App, tenant: str, watches: Collection[Watch]) -> set[str]:
    """The runs whose place a run will take that has yet to read its messages."""
    # A redo is read first, as it turns into such runs.
    redos = (redo for redo in await unfinished_redos_of(app.database, tenant) if not redo.cancelled_by)
    planned = {id for redo in redos for step in redo.steps for id in step.repeats}
    dates = sorted({(each.job, each.business_date) for each in watches})
    pending = {date: await about_to_repeat(app.database, tenant, *date) for date in dates}

    def is_due(watch: Watch) -> bool:
        repeated = pending[watch.job, watch.business_date]
        condition = app.graph.job(tenant, watch.job).conditions.get(watch.condition)
        is_same_for_all = isinstance(condition, MessageCondition) and names_in(condition.key) <= {"run"}
        return watch.run in planned or watch.run in repeated or (None in repeated and is_same_for_all)

    return {each.run for each in watches if is_due(each)}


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
        context.observers.append(functools.partial(_ask_for_reminder, context.app))

    def receive(self, message: Any, reply: ReplyTo) -> None:
        self._reminders.add((message, reply))

    async def run(self) -> None:
        await self._reminders.run()

    async def _remind(self, reminders: list[tuple[RemindOfCorrection, ReplyTo]]) -> None:
        context, app = self.context, self.context.app
        for it, reply in reminders:
            watches = await corrected_watches(app.database, it.tenant, it.job, it.business_date)
            due = await due_to_repeat(app, it.tenant, watches) if watches else set()
            if (partition := it.partition(app.partitions)) not in context.owned:
                reply(Unavailable(say("the partition has moved to another server")))
                continue
            for each in watches:
                if each.run not in due:
                    where = it.tenant, each.job, each.business_date, each.run
                    context.outbox.enqueue(partition, correction_alert(*where, each.seen, correction_note(each)))
            context.committer.reply_after(reply)


def awaits_message(app: App, tenant: str, job: str) -> bool:
    return any(isinstance(each, MessageCondition) for each in app.graph.job(tenant, job).conditions.values())


def _ask_for_reminder(app: App, step: Step) -> None:
    run, spec = step.run, step.run.spec
    if run.started_at is None and run.status not in LIVE and awaits_message(app, spec.tenant, spec.job):
        step.outbox.append(RemindOfCorrection(spec.tenant, spec.job, spec.business_date))
