"""Seals the audit log, so that it shows if an entry was altered or removed.

Entries are committed with their changes, by many servers at once, and a moment later each gets its place in its
tenant's chain of digests. One record, the seal, has the end of every chain and is signed with the data key. So someone
who can write to the database, but lacks the secret key, can neither make a chain anew nor shorten it.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import NamedTuple

import msgspec

from batonflow.schemas.audit_chain import Link, next_digest
from batonflow.storage.audit import AUDIT, is_unconfirmed
from batonflow.storage.databases.database import Batch, Database, Row, Session, Table
from batonflow.storage.tables.settings import read_setting, write_setting
from batonflow.storage.vault import Vault

log = logging.getLogger(__name__)

_SETTING = "audit_seal"
_AT_A_TIME = 500
_UNCONFIRMED_MS = 300_000  # by then its request is over, and the entry is there to stay
_SEALED = Table("audit", AUDIT.columns | {"number": "bigint", "digest": "text"}, AUDIT.key_size)
_COLUMNS = ", ".join(AUDIT.columns)

_UNSEALED = f"SELECT {_COLUMNS} FROM audit WHERE number IS NULL ORDER BY id LIMIT {_AT_A_TIME}"
_LOCK = "INSERT INTO setting VALUES ($1, '') ON CONFLICT (name) DO UPDATE SET value = setting.value"
_STORED_ENDS = """
    SELECT tenant, number, digest FROM audit
    WHERE (tenant, number) IN (SELECT tenant, max(number) FROM audit WHERE number IS NOT NULL GROUP BY tenant)
"""
_IN_ORDER = f"""
    SELECT {_COLUMNS}, number, digest FROM audit
    WHERE tenant = $1 AND number >= $2 AND number <= $3 AND (number > $2 OR id > $4)
    ORDER BY number, id LIMIT {_AT_A_TIME}
"""
_OUTSIDE = "SELECT count(*) FROM audit WHERE tenant = $1 AND (number < 1 OR number > $2)"


class Seal(msgspec.Struct):
    since: int
    ends: dict[str, Link] = {}  # by tenant
    broken_at: list[int] = []  # each time at which it was found forged, missing or older than before

    @property
    def entries(self) -> int:
        return sum(end.number for end in self.ends.values())


class Sealed(NamedTuple):
    columns: Row  # those of AUDIT
    number: int
    digest: str


class AuditChain:
    """Any server may seal, and they take turns."""

    def __init__(self, database: Database, vault: Vault) -> None:
        self._database = database
        self._vault = vault
        self._seen_entries = 0  # a genuine seal that has fewer was put back from an earlier copy
        self._written = asyncio.Event()
        self._turn = asyncio.Lock()

    def note_written(self) -> None:
        self._written.set()

    async def wait_for_entries(self, seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._written.wait()
        self._written.clear()

    async def seal(self, now: int) -> None:
        """Seal every entry that is there to stay."""
        while await _due(self._database, now):
            await self.checked_seal(now)

    async def checked_seal(self, now: int) -> Seal:
        """Check the seal and extend it, in turn with the other servers."""
        async with self._turn:
            async with self._database.transaction() as transaction:
                await transaction.fetch(_LOCK, _SETTING)
                seal, batch = await self._read(transaction, now), Batch()
                for row in await _due(transaction, now):
                    end = seal.ends.get(row[0], Link())
                    end = seal.ends[row[0]] = Link(end.number + 1, next_digest(end.digest, row[6]))
                    batch.put(_SEALED, (*row, end.number, end.digest))
                await transaction.write(batch)
                text = msgspec.json.encode(seal).decode()
                await write_setting(transaction, _SETTING, f"{self._vault.sign(text)} {text}")
            self._seen_entries = seal.entries
        return seal

    async def _read(self, session: Session, now: int) -> Seal:
        """A seal that cannot be trusted is begun again where the log now ends, and says so for good."""
        signature, _, text = (await read_setting(session, _SETTING) or "").partition(" ")
        try:
            seal = msgspec.json.decode(text, type=Seal)
        except msgspec.DecodeError:
            seal = None
        if seal and await self._vault.has_signed(session, text, signature):
            if seal.entries >= self._seen_entries:
                return seal
        elif seal and not self._seen_entries and signature == Vault(None).sign(text):
            return Seal(now, seal.ends, seal.broken_at)  # the servers had no secret key until now
        else:
            seal = Seal(now)
        stored = {tenant: Link(number, digest or "") for tenant, number, digest in await session.fetch(_STORED_ENDS)}
        if stored or text or self._seen_entries:
            log.error("the audit log's seal is forged, missing or older than it was. Run `batonflow audit verify`")
            seal.broken_at.append(now)
        seal.ends |= stored
        return seal

    async def pages(self, tenant: str, last: int) -> AsyncIterator[list[Sealed]]:
        """The tenant's entries in the order of the chain, up to that number."""
        number, id = 1, ""
        while rows := await self._database.fetch(_IN_ORDER, tenant, number, last, id):
            yield [Sealed(_columns(row), row[-2], row[-1] or "") for row in rows]
            number, id = rows[-1][-2], rows[-1][1]

    async def count_outside(self, tenant: str) -> int:
        """The entries whose number the seal never gave out."""
        async with self._database.transaction() as transaction:
            await transaction.fetch(_LOCK, _SETTING)
            end = (await self._read(transaction, 0)).ends.get(tenant, Link())
            return int((await transaction.fetch(_OUTSIDE, tenant, end.number))[0][0])


def _columns(row: Row) -> Row:
    """SQLite keeps an entry as text once someone has edited it."""
    return *tuple(row)[:6], row[6] if isinstance(row[6], bytes) else str(row[6]).encode()


async def _due(session: Session, now: int) -> list[Row]:
    """An unconfirmed entry is about to be replaced or taken back."""
    rows = map(_columns, await session.fetch(_UNSEALED))
    return [row for row in rows if not (abs(now - row[2]) < _UNCONFIRMED_MS and is_unconfirmed(row[6]))]
