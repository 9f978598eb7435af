"""Publishes runs' changes of status, at least once: each commit stores its own in one row, until they are out."""

import asyncio
import functools
from collections import deque
from collections.abc import Awaitable, Callable

import msgspec

from batonflow.actors.ids import Ids
from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.engine.machine.state import Run
from batonflow.engine.machine.step import Step
from batonflow.engine.timestamps import iso
from batonflow.schemas.events import StatusChanged
from batonflow.schemas.limits import MIB
from batonflow.schemas.messages.base import partition_of_run
from batonflow.schemas.public import StatusEvent
from batonflow.schemas.sentences import plain
from batonflow.storage.databases.database import Batch
from batonflow.storage.tables.outbox import STATUS_EVENT, unpublished

_GATHER_SECONDS = 0.05  # makes few and large batches, and few commits just to delete them
_MOST_HELD_BYTES = 4 * MIB
_PAGE_ROWS = 100
_LONGEST_ERROR = 2000

_encode = msgspec.json.Encoder(enc_hook=plain).encode
Stored = tuple[str, bytes | bytearray]


class StatusEvents(PartitionService):
    """Stores status events, and hands them to `publish` as lines: a subject, its body, the next subject and so on."""

    def __init__(self, context: PartitionContext, publish: Callable[[list[bytes]], Awaitable[None]]) -> None:
        super().__init__(context)
        self._publish_lines = publish
        self._ids = Ids()
        self._batch: Batch | None = None
        self._lines = bytearray()
        self._held: deque[Stored] = deque()
        self._held_bytes = 0
        self._behind = False  # some rows are in the database alone
        self._wanted = asyncio.Event()
        context.observers.append(self._observe)

    def _observe(self, step: Step) -> None:
        changes = [event for event in step.events if type(event) is StatusChanged]
        for sequence, change in enumerate(changes, step.run.turn - len(changes) + 1):
            self._record(step.run, change, sequence)

    def _record(self, run: Run, change: StatusChanged, sequence: int) -> None:
        spec, committer = run.spec, self.context.committer
        if (batch := committer.batch) is not self._batch:
            # The row's last column goes on growing until the commit's last run is written.
            self._batch, self._lines = batch, bytearray()
            row_id = self._ids.new(change.at)
            self._batch.insert(STATUS_EVENT, (row_id, partition_of_run(run.id), self._lines))
            committer.after(functools.partial(self._hold, row_id, self._lines))
        event = StatusEvent(
            run.id,
            sequence,
            spec.tenant,
            spec.job,
            change.status,
            spec.business_date,
            iso(change.at),
            change.gate if change.status == "pending" else None,
            change.error.message[:_LONGEST_ERROR] if change.error else None,
            spec.caller.run_id if spec.caller else None,
        )
        self._lines += f"batonflow.events.{spec.tenant}.{spec.job}.{change.status}\n".encode() + _encode(event) + b"\n"

    def _hold(self, row_id: str, lines: bytearray) -> None:
        if self._behind or self._held_bytes > _MOST_HELD_BYTES:
            self._behind = True
        else:
            self._held.append((row_id, lines))
            self._held_bytes += len(lines)
        self._wanted.set()

    def on_ready(self, partitions: list[int]) -> None:
        self._behind = True
        self._wanted.set()

    async def run(self) -> None:
        while True:
            await self._wanted.wait()
            await asyncio.sleep(_GATHER_SECONDS)
            self._wanted.clear()
            await self._publish_held()
            if self._behind:
                await self._catch_up()

    async def _publish_held(self) -> None:
        rows = list(self._held)
        await self._publish(rows)
        for _ in rows:
            self._held_bytes -= len(self._held.popleft()[1])

    async def _catch_up(self) -> None:
        context, after = self.context, ""
        await context.committer.flushed()  # so that what has just been published is not read back
        self._behind = False
        while context.owned:
            rows = await unpublished(context.app.database, sorted(context.owned), after, _PAGE_ROWS)
            held = {row_id for row_id, _ in self._held}
            await self._publish([(row_id, lines) for row_id, lines in rows if row_id not in held])
            if len(rows) < _PAGE_ROWS:
                return
            after = rows[-1][0]

    async def _publish(self, rows: list[Stored]) -> None:
        await self._publish_lines(b"".join(lines for _, lines in rows).split(b"\n"))
        for row_id, _ in rows:
            self.context.committer.batch.delete(STATUS_EVENT, row_id)
