"""Stores messages and subscriptions, and matches them.

A name and a key belong to one partition, which works in rounds: read, decide, commit. A match is stored before its run
hears of it, and is undone only if the run says that it has not taken the message and never will. So no crash loses a
message or gives it to a second run of the job. Only the messages that are on their way are in memory.
"""

import asyncio
import functools
from collections.abc import Iterable
from typing import Any

from batonflow.actors.correlation.backlogs import Backlogs
from batonflow.actors.correlation.corrections import Corrections
from batonflow.actors.correlation.deliveries import Deliveries, Delivery
from batonflow.actors.correlation.kept import KeptMessages
from batonflow.actors.correlation.late_replies import LateReplies
from batonflow.actors.correlation.round import Round
from batonflow.actors.correlation.survey import Survey
from batonflow.actors.correlation.watchers import Watchers
from batonflow.actors.correlation.work import Expiry, Item, Work
from batonflow.actors.ids import Ids
from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.engine.timestamps import time_of_id
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.limits import COMMIT_BYTES
from batonflow.schemas.messages.admission import MessageCame
from batonflow.schemas.messages.correlation import (
    DiscardMessage,
    NoteConditionMet,
    PublishMessage,
    Receipt,
    StartForMessage,
    Subscribe,
    Unsubscribe,
    WatchForReply,
    WatchMessage,
)
from batonflow.schemas.sentences import say
from batonflow.schemas.values import encode_json
from batonflow.services.batching import Batcher
from batonflow.services.messaging.router import ReplyTo, ignore
from batonflow.storage.tables import messages as store
from batonflow.storage.tables.messages import StoredMessage

_LARGEST_ROUND = 500
_MOST_WAITING = 20_000
_NEVER = 1 << 62
_EXPIRY_PAUSE_MS = 1000  # so that messages that came together expire together


