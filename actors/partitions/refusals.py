"""When the database refuses a group commit, finds the rows to blame, so that nothing else suffers for them."""

import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.sentences import say
from batonflow.services.app import App
from batonflow.storage.databases.database import Batch, Mode, Row, StoreRefused, Table
from batonflow.storage.tables.runs import CAUSE, RUN, tenant_and_job

log = logging.getLogger(__name__)

_FIRST_PAUSE_MS = 60_000
_LONGEST_PAUSE_MS = 3_600_000
# Records beside the runs. Their actors go on from memory, and no journal depends on them.
# A success without its `once` row is known from its run, and a resource claim that is left out is not granted.
_TABLES_TO_GO_ON_WITHOUT = (
    *("log", "audit", "status_event", "outbox", "alert", "delivery", "deadline"),
    *("trigger_state", "trigger_miss", "trigger_cursor", "early_run", "backfill"),
    *("applicant", "once", "resource_claim"),
)


class _Refused(NamedTuple):
    table: Table
    mode: Mode
    row: Row
    reason: str

    def value(self, column: str) -> Any:
        return dict(zip(self.table.columns, self.row, strict=False)).get(column)


class _Pause(NamedTuple):
    until_ms: int
    length_ms: int
    reason: str


class _OnlyTrying(Exception):
    """Rolls a transaction back."""


class Refusals:
    """The runs and causes that are set aside for a while. It outlasts a lease."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._paused: dict[str | bytes, _Pause] = {}  # by a run's id or a cause's digest
        self._alerted: dict[tuple[str, ...], int] = {}
        self.alerts: list[RaiseAlert] = []  # for whichever lease can store them

    def reason_against(self, run_or_cause: str | bytes) -> str | None:
        pause = self._paused.get(run_or_cause)
        return pause.reason if pause and self._app.clock.now() < pause.until_ms else None

    async def leave_out(self, batch: Batch, refusal: StoreRefused) -> tuple[Batch, list[tuple[Table, Row]]]:
        """The batch without its refused records, and those of them that were to be stored rather than deleted.

        If a run's own rows are refused, its state in memory is ahead of the database for good. So it is set aside and
        the refusal is raised, which makes the engine load everything else again.
        """
        refused = [each for write in batch.writes() async for each in self._find(*write)]
        of_runs = [each for each in refused if each.table.name not in _TABLES_TO_GO_ON_WITHOUT]
        for each in refused:
            if each in of_runs:
                await self._set_aside(each, batch)
            else:
                text = say(
                    "a record of the table {table} is not stored. {cause}", table=each.table.name, cause=each.reason
                )
                await self._report(each, batch, each.value("run"), text)
        if of_runs or not refused:
            raise refusal
        left_out = {id(each.row) for each in refused}
        rest = Batch()
        for table, mode, rows in batch.writes():
            rest.add(table, mode, [row for row in rows if id(row) not in left_out])
        return rest, [(each.table, each.row) for each in refused if each.mode != "delete"]

    async def reason_to_refuse(self, table: Table, row: Row) -> str | None:
        return next(iter([each.reason async for each in self._find(table, "put", [row])]), None)

    async def _find(self, table: Table, mode: Mode, rows: list[Row]) -> AsyncIterator[_Refused]:
        trial = Batch()
        trial.add(table, mode, rows)
        try:
            with contextlib.suppress(_OnlyTrying):
                async with self._app.database.transaction() as transaction:
                    await transaction.write(trial)
                    raise _OnlyTrying
        except StoreRefused as error:
            if len(rows) == 1:
                yield _Refused(table, mode, rows[0], str(error))
                return
            for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
                async for each in self._find(table, mode, half):
                    yield each

    async def _set_aside(self, refused: _Refused, batch: Batch) -> None:
        run_id = refused.value("id" if refused.table is RUN else "run")
        if run_id is None or self.reason_against(run_id):
            return
        now = self._app.clock.now()
        self._paused = {key: each for key, each in self._paused.items() if each.until_ms > now - _LONGEST_PAUSE_MS}
        # A run that was never stored would come again under another id, but with the same cause.
        for key in (run_id, *(digest for digest, run in _rows_of(batch, CAUSE) if run == run_id)):
            before = self._paused.get(key)
            length_ms = min(before.length_ms * 2, _LONGEST_PAUSE_MS) if before else _FIRST_PAUSE_MS
            self._paused[key] = _Pause(now + length_ms, length_ms, refused.reason)
        await self._report(
            refused,
            batch,
            run_id,
            say("run {id} cannot be stored, and is set aside. {cause}", id=run_id, cause=refused.reason),
        )

    async def _report(self, refused: _Refused, batch: Batch, run_id: str | None, text: str) -> None:
        """A job gets one alert an hour for each table."""
        log.error("%s", text, extra={"run": run_id} if run_id else {})
        stored = await tenant_and_job(self._app.database, run_id) if run_id else []
        new = [row[1:3] for row in _rows_of(batch, RUN) if row[0] == run_id]
        tenant, job = [*stored, *new, (refused.value("tenant"), refused.value("job"))][0]
        hour = self._app.clock.now() // _LONGEST_PAUSE_MS
        if tenant and job and self._alerted.get((tenant, job, refused.table.name)) != hour:
            self._alerted[tenant, job, refused.table.name] = hour
            key = f"not_stored:{refused.table.name}:{hour}"
            self.alerts.append(RaiseAlert(tenant, job, "not_stored", key, text, run_id if stored else None))


def _rows_of(batch: Batch, table: Table) -> list[Row]:
    return [row for each, mode, rows in batch.writes() if each is table and mode != "delete" for row in rows]
