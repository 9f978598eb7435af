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
from batonflow.storage.tables.taken_messages import accepted_up_to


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


def replacement_note(watch: Watch) -> str:
    return say(
        "message {message} has replaced message {old} with different variables", message=watch.seen, old=watch.used
    )


async def replacement_alert(app: App, tenant: str, watch: Watch) -> RaiseAlert:
    """One serves for all of a run's messages, until a person accepts the run as it is."""
    text = say(
        "For {business_date}, the run has taken an old message: {note}. To use the new one, once the run has ended: "
        "{redo}",
        business_date=watch.business_date,
        note=replacement_note(watch),
        redo=f"batonflow redo {watch.job} --business-date {watch.business_date}",
    )
    key = f"{watch.run}:replaced:{await accepted_up_to(app.database, watch.run)}"
    return RaiseAlert(tenant, watch.job, "input_replaced", key, text, watch.run)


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
            alerts = [await _alert_for(app, it.tenant, each) for each in watches if each.run not in due]
            if (partition := it.partition(app.partitions)) not in context.owned:
                reply(Unavailable(say("the partition has moved to another server")))
                continue
            for alert in alerts:
                context.outbox.enqueue(partition, alert)
            context.committer.reply_after(reply)


async def _alert_for(app: App, tenant: str, watch: Watch) -> RaiseAlert:
    if watch.is_of_node:
        return await replacement_alert(app, tenant, watch)
    return correction_alert(tenant, watch.job, watch.business_date, watch.run, watch.seen, correction_note(watch))


def _awaits_message(app: App, tenant: str, job: str) -> bool:
    return any(isinstance(each, MessageCondition) for each in app.graph.job(tenant, job).conditions.values())


def _ask_for_reminder(app: App, step: Step) -> None:
    run, spec = step.run, step.run.spec
    is_called_off = run.started_at is None and run.status not in LIVE
    if is_called_off and (spec.rerun_of or _awaits_message(app, spec.tenant, spec.job)):
        step.outbox.append(RemindOfCorrection(spec.tenant, spec.job, spec.business_date))
