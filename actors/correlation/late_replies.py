"""Flags a rerun that repeated a request and ended on an old message, when one comes that no run waits for."""

from collections import defaultdict

from msgspec.structs import astuple

from batonflow.actors.correlation.deliveries import Delivery
from batonflow.actors.correlation.work import Item, Work
from batonflow.actors.partitions.service import PartitionContext
from batonflow.engine.timestamps import id_prefix, time_of_id
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.correlation import PublishMessage, WatchForReply
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables
from batonflow.services.superseded import Senders
from batonflow.storage.tables.inputs import note_replaced
from batonflow.storage.tables.messages import StoredMessage, read_variables
from batonflow.storage.tables.replies import REPLY_WATCH, ReplyWatch, reply_watches
from batonflow.storage.tables.subscriptions import Subscription

_MOST_COMPARED = 100


class LateReplies:
    """One round's."""

    def __init__(self, context: PartitionContext, senders: Senders) -> None:
        self._context = context
        self._senders = senders
        self._watches: defaultdict[bytes, list[ReplyWatch]] = defaultdict(list)
        self._come: dict[Item, list[StoredMessage]] = {}  # while the rerun was still running
        self._variables: dict[str, Variables] = {}

    async def read(self, work: Work) -> None:
        database = self._context.app.database
        addresses = {item.address for item in work.open(PublishMessage)}
        addresses.update(each.match.address for each in work.answers() if each.match.kind == "node")
        watches = await reply_watches(database, sorted(addresses))
        for watch in watches:
            self._watches[watch.address].append(watch)
        for item in work.open(WatchForReply):
            it: WatchForReply = item.what
            after = max(it.used, id_prefix(time_of_id(it.run_id)))
            line = item.address, it.receiver, it.business_date
            self._come[item] = await self._senders.missed(*line, after, _MOST_COMPARED, [it.run_id])
        come = [each for messages in self._come.values() for each in messages]
        used = [each.used for each in (*watches, *(item.what for item in self._come))]
        self._variables = await read_variables(database, used + [each.id for each in come])

    def watch(self, item: Item) -> None:
        it: WatchForReply = item.what
        watch = ReplyWatch(item.address, it.run_id, it.receiver, it.job, it.business_date, it.used, int(it.is_chosen))
        self._watches[item.address].append(watch)
        if reply := next((each for each in self._come[item] if self._may_be_reply(each, watch)), None):
            self._flag(watch, reply)
        else:
            self._context.committer.batch.put(REPLY_WATCH, astuple(watch))

    def on_message(self, message: StoredMessage, variables: Variables, reached: set[str]) -> None:
        """`reached` has the jobs that have a run to take it."""
        for watch in self._watches.get(message.address, ()):
            self._variables[message.id] = variables
            if not watch.suspect and watch.receiver not in reached and self._may_be_reply(message, watch):
                self._flag(watch, message)

    def on_taken(self, delivery: Delivery) -> None:
        """The message that flagged a rerun was not discarded in time."""
        context, match, by = self._context, delivery.match, delivery.receiver
        for watch in self._watches.get(match.address, ()):
            if isinstance(by, Subscription) and (watch.suspect, watch.receiver) == (match.message, by.job):
                note = say("message {message} may be the reply to run {run}", message=match.message, run=watch.run)
                note_replaced(context.committer.batch, by.tree, note, context.app.clock.now())
                text = say(
                    "For {business_date}, the run has taken a message that may not be its own: {note}. If so, run "
                    "{discard} and rerun it with `--from` the node that waits",
                    business_date=by.business_date,
                    note=note,
                    discard=f"batonflow messages discard {match.message}",
                )
                alert = RaiseAlert(by.tenant, by.job, "input_replaced", f"{by.tree}:{match.message}", text, by.run)
                context.outbox.enqueue(match.partition, alert)

    def _may_be_reply(self, message: StoredMessage, watch: ReplyWatch) -> bool:
        """One that is kept for the rerun can mislead no other run, so it matters only if it is a surprise."""
        if message.is_reply_for(watch.receiver):
            differs = self._variables.get(message.id, {}) != self._variables.get(watch.used, {})
            return message.askers()[watch.receiver] == watch.run and differs and not watch.is_chosen
        asker = self._senders.nearest(message.led_to_by()).get(watch.job)
        is_for_date = message.business_date in ("", watch.business_date)
        return is_for_date and message.may_reach(watch.receiver) and (asker is None or asker.root == watch.run)

    def _flag(self, watch: ReplyWatch, reply: StoredMessage) -> None:
        context, watch.suspect = self._context, reply.id
        context.committer.batch.put(REPLY_WATCH, astuple(watch))
        note = say("message {message} may be the reply to the request that it repeated", message=reply.id)
        note_replaced(context.committer.batch, watch.run, note, context.app.clock.now())
        text = say(
            "For {business_date}, the run went on with the old message {old}, but {note}. If so, keep it from other "
            "runs: {discard_new}. To use a new reply, then run {discard_old} and {redo}",
            business_date=watch.business_date,
            old=watch.used,
            note=note,
            discard_new=f"batonflow messages discard {reply.id}",
            discard_old=f"batonflow messages discard {watch.used}",
            redo=f"batonflow redo {watch.job} --business-date {watch.business_date}",
        )
        alert = RaiseAlert(reply.tenant, watch.job, "input_replaced", f"{watch.run}:{reply.id}", text, watch.run)
        context.outbox.enqueue(reply.partition, alert)
