"""Flags the runs whose nodes have taken a message that a flow has since sent again with other variables."""

from collections import defaultdict
from typing import Any

from msgspec.structs import astuple

from batonflow.actors.correlation.reminders import due_to_repeat, replacement_alert, replacement_note
from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.engine.machine.step import Step
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.events import StatusChanged
from batonflow.schemas.messages.correlation import CheckKept, CheckReplacing
from batonflow.schemas.sentences import say
from batonflow.services.batching import Batcher
from batonflow.services.messaging.router import ReplyTo
from batonflow.services.replaced_messages import Replaced, Replacements
from batonflow.services.superseded import Senders
from batonflow.storage.tables.inputs import note_replaced
from batonflow.storage.tables.message_watches import MESSAGE_WATCH, replaced_in, watch_of_node
from batonflow.storage.tables.messages import read_messages

_Check = tuple[CheckReplacing | CheckKept, ReplyTo]


class ReplacedMessages(PartitionService):
    """Works after the message is stored, so that the correlator's rounds do not wait for it."""

    handles = (CheckReplacing, CheckKept)

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._checks = Batcher(self._check)
        context.observers.append(_ask_about_kept)

    def receive(self, message: Any, reply: ReplyTo) -> None:
        self._checks.add((message, reply))

    async def run(self) -> None:
        await self._checks.run()

    async def _check(self, checks: list[_Check]) -> None:
        app = self.context.app
        by_address: defaultdict[tuple[str, str, str], list[tuple[CheckReplacing, ReplyTo]]] = defaultdict(list)
        for it, reply in checks:
            if isinstance(it, CheckKept):
                await self._flag(it, await self._kept(it), [reply])
            else:
                by_address[it.tenant, it.name, it.key].append((it, reply))
        for some in by_address.values():
            messages = await read_messages(app.database, [it.message for it, _ in some])
            found = await Replacements(app).find(sorted(messages, key=lambda each: each.id))
            await self._flag(some[0][0], found, [reply for _, reply in some])

    async def _kept(self, it: CheckKept) -> list[Replaced]:
        """A rerun that keeps a replaced message takes over the flag."""
        senders = Senders(self.context.app)
        await senders.read([it.run_id])
        if not (run := senders.runs.get(it.run_id)):
            return []
        watches = await replaced_in(self.context.app.database, senders.lineage(run.id) - {run.id})
        return [Replaced([run], each.used, each.seen) for each in watches if each.used in it.kept]

    async def _flag(self, it: CheckReplacing | CheckKept, found: list[Replaced], replies: list[ReplyTo]) -> None:
        context, app = self.context, self.context.app
        tops = [watch_of_node(each.runs[-1], each.old, each.new) for each in found]
        due = await due_to_repeat(app, it.tenant, tops) if tops else set()
        last = {each.run: each for each in tops if each.run not in due}
        alerts = [await replacement_alert(app, it.tenant, each) for each in last.values()]
        if (partition := it.partition(app.partitions)) not in context.owned:
            for reply in replies:
                reply(Unavailable(say("the partition has moved to another server")))
            return
        for each, top in zip(found, tops, strict=True):
            context.committer.batch.put(MESSAGE_WATCH, astuple(top))
            for run in each.runs:
                note_replaced(context.committer.batch, run.id, replacement_note(top), app.clock.now())
        for alert in alerts:
            context.outbox.enqueue(partition, alert)
        for reply in replies:
            context.committer.reply_after(reply)


def _ask_about_kept(step: Step) -> None:
    run = step.run
    if run.kept_messages and run.status == "succeeded" and StatusChanged in map(type, step.events):
        step.outbox.append(CheckKept(run.id, run.spec.tenant, list(run.kept_messages)))
