"""The group commit. Whatever arrives during one commit forms the next, and nothing is released before its own."""

import asyncio
import functools
from collections.abc import Callable
from typing import Any, Protocol

from batonflow.actors.partitions.refusals import Refusals
from batonflow.schemas.errors import Unavailable
from batonflow.schemas.limits import COMMIT_BYTES
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.databases.database import Batch, Database, Row, StoreRefused, Table


class LeaseLost(Exception):
    """This server may no longer write for its partitions."""


class Writer(Protocol):
    """An actor that turns all it has done since the last commit into rows, just before the next."""

    def write_to(self, batch: Batch) -> int:
        """Return about how many bytes it has added."""

    def committed(self, since_s: float) -> None:
        """Nothing that the commit holds was decided before `since_s`, by the event loop's clock."""


class _Marker:
    """Writes nothing, and tells when the writers before it are committed."""

    def __init__(self) -> None:
        self.done = asyncio.Event()

    def write_to(self, batch: Batch) -> int:
        return 0

    def committed(self, since_s: float) -> None:
        self.done.set()


class Committer:
    """Writes what all of a lease's actors have done in one transaction, which fails if the lease is lost."""

    def __init__(self, database: Database, holder: str, refusals: Refusals) -> None:
        self._refusals = refusals
        self._database = database
        self._holder = holder
        self._loop = asyncio.get_running_loop()
        self._wanted = asyncio.Event()
        self._batch = Batch()
        self._writers: list[Writer] = []
        self._first_enlisted_at_s = 0.0
        self._after: list[tuple[ReplyTo, Any]] = []
        self._after_in_flight: list[tuple[ReplyTo, Any]] = []
        # Each hears of its table's refused rows, before the commit that lacks them releases anything.
        self.on_left_out: dict[Table, Callable[[Row], None]] = {}
        self.lease_safe_until_s = 0.0  # no takeover can have happened before this time

    @property
    def batch(self) -> Batch:
        """The next commit's rows. Do not keep it across an await."""
        self._wanted.set()
        return self._batch

    def enlist(self, writer: Writer) -> None:
        if not self._writers:
            self._first_enlisted_at_s = self._loop.time()
            self._wanted.set()
        self._writers.append(writer)

    def reply_after(self, reply: ReplyTo, answer: Any = None) -> None:
        """Answer once all that is written so far is committed, or with Unavailable if it may not be."""
        self._after.append((reply, answer))
        self._wanted.set()

    def after(self, effect: Callable[[], None]) -> None:
        self.reply_after(functools.partial(_unless_refused, effect))

    async def flushed(self) -> None:
        marker = _Marker()
        self.enlist(marker)
        await marker.done.wait()

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            await self._commit()  # in a frame of its own, so that an idle server holds on to nothing from it

    async def _commit(self) -> None:
        writers, self._writers, since_s, batch = self._writers, [], self._first_enlisted_at_s, self._batch
        size = 0
        for count, writer in enumerate(writers, 1):
            size += writer.write_to(batch)
            if size >= COMMIT_BYTES:  # the rest go first in the next commit
                self._writers[:0], self._first_enlisted_at_s = writers[count:], since_s
                del writers[count:]
        if not self._writers:
            self._wanted.clear()
        self._batch = Batch()
        self._after_in_flight, self._after = self._after, []
        if batch or self._loop.time() > self.lease_safe_until_s:
            try:
                held = await self._database.commit(batch, self._holder)
            except StoreRefused as refusal:
                batch, left_out = await self._refusals.leave_out(batch, refusal)
                held = await self._database.commit(batch, self._holder)
                for table, row in left_out if held else ():
                    if listener := self.on_left_out.get(table):
                        listener(row)
            if not held:
                raise LeaseLost("another server has taken over")
        else:
            await asyncio.sleep(0)
        for writer in writers:
            writer.committed(since_s)
        replies, self._after_in_flight = self._after_in_flight, []
        for reply, answer in replies:
            reply(answer)

    def on_lease_lost(self) -> None:
        for reply, _ in self._after_in_flight + self._after:
            reply(Unavailable("the server is recovering its state"))


def _unless_refused(effect: Callable[[], None], answer: Any) -> None:
    if answer is None:
        effect()