class Correlator(PartitionService):
    """Serves the names and keys of this server's partitions."""

    handles = (
        PublishMessage,
        Subscribe,
        Unsubscribe,
        NoteConditionMet,
        WatchMessage,
        WatchForReply,
        StartForMessage,
        DiscardMessage,
    )

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._app = context.app
        self._rounds = Batcher(self._play_rounds, _LARGEST_ROUND)
        self._deliveries = Deliveries(context.app, context.background, self._on_answer)
        self._backlogs = Backlogs(self._deliveries)
        self._kept = KeptMessages(context.app.database)
        self._loaded: list[Delivery] = []  # of partitions that are being assigned
        self._ids = Ids()
        self._id_time = 0  # it never goes back, whatever the clock does
        self._watchers = Watchers(context.app.router)
        self._next_expiry = _NEVER
        self._expiry_changed = asyncio.Event()

    def receive(self, message: Any, reply: ReplyTo) -> None:
        if type(message) is PublishMessage and len(self._rounds.waiting) + len(self._deliveries.open) > _MOST_WAITING:
            reply(Unavailable(say("too many messages are on their way. Try again shortly")))
            return
        address = store.address_of(message.tenant, message.name, message.key)
        body = encode_json(message.variables) if type(message) is PublishMessage and message.variables else b""
        self._rounds.add(Item(message, message.partition(self._app.partitions), address, reply, body))

    def on_their_way(self) -> Iterable[Delivery]:
        return self._deliveries.open

    def _on_answer(self, delivery: Delivery) -> None:
        self._rounds.add(Item(delivery, delivery.match.partition, delivery.match.address, ignore))

    def _new_id(self) -> str:
        self._id_time = max(self._id_time, self._app.clock.now())
        return self._ids.new(self._id_time)

    async def _play_rounds(self, items: list[Item]) -> None:
        """As many as keep each commit small."""
        first = size = 0
        for end, item in enumerate(items, 1):
            size += len(item.body)
            if size >= COMMIT_BYTES or end == len(items):
                await self._play_round(items[first:end])
                first, size = end, 0

    async def _play_round(self, items: list[Item]) -> None:
        work = Work.of(items)
        if tenants := {item.what.tenant for item in work.open(PublishMessage)}:
            await self._app.catalog.ensure_current()
            await self._kept.refresh(sorted(tenants))
        survey = Survey(self._app, work, self._deliveries.busy.keys())
        await survey.read()
        corrections = Corrections(self.context)
        await corrections.read(work, survey.messages)
        late = LateReplies(self.context, survey.senders)
        await late.read(work)
        round = Round(self.context, work, survey, corrections, late, self._deliveries, self._kept, self._new_id)
        round.decide()
        await self.context.committer.flushed()
        on_their_way = {delivery.match.message for delivery in round.started}
        for item, message in round.stored:
            self._acknowledge(item, message, message.id in on_their_way)
        for delivery in round.started:
            self._deliveries.send(delivery)
            self._watchers.on_sent(delivery)
        self._watchers.on_answered(round.answered)
        self._backlogs.answer_delivered()
        for item in round.with_backlog:
            if item.is_open:
                self._backlogs.add(item, self._new_id())
        for message in (*survey.messages.values(), *(message for _, message in round.stored)):
            if message.state == "kept":
                self._expire_by(message.expires_at)

    def _acknowledge(self, item: Item, message: StoredMessage, is_on_its_way: bool) -> None:
        # A condition that misses this finds the message at its next check.
        for job, _ in self._app.message_uses.conditions(message.tenant, message.name):
            self._app.router.send(MessageCame(message.tenant, job, message.name, message.key), ignore)
        if not item.is_open:
            return
        if item.what.wait and is_on_its_way:
            self._watchers.add(item, message.id)
        else:
            item.close()(Receipt(message.id))

    async def on_assigned(self, partitions: list[int]) -> None:
        database = self._app.database
        if newest := await store.newest_id(database):
            self._id_time = max(self._id_time, time_of_id(newest) + 1)
        self._loaded = []
        matches = await store.pending_matches(database, partitions)
        for start in range(0, len(matches), _LARGEST_ROUND):
            some = matches[start : start + _LARGEST_ROUND]
            variables = await store.read_variables(database, [each.message for each in some])
            self._loaded += (Delivery.stored(each, variables.get(each.message, {})) for each in some)

    def on_ready(self, partitions: list[int]) -> None:
        loaded, self._loaded = self._loaded, []
        for delivery in loaded:
            self._deliveries.add(delivery)
            self._deliveries.send(delivery)
        self._expire_by(0)

    def on_revoked(self, partitions: set[int]) -> None:
        for delivery in [each for each in self._deliveries.open if each.match.partition in partitions]:
            self._deliveries.remove(delivery)
        self._watchers.on_revoked(partitions)
        self._backlogs.on_revoked(partitions)
        for item in list(self._rounds.waiting):
            if item.is_open and item.partition in partitions:
                item.close()(Unavailable(say("the partition has moved to another server")))

    async def run(self) -> None:
        self.context.background.spawn(self._rounds.run())
        clock = self._app.clock
        while True:
            await clock.sleep_until(self._next_expiry, self._expiry_changed)
            if self._next_expiry <= clock.now():
                await self._expire_due()

    def _expire_by(self, time_ms: int) -> None:
        if time_ms < self._next_expiry:
            self._next_expiry = time_ms
            self._expiry_changed.set()

    async def _expire_due(self) -> None:
        self._next_expiry, owned = _NEVER, self.context.owned
        rows = await store.next_to_expire(self._app.database, sorted(owned), _LARGEST_ROUND) if owned else ()
        now, done = self._app.clock.now(), asyncio.Event()
        due = [(id, partition) for id, partition, expires_at in rows if expires_at <= now and partition in owned]
        for number, (id, partition) in enumerate(due, 1):
            reply = functools.partial(_set, done) if number == len(due) else ignore
            self._rounds.add(Item(Expiry(id), partition, b"", reply))
        if due:
            await done.wait()
        if len(due) == _LARGEST_ROUND:
            self._expire_by(0)
        elif rows:
            self._expire_by(max(rows[min(len(due), len(rows) - 1)][2], now + _EXPIRY_PAUSE_MS))


def _set(event: asyncio.Event, answer: object) -> None:
    event.set()
