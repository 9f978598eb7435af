"""Turns what runs have done into rows: events and messages that refer to large values, and snapshots."""

import functools
import zlib
from collections.abc import Iterable
from typing import Any, TypeVar

from batonflow.actors.ids import Ids
from batonflow.actors.partitions.service import PartitionContext
from batonflow.engine.machine.snapshots import SNAPSHOT_FORMAT, write_snapshot
from batonflow.engine.machine.state import Run
from batonflow.schemas.events import FORMAT, FORMAT_WITH_REFERENCES, Event
from batonflow.schemas.limits import MIB
from batonflow.schemas.messages.base import Message, partition_of_run
from batonflow.schemas.messages.runs import ChildChanged, StartRun
from batonflow.schemas.references import HOLD_VALUES, LARGE_BYTES, with_values
from batonflow.schemas.values import Variables, encode_json
from batonflow.storage.databases.database import Batch, Row, Table
from batonflow.storage.large_values import LARGE_VALUE, LargeValues
from batonflow.storage.replaying import Stored, forget
from batonflow.storage.tables.journals import JOURNAL, PAST_VISITS, SNAPSHOT

Referring = TypeVar("Referring", StartRun, ChildChanged)
SNAPSHOT_EVERY_EVENTS = 5000
_SNAPSHOT_EVERY_BYTES = 8 * MIB  # of large values, which loading has to read
_FEW_BYTES = 65_536  # of variables. With no more, events are first tried as they are


def snapshot_is_due(stored: Stored) -> bool:
    """A large state is written less often, so that all snapshots together cost no more than the journal."""
    return (
        stored.events >= SNAPSHOT_EVERY_EVENTS and stored.events >= stored.snapshot_bytes // 4
    ) or stored.value_bytes >= _SNAPSHOT_EVERY_BYTES + stored.snapshot_bytes * 32


class JournalWriter:
    """It remembers which values are stored, which holds only as long as no commit fails."""

    def __init__(self, context: PartitionContext) -> None:
        self._context = context
        self._ids = Ids()
        self._trees: dict[str, LargeValues] = {}
        self._used: set[str] = set()  # since the last sweep
        self._value_bytes = 0  # written for the row or message at hand

    def values_of(self, root: str) -> LargeValues:
        self._used.add(root)
        return self._trees.get(root) or self._trees.setdefault(root, LargeValues(root))

    def sweep(self, roots: Iterable[str]) -> None:
        """Let go of the values of trees that are not in use. `roots` are those of the runs in memory."""
        if self._trees:
            wanted = self._used.union(roots)
            self._trees = {root: values for root, values in self._trees.items() if root in wanted}
        self._used = set()

    def measure(self, run: Run, variables: Variables) -> tuple[int, int]:
        return self.values_of(run.share.tree).measure(variables)

    def is_stored(self, run: Run, value: Any) -> bool:
        return self.values_of(run.share.tree).holds(value)

    async def resolved(self, message: Referring) -> Referring:
        """The message with its values, where it has references. Raises ValueError if one is missing."""
        assert message.values_of
        [whole] = await self.values_of(message.values_of).resolved(self._context.app.database, [message])
        whole.values_of = None
        return whole

    def write_events(self, batch: Batch, run: Run, stored: Stored, events: list[Event]) -> int:
        """Return how many bytes that took."""
        format, body, size = FORMAT, encode_json(events) if run.variable_bytes < _FEW_BYTES else b"", 0
        if not body or (len(body) >= LARGE_BYTES and max(map(len, map(encode_json, events))) >= LARGE_BYTES):
            values = self.values_of(run.share.tree)
            references, stored_before, self._value_bytes = values.references, values.bytes_stored, 0
            refer = functools.partial(values.refer, run.id, functools.partial(self._store, values))
            referring = [with_values(event, refer) if type(event) in HOLD_VALUES else event for event in events]
            if values.references > references:
                format, body, size = FORMAT_WITH_REFERENCES, b"", self._value_bytes
                stored.value_bytes += values.bytes_stored - stored_before
            body = body or encode_json(referring)
        batch.insert(JOURNAL, (run.id, stored.sequence, format, body))
        stored.sequence += 1
        stored.events += len(events)
        return size + len(body)

    def write_message(self, run: Run, message: Message) -> int:
        self._value_bytes = 0
        if isinstance(message, StartRun | ChildChanged) and message.variables:
            values = self.values_of(run.share.tree)
            references = values.references
            message = with_values(
                message, functools.partial(values.refer, run.id, functools.partial(self._store, values))
            )
            message.values_of = values.root if values.references > references else None
        return self._value_bytes + self._context.outbox.enqueue(partition_of_run(run.id), message)

    def _store(self, values: LargeValues, columns: Row) -> str:
        """The row goes in the very next commit, so that any run of the tree may refer to it."""
        id = self._ids.new(self._context.app.clock.now())
        self._context.committer.batch.insert(LARGE_VALUE, (values.root, id, *columns))
        self._value_bytes += len(columns[-1])
        return id

    def take_snapshot(self, run: Run, stored: Stored) -> list[tuple[Table, Row]]:
        """All of the run's events must have been written. Return the rows to put in one commit."""
        forget(run, stored)
        values = self.values_of(run.share.tree)
        store = functools.partial(self._store, values)
        state = encode_json(write_snapshot(run, functools.partial(values.id_of, run.id, store)))
        rows: list[tuple[Table, Row]] = [
            (SNAPSHOT, (run.id, stored.sequence, SNAPSHOT_FORMAT, zlib.compress(state, 1)))
        ]
        for stretch, views in stored.past_visits:
            rows.append((PAST_VISITS, (run.id, stretch, self._ids.new(self._context.app.clock.now()), views)))
        stored.events, stored.value_bytes, stored.snapshot_bytes, stored.past_visits = 0, 0, len(state), []
        return rows
