"""Backfills. Their progress is not stored: it is read from the runs that their fires have caused."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec

from batonflow.engine import backfills
from batonflow.engine.causes import cause_after_skip, fire_cause
from batonflow.engine.timestamps import iso
from batonflow.schemas.backfills import Backfill, BackfillRun, BackfillStatus, BackfillSummary, BackfillView, Fire
from batonflow.schemas.errors import NotFound
from batonflow.schemas.values import encode_json
from batonflow.storage.databases.database import Row, Session, Table, readable
from batonflow.storage.tables.runs import cause_digest, runs_caused_by

BACKFILL = Table(
    "backfill",
    {
        "id": "text",
        "tenant": "text",
        "job": "text",
        "part": "integer",
        "status": "text",
        "error": "text",
        "body": "bytea",
        "fires": "bytea",
    },
)
_COLUMNS = "id, tenant, job, part, status, error, body"
_decode_body = msgspec.json.Decoder(Backfill, float_hook=Decimal).decode
_decode_fires = msgspec.json.Decoder(list[Fire]).decode

_RUNNING_BACKFILLS = f"SELECT {_COLUMNS}, fires FROM backfill WHERE status = 'running' AND part = ANY($1)"
_READ_BACKFILL = f"SELECT {_COLUMNS}, fires FROM backfill WHERE tenant = $1 AND job = $2 AND id = $3"
_LIST_PAGE = f"SELECT {_COLUMNS} FROM backfill WHERE tenant = $1 AND job = $2 AND id < $3 ORDER BY id DESC LIMIT $4"
_READ_HISTORY = """
    SELECT id, status, business_date, trigger_name, rerun_of, parent, error, message_key, message_digest FROM run
    WHERE tenant = $1 AND job = $2 AND business_date BETWEEN $3 AND $4
    AND status IN ('pending', 'running', 'succeeded', 'failed', 'terminated', 'skipped')
    AND NOT EXISTS (SELECT 1 FROM early_run WHERE run = id)
    UNION ALL
    SELECT id, CASE status WHEN 'succeeded' THEN 'deleted' ELSE status END, business_date, trigger_name, rerun_of,
        parent, 'retention has deleted it. Start the date by hand, or give the backfill a key',
        message_key, message_digest
    FROM deleted_run WHERE tenant = $1 AND job = $2 AND business_date BETWEEN $3 AND $4
    AND NOT EXISTS (SELECT 1 FROM early_run WHERE run = id)
"""


@dataclass
class StoredBackfill:
    """A backfill's row, decoded."""

    id: str
    tenant: str
    job: str
    partition: int
    status: BackfillStatus
    error: str | None
    backfill: Backfill
    fires: list[Fire]

    def row(self) -> tuple[Any, ...]:
        body, fires = encode_json(self.backfill), encode_json(self.fires)
        return self.id, self.tenant, self.job, self.partition, self.status, self.error, body, fires

    def follow(self, found: list[backfills.Standing]) -> None:
        """One that failed has succeeded once reruns have put every date right."""
        if self.status == "failed" and all(each.status in backfills.DONE for each in found):
            self.status, self.error = "succeeded", None

    def summary(self) -> BackfillSummary:
        asked = self.backfill
        dates, outcome, created = (asked.first, asked.last), (self.status, self.error), iso(asked.created_at)
        return BackfillSummary(self.id or None, self.job, *dates, *outcome, asked.parallel, asked.user, created)


def _stored(row: Row) -> StoredBackfill:
    id, tenant, job, partition, status, error, body, *fires = row
    listed = _decode_fires(fires[0]) if fires else []
    return StoredBackfill(id, tenant, job, partition, status, error, _decode_body(body), listed)


async def running_backfills(session: Session, partitions: list[int]) -> list[StoredBackfill]:
    return readable(await session.fetch(_RUNNING_BACKFILLS, partitions), _stored, "a backfill")


