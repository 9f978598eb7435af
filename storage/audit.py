"""The audit log. An entry names what changed and never holds a text value, so no secret can reach it."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import msgspec

from batonflow.engine.timestamps import iso
from batonflow.schemas.access import AuditedRun, AuditEntry, AuditQuery
from batonflow.schemas.messages.runs import Act, AuditRow
from batonflow.schemas.runs import RunSpec
from batonflow.schemas.values import Variables, encode_json, normalise
from batonflow.storage.databases.database import Batch, Database, Row, Session, Table

SYSTEM_USER = "(system)"
UNCONFIRMED = "outcome not confirmed"
AUDIT = Table(
    "audit",
    {
        "tenant": "text",
        "id": "text",
        "made_at": "bigint",
        "who": "text",
        "action": "text",
        "subject": "text",
        "entry": "bytea",
    },
    2,
)

_DELETE_ENTRY = "DELETE FROM audit WHERE tenant = $1 AND id = $2 AND number IS NULL"  # a sealed entry stays
_ADD_ENTRY = f"INSERT INTO audit ({', '.join(AUDIT.columns)}) VALUES ($1, $2, $3, $4, $5, $6, $7)"


@dataclass(slots=True)
class Intent:
    """Who is doing what, and why."""

    tenant: str
    action: str
    at: int
    user: str = SYSTEM_USER
    via: str = ""
    address: str = ""
    request: str = ""
    reason: str = ""
    notes: list[str] = field(default_factory=list)
    run: AuditedRun | None = None
    unconfirmed: str | None = None  # the id of the entry that was written ahead, while that stands
    over: bool = False
    signed_in: bool = False  # the caller was known when the request began


_intent: ContextVar[Intent | None] = ContextVar("intent", default=None)


@contextlib.contextmanager
def acting(intent: Intent) -> Iterator[None]:
    """Catalog changes within the block are recorded as this intent's."""
    previous = _intent.set(intent)
    try:
        yield
    finally:
        intent.over = True  # tasks that were started meanwhile keep a copy of the variable
        _intent.reset(previous)


def current_intent() -> Intent | None:
    intent = _intent.get()
    return None if intent is None or intent.over else intent


def identify(user: str, tenant: str, via: str) -> None:
    """Name a caller who was unknown when the request began, as at a login."""
    if intent := current_intent():
        intent.user, intent.tenant, intent.via = user, tenant, via


def note(text: str) -> None:
    """Add a detail that is known not to be secret to this request's entry."""
    if intent := current_intent():
        intent.notes.append(text)


def note_run(id: str, spec: RunSpec, action: str, node: str | None, variables: Variables) -> None:
    if intent := current_intent():
        intent.run = AuditedRun(id, spec.job, spec.business_date, action, node, normalise(list(variables)))


def describe(kind: str, name: str, old: Any, new: Any) -> str:
    if old is None or new is None:
        return f"{kind} {name}: {'deleted' if new is None else 'created'}"
    if not isinstance(new, msgspec.Struct) or type(old) is not type(new):
        return f"{kind} {name}: changed"
    fields = [
        f"{key} = {encode_json(value).decode()}" if isinstance(value, int) else key
        for key, value in msgspec.structs.asdict(new).items()
        if value != getattr(old, key)
    ]
    return f"{kind} {name}: changed {', '.join(fields)}"


def _row(intent: Intent, changes: list[str]) -> AuditRow:
    id, changes = f"{time.time_ns():016x}{secrets.token_hex(4)}", normalise(changes + intent.notes)
    request, reason = normalise(intent.request), normalise(intent.reason)
    entry = AuditEntry(
        id, iso(intent.at), intent.user, intent.via, intent.address, intent.action, request, changes, reason, intent.run
    )
    return intent.tenant, id, intent.at, intent.user, intent.action, subject_of(entry), encode_json(entry)


def subject_of(entry: AuditEntry) -> str:
    """The text that a search looks in. An action on a run begins it. Verifying works it out again, so it must stay."""
    return "\n".join(map(str, filter(None, [entry.run, entry.request, *entry.changes]))).replace("\0", "")


def is_filed_rightly(row: Row) -> bool:
    """Whether the columns that searches read agree with the entry. Altering one of them would hide it."""
    try:
        entry = msgspec.json.decode(row[6], type=AuditEntry)
        return (row[1], iso(row[2]), *row[3:6]) == (entry.id, entry.at, entry.user, entry.action, subject_of(entry))
    except (ValueError, TypeError, OverflowError):
        return False


def is_unconfirmed(entry: bytes) -> bool:
    return f'"changes":["{UNCONFIRMED}"'.encode() in entry


def row_of_action(row: AuditRow, act: Act, job: str, business_date: str) -> AuditRow:
    """Complete an action's entry with what only the run knows."""
    entry = msgspec.json.decode(row[6], type=AuditEntry)
    entry.run = AuditedRun(act.run_id, job, business_date, act.action, act.node, list(act.variables))
    return *row[:5], subject_of(entry), encode_json(entry)


def current_row() -> AuditRow:
    """The entry of the request in hand."""
    intent = current_intent()
    assert intent
    return _row(intent, [])


async def record(session: Session, intent: Intent, changes: list[str]) -> None:
    """It takes the place of the unconfirmed entry. Clear `intent.unconfirmed` once this is committed."""
    if intent.unconfirmed:
        await session.fetch(_DELETE_ENTRY, intent.tenant, intent.unconfirmed)
    await session.fetch(_ADD_ENTRY, *_row(intent, changes))


class AuditWriter:
    """Entries that arrive during one write share the next."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._batch = Batch()
        self._taken_back: list[tuple[str, str]] = []
        self._turn = asyncio.Lock()
        self._next: asyncio.Task[None] | None = None

    async def record(self, intent: Intent, *, confirmed: bool) -> None:
        row = _row(intent, [] if confirmed else [UNCONFIRMED])
        self._batch.insert(AUDIT, row)
        if intent.unconfirmed:
            self._taken_back.append((intent.tenant, intent.unconfirmed))
        intent.unconfirmed = None if confirmed else row[1]
        await self._written()

    async def take_back(self, intent: Intent) -> None:
        if intent.unconfirmed:
            self._taken_back.append((intent.tenant, intent.unconfirmed))
            await self._written()

    async def _written(self) -> None:
        self._next = self._next or asyncio.create_task(self._write())
        await asyncio.shield(self._next)

    async def _write(self) -> None:
        async with self._turn:
            batch, self._batch, self._next = self._batch, Batch(), None
            taken_back, self._taken_back = self._taken_back, []
            async with self._database.transaction() as transaction:
                await transaction.write(batch)
                for key in taken_back:
                    await transaction.fetch(_DELETE_ENTRY, *key)


async def read(
    session: Session, tenant: str, query: AuditQuery, since: int | None, until: int | None
) -> list[AuditEntry]:
    """Newest first, and one more than the query's limit if there are more."""
    filters = {
        "tenant = {}": tenant,
        "id < {}": query.cursor,
        "who = {}": query.user,
        "(action = {0} OR substr(subject, 1, length({0}) + 1) = {0} || ' ')": query.action,
        "replace(subject, {}, '') <> subject": query.about,
        "made_at >= {}": since,
        "made_at < {}": until,
    }
    given = {test: value for test, value in filters.items() if value is not None}
    where = " AND ".join(test.format(f"${number}") for number, test in enumerate(given, 1))
    sql = f"SELECT entry FROM audit WHERE {where} ORDER BY id DESC LIMIT {query.limit + 1}"
    return [msgspec.json.decode(row[0], type=AuditEntry) for row in await session.fetch(sql, *given.values())]
