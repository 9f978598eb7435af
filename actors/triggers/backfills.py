"""Drives the backfills of every job whose home partition this server owns."""

import asyncio
from collections import deque
from typing import Any

import msgspec

from actors.partitions.resident import Home, Resident
from schemas.backfills import BackfillStatus, Fire
from schemas.errors import NotFound, Overloaded, Refusal, Unavailable
from schemas.messages.base import Message
from schemas.messages.runs import ReadRun, StartRun
from schemas.messages.triggers import CancelBackfill, StartBackfill
from schemas.runs import LIVE
from transport.bus.router import Reply
from transport.store.backfills import BACKFILL, StoredBackfill, running_backfills, runs_of

_MOST_RUNNING = 1000
_WATCH_SECONDS = 60
_DONE = ("succeeded", "skipped", "deleted")


class _Run(msgspec.Struct):
    id: str
    status: str = "pending"


_decode_run = msgspec.json.Decoder(_Run).decode


class Backfills(Resident):
    handles = (StartBackfill, CancelBackfill)

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._loaded: list[StoredBackfill] = []
        self._running: dict[str, tuple[StoredBackfill, asyncio.Task[None]]] = {}

    def receive(self, message: Message, reply: Reply) -> None:
        if isinstance(message, StartBackfill):
            self.home.committer.reply_after(reply, self._start(message))
            return
        assert isinstance(message, CancelBackfill)
        if found := self._running.get(message.id):
            found[1].cancel()
            self._end(found[0], "cancelled", None)
        self.home.committer.reply_after(reply)

    def _start(self, message: StartBackfill) -> str | Refusal:
        tenant, job = message.tenant, message.job
        for other, _ in self._running.values():
            if (other.tenant, other.job) == (tenant, job) and other.backfill.repeats(message.backfill):
                return other.id
        if len(self._running) >= _MOST_RUNNING:
            return Overloaded("too many backfills are running. Wait for some to end, or cancel them")
        partition = message.partition(self.home.services.partitions)
        stored = StoredBackfill(message.id, tenant, job, partition, "running", None, message.backfill, message.fires)
        self.home.committer.batch.put(BACKFILL, stored.row())
        self._spawn(stored)
        return stored.id

    def _spawn(self, stored: StoredBackfill) -> None:
        self._running[stored.id] = stored, self.home.background.spawn(self._drive(stored))

    def _end(self, stored: StoredBackfill, status: BackfillStatus, error: str | None) -> None:
        del self._running[stored.id]
        stored.status, stored.error = status, error and error.replace("\0", "\ufffd")
        self.home.committer.batch.put(BACKFILL, stored.row())

    async def _drive(self, stored: StoredBackfill) -> None:
        """After a restart this begins again, and a fire that has a run finds it by its cause."""
        await self.home.committer.flushed()
        runs = await runs_of(self.home.services.database, stored)
        waiting = deque(fire for fire, run in zip(stored.fires, runs, strict=True) if run.status not in _DONE)
        errors: list[str] = []
        in_order = asyncio.Lock()

        async def lane() -> None:
            while True:
                async with in_order:
                    if not waiting or (errors and not stored.backfill.keep_going):
                        return
                    fire = waiting.popleft()
                    try:
                        run = await self._ask(_start_of(stored, fire))
                    except Refusal as refusal:
                        errors.append(f"the run for {fire.business_date} was refused: {refusal}")
                        continue
                if (status := await self._outcome(stored.tenant, run)) not in _DONE:
                    errors.append(f"run {run.id} for {fire.business_date} is {status}")

        await asyncio.gather(*(lane() for _ in range(stored.backfill.parallel)))
        self._end(stored, "failed" if errors else "succeeded", errors[0] if errors else None)

    async def _outcome(self, tenant: str, run: _Run) -> str:
        try:
            while run.status in LIVE:
                run = await self._ask(ReadRun(run.id, tenant, _WATCH_SECONDS))
        except Refusal as refusal:
            return "deleted" if isinstance(refusal, NotFound) else "unreadable"
        return run.status

    async def _ask(self, message: Message) -> _Run:
        while True:
            try:
                return _decode_run(await self.home.services.router.ask(message))
            except (Unavailable, Overloaded):
                await asyncio.sleep(1)

    async def adopt(self, partitions: list[int]) -> None:
        self._loaded = await running_backfills(self.home.services.database, partitions)

    def adopted(self, partitions: list[int]) -> None:
        while self._loaded:
            self._spawn(self._loaded.pop())

    def drop(self, partitions: set[int]) -> None:
        for id in [id for id, (stored, _) in self._running.items() if stored.partition in partitions]:
            self._running.pop(id)[1].cancel()


def _start_of(stored: StoredBackfill, fire: Fire) -> StartRun:
    asked = stored.backfill
    variables: dict[str, Any] = dict(asked.variables[fire.trigger])
    when = fire.business_date, fire.instant * 1000
    return StartRun(
        stored.tenant, stored.job, fire.cause(asked.key), variables, *when, fire.trigger, asked.user, brief=True
    )
