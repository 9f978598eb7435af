"""Reading a run back from its journal, a little at a time."""

import asyncio
import functools
import logging
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from batonflow.engine.machine.forgetting import forget_visits
from batonflow.engine.machine.journal import apply_all, end_replay
from batonflow.engine.machine.snapshots import SNAPSHOT_FORMAT, restore
from batonflow.engine.machine.state import Run
from batonflow.engine.machine.view import views_of
from batonflow.schemas.events import FORMAT_WITH_REFERENCES, Created, Event, decode_events
from batonflow.schemas.pausing import REST_SECONDS, SLICE_SECONDS, in_slices
from batonflow.schemas.references import Unread, leave_unread
from batonflow.schemas.runs import RunSpec
from batonflow.schemas.values import decode_json
from batonflow.storage.catalog.flows import Plans
from batonflow.storage.databases.database import Row, Session, StoreDown
from batonflow.storage.large_values import LargeValues
from batonflow.storage.tables import journals
from batonflow.storage.tables.journals import ROWS_AT_A_TIME, Stretches

log = logging.getLogger(__name__)

Result = TypeVar("Result")
ValuesOf = Callable[[str], LargeValues]
"""Gives those of the tree with this root."""

_FORGET_EVERY_VISITS = 5000


@dataclass(slots=True)
class Stored:
    """How a run stands in the database."""

    sequence: int = 0  # the number of rows in its journal
    events: int = 0  # since its snapshot
    value_bytes: int = 0  # of the large values that those events brought
    snapshot_bytes: int = 0
    past_visits: Stretches = field(default_factory=list)  # forgotten, and not yet stored


def forget(run: Run, stored: Stored) -> None:
    stored.past_visits += journals.pack_visits(views_of(run, forget_visits(run)))