async def read_backfill(session: Session, tenant: str, job: str, id: str) -> StoredBackfill:
    rows = await session.fetch(_READ_BACKFILL, tenant, job, id)
    if not rows:
        raise NotFound(f"job {job} has no backfill {id}")
    return _stored(rows[0])


async def list_backfills(
    session: Session, tenant: str, job: str, before: str | None, limit: int
) -> list[BackfillSummary]:
    summaries = []
    for stored in readable(await session.fetch(_LIST_PAGE, tenant, job, before or "g", limit), _stored, "a backfill"):
        if stored.status == "failed":
            stored = await read_backfill(session, tenant, job, stored.id)
            stored.follow(await standings_of(session, stored))
        summaries.append(stored.summary())
    return summaries


async def _read_history(session: Session, stored: StoredBackfill, first: str, last: str) -> backfills.History:
    return backfills.History(
        backfills.KnownRun(*row) for row in await session.fetch(_READ_HISTORY, stored.tenant, stored.job, first, last)
    )


async def _runs_of_fires(session: Session, stored: StoredBackfill, fires: list[Fire]) -> list[list[str]]:
    """Each fire's runs: the one that it caused, and any that followed because that was skipped."""
    by_fire: list[list[str]] = [[] for _ in fires]
    causes = {
        fire_cause(fire.trigger, fire.instant, stored.backfill.key): runs
        for fire, runs in zip(fires, by_fire, strict=True)
    }
    while causes:
        wanted = {cause_digest(stored.tenant, stored.job, cause): runs for cause, runs in causes.items()}
        causes = {}
        for digest, run_id in (await runs_caused_by(session, list(wanted))).items():
            wanted[digest].append(run_id)
            causes[cause_after_skip(run_id)] = wanted[digest]
    return by_fire


async def standings_of(session: Session, stored: StoredBackfill, day: str | None = None) -> list[backfills.Standing]:
    """In order, for one business date or for all."""
    asked = stored.backfill
    fires = [fire for fire in stored.fires if day in (None, fire.business_date)]
    # Read first, so that a run which the history lacks has been deleted, and is not merely new.
    caused = [runs[-1] if runs else None for runs in await _runs_of_fires(session, stored, fires)]
    history = await _read_history(session, stored, day or asked.first, day or asked.last)
    left_out = [backfills.standing_of_left_out(asked, each, history) for each in asked.left_out if day in (None, each)]
    return sorted(backfills.standings(asked, fires, caused, history) + left_out, key=lambda each: each.business_date)


async def dates_run_otherwise(session: Session, stored: StoredBackfill, other_triggers: set[str]) -> dict[str, str]:
    """Dates that it would start a run for, with one that they already have."""
    history = await _read_history(session, stored, stored.backfill.first, stored.backfill.last)
    by_fire = await _runs_of_fires(session, stored, stored.fires)
    wanted = {
        fire.business_date
        for fire, runs in zip(stored.fires, by_fire, strict=True)
        if not runs or history.latest(runs[-1]).status == "skipped"
    }
    found = backfills.runs_otherwise(history, {run for runs in by_fire for run in runs}, other_triggers)
    return {day: found[day] for day in sorted(wanted & found.keys())}


async def view_of(session: Session, stored: StoredBackfill) -> BackfillView:
    found = await standings_of(session, stored)
    stored.follow(found)
    runs = []
    for day, fire, own, decider in found:
        if fire:
            run = own if own and own.status == "skipped" else decider
            run_id, status = (run.id, run.status) if run else (None, "not_started")
            zone = stored.backfill.timezones.get(fire.trigger)
            runs.append(BackfillRun(day, iso(fire.instant * 1000), fire.trigger, run_id, status, zone))
    return BackfillView(
        **msgspec.structs.asdict(stored.summary()),
        total=len(runs),
        counts=dict(Counter(run.status for run in runs)),
        runs=runs,
        left_out=stored.backfill.left_out,
        overlap=stored.backfill.overlap,
        once=stored.backfill.once,
    )
