"""Backfills. Their progress is not stored: it is read from the runs that their fires have caused."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec

from engine.machine.view import iso
from schemas.backfills import Backfill, BackfillRun, BackfillStatus, BackfillSummary, BackfillView, Fire
from schemas.errors import NotFound
from schemas.values import encode_json
from transport.store.database import Row, Session, Table
from transport.store.runs import cause_digest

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


@dataclass
class StoredBackfill:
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

    def summary(self) -> BackfillSummary:
        asked = self.backfill
        outcome = self.status, self.error
        return BackfillSummary(
            self.id or None,
            self.job,
            asked.first,
            asked.last,
            *outcome,
            asked.parallel,
            asked.user,
            iso(asked.created_at),
        )


def _stored(row: Row) -> StoredBackfill:
    id, tenant, job, partition, status, error, body, *fires = row
    listed = _decode_fires(fires[0]) if fires else []
    return StoredBackfill(id, tenant, job, partition, status, error, _decode_body(body), listed)


async def running_backfills(session: Session, partitions: list[int]) -> list[StoredBackfill]:
    sql = f"SELECT {_COLUMNS}, fires FROM backfill WHERE status = 'running' AND part = ANY($1)"
    return list(map(_stored, await session.fetch(sql, partitions)))


async def read_backfill(session: Session, tenant: str, job: str, id: str) -> StoredBackfill:
    sql = f"SELECT {_COLUMNS}, fires FROM backfill WHERE tenant = $1 AND job = $2 AND id = $3"
    rows = await session.fetch(sql, tenant, job, id)
    if not rows:
        raise NotFound(f"job {job} has no backfill {id}")
    return _stored(rows[0])


async def list_backfills(
    session: Session, tenant: str, job: str, before: str | None, limit: int
) -> list[BackfillSummary]:
    sql = f"SELECT {_COLUMNS} FROM backfill WHERE tenant = $1 AND job = $2 AND id < $3 ORDER BY id DESC LIMIT $4"
    return [_stored(row).summary() for row in await session.fetch(sql, tenant, job, before or "g", limit)]


async def runs_of(session: Session, stored: StoredBackfill) -> list[BackfillRun]:
    """One for each fire, in order."""
    digests = [cause_digest(stored.tenant, stored.job, fire.cause(stored.backfill.key)) for fire in stored.fires]
    sql = """
        SELECT digest, cause.run, coalesce(status, 'deleted') FROM cause LEFT JOIN run ON run.id = cause.run
        WHERE digest = ANY($1)
    """
    found = {row[0]: (row[1], row[2]) for row in await session.fetch(sql, digests)}
    return [
        BackfillRun(
            fire.business_date, iso(fire.instant * 1000), fire.trigger, *found.get(digest, (None, "not_started"))
        )
        for fire, digest in zip(stored.fires, digests, strict=True)
    ]


async def dates_run_otherwise(session: Session, stored: StoredBackfill, other_triggers: set[str]) -> dict[str, str]:
    """Dates that it would start a run for, with one that they already have: started by hand, or before an edit."""
    runs = await runs_of(session, stored)
    own, wanted = {run.run for run in runs}, {run.business_date for run in runs if run.run is None}
    sql = """
        SELECT business_date, id, trigger_name FROM run WHERE tenant = $1 AND job = $2
        AND business_date BETWEEN $3 AND $4 AND status IN ('pending', 'running', 'succeeded', 'failed')
        ORDER BY business_date, id
    """
    rows = await session.fetch(sql, stored.tenant, stored.job, stored.backfill.first, stored.backfill.last)
    return {day: id for day, id, trigger in rows if day in wanted and id not in own and trigger not in other_triggers}


async def view_of(session: Session, stored: StoredBackfill) -> BackfillView:
    runs = await runs_of(session, stored)
    counts = dict(Counter(run.status for run in runs))
    return BackfillView(
        **msgspec.structs.asdict(stored.summary()),
        total=len(runs),
        counts=counts,
        runs=runs,
        left_out=stored.backfill.left_out,
    )
