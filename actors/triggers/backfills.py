"""Drives the backfills of every job whose partition this server owns."""

import asyncio
from collections import deque

import msgspec

from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.engine.backfills import DONE, Standing
from batonflow.engine.causes import cause_after_skip, fire_cause
from batonflow.schemas.backfills import BackfillStatus, Fire
from batonflow.schemas.errors import Overloaded, Refusal, Unavailable
from batonflow.schemas.messages.base import Message
from batonflow.schemas.messages.runs import ReadRun, StartRun
from batonflow.schemas.messages.triggers import CancelBackfill, StartBackfill
from batonflow.schemas.runs import LIVE
from batonflow.schemas.sentences import say
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.tables.backfills import BACKFILL, StoredBackfill, running_backfills, standings_of

_MOST_RUNNING = 1000
_WATCH_SECONDS = 60


class _Run(msgspec.Struct):
    id: str
    status: str = "pending"


_decode_run = msgspec.json.Decoder(_Run).decode


class Backfills(PartitionService):
    """Starts each backfill's runs in order, a few at a time, and records how it ends."""

    handles = (StartBackfill, CancelBackfill)

    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._loaded: list[StoredBackfill] = []
        self._running: dict[str, tuple[StoredBackfill, asyncio.Task[None]]] = {}

    def receive(self, message: Message, reply: ReplyTo) -> None:
        if isinstance(message, StartBackfill):
            self.context.committer.reply_after(reply, self._start(message))
            return
        assert isinstance(message, CancelBackfill)
        if found := self._running.get(message.id):
            found[1].cancel()
            self._end(found[0], "cancelled", None)
        self.context.committer.reply_after(reply)

    def _start(self, message: StartBackfill) -> str | Refusal:
        tenant, job = message.tenant, message.job
        for other, _ in self._running.values():
            if (other.tenant, other.job) == (tenant, job) and other.backfill.repeats(message.backfill):
                return other.id
        if len(self._running) >= _MOST_RUNNING:
            return Overloaded(say("too many backfills are running. Wait for some to end, or cancel them"))
        partition = message.partition(self.context.app.partitions)
        stored = StoredBackfill(message.id, tenant, job, partition, "running", None, message.backfill, message.fires)
        self.context.committer.batch.put(BACKFILL, stored.row())
        self._spawn(stored)
        return stored.id

    def _spawn(self, stored: StoredBackfill) -> None:
        self._running[stored.id] = stored, self.context.background.spawn(self._drive(stored))

    def _end(self, stored: StoredBackfill, status: BackfillStatus, error: str | None) -> None:
        del self._running[stored.id]
        stored.status, stored.error = status, error and error.replace("\0", "\ufffd")
        self.context.committer.batch.put(BACKFILL, stored.row())

    async def _drive(self, stored: StoredBackfill) -> None:
        """After a restart this begins again, and a fire that has a run finds it by its cause."""
        await self.context.committer.flushed()
        database = self.context.app.database
        waiting = deque(each for each in await standings_of(database, stored) if each.status not in DONE)
        refusals: list[str] = []
        has_failed = False
        in_order = asyncio.Lock()

        async def lane() -> None:
            nonlocal has_failed
            while True:
                async with in_order:
                    if not waiting or (has_failed and not stored.backfill.keep_going):
                        return
                    turn = waiting.popleft()
                    try:
                        run_id = await self._run_for(stored, turn)
                    except Refusal as refusal:
                        refusals.append(f"the run for {turn.business_date} was refused: {refusal}")
                        has_failed = True
                        continue
                if run_id and await self._has_succeeded(stored.tenant, run_id):
                    continue
                found = await self._once_ended(stored, turn.business_date, turn.fire)
                may_yet_run = bool(waiting) and waiting[0].business_date == turn.business_date
                excused = (*DONE, "skipped") if may_yet_run else DONE
                has_failed |= any(each.status not in excused for each in found)

        await asyncio.gather(*(lane() for _ in range(stored.backfill.parallel)))
        undone = [each for each in await self._once_ended(stored) if each.status not in DONE]
        if not undone:
            self._end(stored, "succeeded", None)
        elif not refusals and not any(each.decider for each in undone):
            self._spawn(stored)  # what stopped it has been put right meanwhile
        else:
            self._end(stored, "failed", next((each.fault for each in undone if each.decider), None) or refusals[0])

    async def _run_for(self, stored: StoredBackfill, turn: Standing) -> str | None:
        """Start the fire's run, unless it has one that did some work."""
        if (fire := turn.fire) is None or turn.status not in ("not_started", "skipped"):
            return None
        asked, when = stored.backfill, (fire.business_date, fire.instant * 1000)
        cause = cause_after_skip(turn.run.id) if turn.run else fire_cause(fire.trigger, fire.instant, asked.key)
        variables = dict(asked.variables[fire.trigger])
        start = StartRun(stored.tenant, stored.job, cause, variables, *when, fire.trigger, asked.user, brief=True)
        start.followers = (asked.key or "") if asked.dependants else None
        return (await self._ask(start)).id

    async def _once_ended(
        self, stored: StoredBackfill, day: str | None = None, fire: Fire | None = None
    ) -> list[Standing]:
        """The standings of a fire, a date or the whole backfill, when no live run is left to decide them."""
        while True:
            found = await standings_of(self.context.app.database, stored, day)
            found = [each for each in found if fire in (None, each.fire)]
            live = next((each.decider for each in found if each.status in LIVE), None)
            if live is None:
                return found
            await self._has_succeeded(stored.tenant, live.id)

    async def _has_succeeded(self, tenant: str, run_id: str) -> bool:
        """Wait for the run to end."""
        run = _Run(run_id)
        try:
            while run.status in LIVE:
                run = await self._ask(ReadRun(run_id, tenant, _WATCH_SECONDS))
        except Refusal:
            await asyncio.sleep(1)  # it is deleted or unreadable, and the caller reads its status from the database
        return run.status == "succeeded"

    async def _ask(self, message: Message) -> _Run:
        while True:
            try:
                return _decode_run(await self.context.app.router.ask(message))
            except (Unavailable, Overloaded):
                await asyncio.sleep(1)

    async def on_assigned(self, partitions: list[int]) -> None:
        self._loaded = await running_backfills(self.context.app.database, partitions)

    def on_ready(self, partitions: list[int]) -> None:
        while self._loaded:
            self._spawn(self._loaded.pop())

    def on_revoked(self, partitions: set[int]) -> None:
        for id in [id for id, (stored, _) in self._running.items() if stored.partition in partitions]:
            self._running.pop(id)[1].cancel()
