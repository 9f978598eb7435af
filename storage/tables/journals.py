"""Runs' journals, their snapshots, and the past visits that a snapshot leaves out."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal

import msgspec

from batonflow.schemas.runs import VisitView
from batonflow.schemas.values import encode_json
from batonflow.storage.databases.database import Row, Session, Table

JOURNAL = Table("journal", {"run": "text", "sequence": "integer", "format": "integer", "events": "bytea"}, 2)
SNAPSHOT = Table("snapshot", {"run": "text", "sequence": "integer", "format": "integer", "state": "bytea"})
PAST_VISITS = Table("past_visits", {"run": "text", "stretch": "integer", "id": "text", "views": "bytea"}, 3)

ROWS_AT_A_TIME = 100
STRETCH = 1000

Stretches = list[tuple[int, bytes]]
"""Visits as they are stored, each lot with the number of its stretch."""

_BEGINNINGS = f"""
    SELECT journal.run, journal.format, events, snapshot.sequence,
        CASE journal.sequence WHEN 0 THEN (SELECT status FROM run AS listed WHERE listed.id = journal.run) END
    FROM journal LEFT JOIN snapshot USING (run)
    WHERE journal.run = ANY($1) AND journal.sequence < {ROWS_AT_A_TIME}
    AND (journal.sequence = 0 OR snapshot.sequence IS NULL) ORDER BY journal.run, journal.sequence
"""
_FIRST_ROWS = "SELECT run, format, events FROM journal WHERE run = ANY($1) AND sequence = 0"
_ROWS_FROM = f"""
    SELECT run, format, events FROM journal WHERE run = $1 AND sequence >= $2 ORDER BY sequence LIMIT {ROWS_AT_A_TIME}
"""
_SNAPSHOT = "SELECT sequence, state FROM snapshot WHERE run = $1 AND format = $2"
_PAST_VISITS = "SELECT views FROM past_visits WHERE run = $1 AND stretch = $2 ORDER BY id"
_decode_views = msgspec.json.Decoder(list[VisitView], float_hook=Decimal).decode


async def read_beginnings(session: Session, run_ids: list[str]) -> dict[str, list[Row]]:
    """Each run's first rows of (run, format, events, where its snapshot is, status). With a snapshot it gets one."""
    journals: dict[str, list[Row]] = {}
    for row in await session.fetch(_BEGINNINGS, run_ids):
        journals.setdefault(row[0], []).append(row)
    return journals


def is_whole(beginning: list[Row]) -> bool:
    return len(beginning) < ROWS_AT_A_TIME and beginning[0][3] is None


def is_listed_as_terminated(beginning: list[Row]) -> bool:
    return bool(beginning[0][4] == "terminated")


async def read_first_rows(session: Session, run_ids: list[str]) -> Sequence[Row]:
    return await session.fetch(_FIRST_ROWS, run_ids)


async def read_rows(session: Session, run_id: str, sequence: int) -> Sequence[Row]:
    """The next rows of (run, format, events), from this one on."""
    return await session.fetch(_ROWS_FROM, run_id, sequence)


async def read_snapshot(session: Session, run_id: str, format: int) -> Sequence[Row]:
    """One row of (sequence, state), or none."""
    return await session.fetch(_SNAPSHOT, run_id, format)


def pack_visits(views: Iterable[VisitView]) -> Stretches:
    stretches = defaultdict(list)
    for view in views:
        stretches[view.visit // STRETCH].append(encode_json(view))
    return [(stretch, zlib.compress(b"[%b]" % b",".join(each), 1)) for stretch, each in stretches.items()]


async def read_past_visits(session: Session, run_id: str, stretch: int, unstored: Stretches) -> list[VisitView]:
    lots = [row[0] for row in await session.fetch(_PAST_VISITS, run_id, stretch)]
    lots += [lot for number, lot in unstored if number == stretch]
    return [view for lot in lots for view in _decode_views(zlib.decompress(lot))]