class Journals:
    """Reads runs as they are stored, without their actors. A run that does not exist gives None."""

    def __init__(self, database: Session, plans: Plans, stopwatch: Callable[[], float]) -> None:
        self._database = database
        self._plans = plans
        self._stopwatch = stopwatch
        self._rest_at_s = stopwatch() + SLICE_SECONDS

    async def in_slices(self, work: Callable[[], Result]) -> Result:
        return await in_slices(self._stopwatch, asyncio.sleep, work)

    async def rest_if_due(self) -> None:
        if self._stopwatch() > self._rest_at_s:
            await asyncio.sleep(REST_SECONDS)
            self._rest_at_s = self._stopwatch() + SLICE_SECONDS

    async def load_all(self, run_ids: list[str]) -> dict[str, Run]:
        """A long run has forgotten most of its visits."""
        beginnings = await journals.read_beginnings(self._database, run_ids) if run_ids else {}
        return {run_id: (await self.load_from(rows))[0] for run_id, rows in beginnings.items()}

    async def load(self, run_id: str) -> tuple[Run, Stored] | None:
        beginning = (await journals.read_beginnings(self._database, [run_id])).get(run_id)
        return await self.load_from(beginning) if beginning else None

    async def load_from(self, beginning: list[Row], values_of: ValuesOf | None = None) -> tuple[Run, Stored]:
        """`beginning` is what `read_beginnings` has for the run."""
        values_of = values_of or _own_values()
        if beginning[0][3] is not None:
            try:
                return await self._load(beginning, values_of, from_snapshot=True)
            except StoreDown:
                raise
            except Exception as error:
                log.warning("its snapshot is of no use, so it is replayed: %r", error, extra={"run": beginning[0][0]})
        return await self._load(beginning, values_of, from_snapshot=False)

    async def _load(self, beginning: list[Row], values_of: ValuesOf, from_snapshot: bool) -> tuple[Run, Stored]:
        await self.rest_if_due()
        run, events = await self._create(beginning[0], values_of)
        stored, rows = Stored(1), beginning[1:]
        if from_snapshot:
            await self._restore(run, stored, values_of(run.share.tree))
        else:
            apply_all(run, events[1:])
            stored.events = len(events)
        forget_at = len(run.visits) + _FORGET_EVERY_VISITS + stored.snapshot_bytes // 4
        async for events in self._events(run, stored, rows, journals.is_whole(beginning), values_of):
            apply_all(run, events)
            stored.events += len(events)
            if len(run.visits) > forget_at:  # only if no snapshot was taken, as by an earlier version
                await self.in_slices(functools.partial(forget, run, stored))
                forget_at = len(run.visits) + _FORGET_EVERY_VISITS + sum(1 for _ in run.visits)
        end_replay(run)
        return run, stored

    async def load_history(self, run_id: str) -> tuple[Run, list[Event]] | None:
        """The run with every visit, and all of its events.

        Large values that its nodes set are `Unread`. All those of a variable that a loop builds up would not fit.
        """
        values_of = _own_values()
        for first in await journals.read_first_rows(self._database, [run_id]):
            run, history = await self._create(first, values_of)
            apply_all(run, history[1:])
            async for events in self._events(run, Stored(1), [], False, values_of, unread=True):
                apply_all(run, events)
                history += events
            end_replay(run)
            return run, history
        return None

    async def read_values(self, run: Run, wanted: Iterable[Unread], most_bytes: int) -> dict[Unread, Any] | None:
        """Values from the run's history, or None if they take more than that."""
        values, found = LargeValues(run.share.tree), {}
        for each in sorted(set(wanted), key=lambda each: each.id):  # so that each is built on the one before
            await self.rest_if_due()
            found[each] = (await values.fetch(self._database, [each.id]))[each.id]
            if values.bytes_read > most_bytes:
                return None
        return found

    async def read_specs(self, run_ids: list[str]) -> dict[str, RunSpec]:
        """What each run was created from, without the rest of its journal."""
        rows = await journals.read_first_rows(self._database, run_ids)
        return {row[0]: (await self._first_events(row, LargeValues))[0].spec for row in rows}

    async def _first_events(self, row: Row, values_of: ValuesOf) -> tuple[Created, list[Event]]:
        events = _decode(row)
        assert isinstance(events[0], Created)
        if row[1] == FORMAT_WITH_REFERENCES:
            caller = events[0].spec.caller
            events = await values_of(caller.root if caller else row[0]).resolved(self._database, events)
        assert isinstance(events[0], Created)
        return events[0], events

    async def _create(self, row: Row, values_of: ValuesOf) -> tuple[Run, list[Event]]:
        created, events = await self._first_events(row, values_of)
        plan = await self._plans.get(created.spec.tenant, created.spec.job, created.spec.version)
        return Run(row[0], plan, created.spec, created.at), events

    async def _restore(self, run: Run, stored: Stored, values: LargeValues) -> None:
        [(stored.sequence, state)] = await journals.read_snapshot(self._database, run.id, SNAPSHOT_FORMAT)
        state = zlib.decompress(state)
        stored.snapshot_bytes, snapshot = len(state), decode_json(state)
        large = await values.fetch(self._database, snapshot[0])
        await self.in_slices(functools.partial(restore, run, snapshot, large))

    async def _events(
        self, run: Run, stored: Stored, rows: Sequence[Row], are_all: bool, values_of: ValuesOf, unread: bool = False
    ) -> AsyncIterator[list[Event]]:
        """Those of each row from `stored.sequence` on. `rows` are the first of them."""
        while True:
            for row in rows:
                await self.rest_if_due()
                events = _decode(row)
                if row[1] == FORMAT_WITH_REFERENCES:
                    values = values_of(run.share.tree)
                    before = values.bytes_read
                    events = await values.resolved(
                        self._database, list(map(leave_unread, events)) if unread else events
                    )
                    stored.value_bytes += values.bytes_read - before
                stored.sequence += 1
                yield events
            if are_all:
                return
            rows = await journals.read_rows(self._database, run.id, stored.sequence)
            are_all = len(rows) < ROWS_AT_A_TIME


def _own_values() -> ValuesOf:
    trees: dict[str, LargeValues] = {}
    return lambda root: trees.get(root) or trees.setdefault(root, LargeValues(root))


def _decode(row: Row) -> list[Event]:
    if row[1] > FORMAT_WITH_REFERENCES:
        raise ValueError("it was written by a newer Batonflow")
    return cast(list[Event], decode_events(row[2]))
