"""Users' messages, and what each did."""

import hashlib
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

import msgspec

from batonflow.schemas.correlation import MatchKind, MessageState
from batonflow.schemas.values import Variables
from batonflow.storage.databases.database import Row, Session, Table
from batonflow.storage.tables.subscriptions import Subscription

MESSAGE = Table(
    "message",
    {
        "id": "text",
        "tenant": "text",
        "name": "text",
        "correlation_key": "text",
        "address": "bytea",
        "business_date": "text",
        "sender": "text",
        "sender_id": "text",
        "digest": "bytea",
        "jobs": "text",
        "part": "integer",
        "received_at": "bigint",
        "expires_at": "bigint",
        "size": "integer",
        "state": "text",
        "sender_date": "text",
        "origins": "text",
        "reply_to": "text",
        "reply_jobs": "text",
        "causes": "text",
        "sender_work": "text",
        "sender_root": "text",
    },
)
MESSAGE_VARIABLES = Table("message_variables", {"message": "text", "variables": "bytea"})
MESSAGE_MATCH = Table(
    "message_match",
    {
        "message": "text",
        "receiver": "text",
        "kind": "text",
        "address": "bytea",
        "job": "text",
        "business_date": "text",
        "element": "text",
        "run": "text",
        "root": "text",
        "place": "text",
        "part": "integer",
        "pending": "bytea",
    },
    2,
)


class Origin(NamedTuple):
    """A flow's sending of a message."""

    root: str
    run: str
    visit: str
    node: str = ""  # percent-encoded
    work: str = ""  # a digest of the name, key and date, and of what others had sent the run. Empty without a key


class Cause(NamedTuple):
    """A message that led to a flow's."""

    message: str
    address: str  # in hexadecimal


def origins_in(text: str | None) -> list[Origin]:
    return [Origin(*each.split(":")) for each in (text or "").split()]


def causes_in(text: str | None) -> list[Cause]:
    return [Cause(*each.split(":")) for each in (text or "").split()]


class StoredMessage(msgspec.Struct, gc=False):
    """A row of `MESSAGE`."""

    id: str
    tenant: str
    name: str
    key: str
    address: bytes
    business_date: str
    sender: str
    sender_id: str
    digest: bytes
    jobs: str | None
    partition: int
    received_at: int
    expires_at: int
    size: int
    state: MessageState
    sender_date: str | None
    origins: str | None = None
    reply_to: str | None = None
    reply_jobs: str | None = None
    causes: str | None = None
    sender_work: str | None = None
    sender_root: str | None = None

    def may_reach(self, job: str) -> bool:
        return self.jobs is None or f" {job} " in self.jobs

    def askers(self) -> dict[str, str]:
        """By job, the root whose request it answers. No other run of that job may take it."""
        return dict(zip((self.reply_jobs or "").split(), (self.reply_to or "").split(), strict=True))

    def is_reply_for(self, job: str) -> bool:
        return f" {job} " in (self.reply_jobs or "")

    def led_to_by(self) -> list[Origin]:
        """Its own sending, and then that of the messages which it answers."""
        return origins_in(self.origins)


class Match(msgspec.Struct, gc=False):
    """A row of `MESSAGE_MATCH`."""

    message: str
    receiver: str
    kind: MatchKind
    address: bytes
    job: str
    business_date: str
    element: str
    run: str | None
    root: str | None
    place: str | None
    partition: int
    pending: bytes | None


_MOST_SAMPLED = 2000
_decode_variables = msgspec.json.Decoder(Variables, float_hook=Decimal).decode
_MESSAGES = f"SELECT {', '.join(MESSAGE.columns)} FROM message"
_MATCHES = f"SELECT {', '.join(MESSAGE_MATCH.columns)} FROM message_match"

_NEWEST_ID = "SELECT max(id) FROM message"
_IDS_BY_DIGEST = "SELECT digest, id FROM message WHERE digest = ANY($1)"
_READ_MESSAGES = f"{_MESSAGES} WHERE id = ANY($1)"
_READ_VARIABLES = "SELECT message, variables FROM message_variables WHERE message = ANY($1)"
_READ_MATCHES = f"{_MATCHES} WHERE message = ANY($1)"
_PENDING_MATCHES = f"{_MATCHES} WHERE part = ANY($1) AND pending IS NOT NULL"
_ADDRESSES_IN_USE = f"SELECT address FROM message WHERE address = ANY($1) LIMIT {_MOST_SAMPLED}"
_OPEN_TO_JOB = """
    (state = 'kept' OR state = 'matched') AND expires_at > {now} AND (jobs IS NULL OR replace(jobs, {job}, '') <> jobs)
    AND (reply_jobs IS NULL OR replace(reply_jobs, {job}, '') = reply_jobs)
"""
# A job takes the messages of one address and date in order, so all up to the last that it took are used up.
_NEXT_FOR_JOB = f"""
    {_MESSAGES} WHERE address = $1 AND business_date = $2 AND id > coalesce((
        SELECT message FROM message_match WHERE address = $1 AND job = $3 AND business_date = $2
        AND kind <> 'condition' AND (message <> $4 OR receiver <> $5) ORDER BY message DESC LIMIT 1
    ), '') AND {_OPEN_TO_JOB.format(now="$6", job="$7")} ORDER BY id LIMIT 1
"""
_FURTHER_FOR_JOB = f"""
    {_MESSAGES} WHERE address = $1 AND business_date = $2 AND id > $3
    AND {_OPEN_TO_JOB.format(now="$4", job="$5")} ORDER BY id LIMIT 200
"""
_TAKEN_AT = f"""
    {_MATCHES} WHERE address = $1 AND job = $2 AND kind <> 'condition' AND place = $3
    AND (run = ANY($4) OR root = ANY($4)) ORDER BY message
"""
_TAKEN_BY_RUNS = f"""
    {_MATCHES} WHERE address = $1 AND kind <> 'condition' AND place IS NOT NULL AND (run = ANY($2) OR root = ANY($2))
"""
_EARLIER_RUNS = "SELECT id, rerun_of FROM run WHERE id = ANY($1)"
_COUNT_KEPT = """
    SELECT count(*), coalesce(sum(size), 0) FROM message WHERE tenant = $1 AND state = 'kept' AND state <> 'matched'
"""
_NEXT_TO_EXPIRE = """
    SELECT id, part, expires_at FROM message WHERE state = 'kept' AND part = ANY($1) ORDER BY expires_at LIMIT $2
"""
_LATEST_FOR_CONDITION = f"""
    {_MESSAGES} WHERE address = $1 AND business_date = $2 AND (state = 'kept' OR state = 'matched')
    AND (jobs IS NULL OR replace(jobs, $3, '') <> jobs) AND id < $4 ORDER BY id DESC LIMIT 1
"""
_KEPT_FOR_CONDITION = f"""
    {_MESSAGES} WHERE address = $1 AND business_date = $2 AND state = 'kept'
    AND (jobs IS NULL OR replace(jobs, $3, '') <> jobs) ORDER BY id DESC LIMIT 100
"""


def address_of(tenant: str, name: str, key: str) -> bytes:
    return hashlib.blake2b(f"{tenant}\0{name}\0{key}".encode(), digest_size=16).digest()


def digest_of(address: bytes, id_owner: str, sender_id: str) -> bytes:
    key = hashlib.blake2b(id_owner.encode()).digest() if id_owner else b""
    return hashlib.blake2b(address + sender_id.encode(), digest_size=16, key=key).digest()


def _messages(rows: Sequence[Row]) -> list[StoredMessage]:
    return [StoredMessage(*row) for row in rows]


def _matches(rows: Sequence[Row]) -> list[Match]:
    return [Match(*row) for row in rows]


async def newest_id(session: Session) -> str | None:
    id: str | None = (await session.fetch(_NEWEST_ID))[0][0]
    return id


async def ids_by_digest(session: Session, digests: list[bytes]) -> dict[bytes, str]:
    return {row[0]: row[1] for row in await session.fetch(_IDS_BY_DIGEST, digests)} if digests else {}


async def read_messages(session: Session, ids: list[str]) -> list[StoredMessage]:
    return _messages(await session.fetch(_READ_MESSAGES, ids)) if ids else []


async def find_messages(session: Session, tenant: str, ids: list[str]) -> list[StoredMessage]:
    return [each for each in await read_messages(session, ids) if each.tenant == tenant]


async def read_variables(session: Session, ids: list[str]) -> dict[str, Variables]:
    """A message that has none is left out."""
    return {row[0]: _decode_variables(row[1]) for row in await session.fetch(_READ_VARIABLES, ids)} if ids else {}


async def read_matches(session: Session, ids: list[str]) -> list[Match]:
    return _matches(await session.fetch(_READ_MATCHES, ids)) if ids else []


async def pending_matches(session: Session, partitions: list[int]) -> list[Match]:
    return _matches(await session.fetch(_PENDING_MATCHES, partitions))


async def addresses_in_use(session: Session, addresses: list[bytes]) -> set[bytes]:
    """At least those that have a message. One that has very many is not read to its end."""
    rows = await session.fetch(_ADDRESSES_IN_USE, addresses) if addresses else ()
    return set(addresses) if len(rows) == _MOST_SAMPLED else {row[0] for row in rows}


async def next_for_job(
    session: Session, address: bytes, business_date: str, job: str, declined: Match | None, now: int
) -> list[StoredMessage]:
    """The oldest message that the job has not had, or none. A match that was `declined` does not count."""
    undone = (declined.message, declined.receiver) if declined else ("", "")
    return _messages(await session.fetch(_NEXT_FOR_JOB, address, business_date, job, *undone, now, f" {job} "))


async def further_for_job(session: Session, after: StoredMessage, job: str, now: int) -> list[StoredMessage]:
    """Some of those that follow one which `next_for_job` has found, oldest first."""
    rows = await session.fetch(_FURTHER_FOR_JOB, after.address, after.business_date, after.id, now, f" {job} ")
    return _messages(rows)


async def taken_at(session: Session, like: Subscription, run_ids: list[str]) -> list[Match]:
    """What these runs, and those that they called, received at the same place. The oldest message comes first."""
    return _matches(await session.fetch(_TAKEN_AT, like.address, like.job, like.place, run_ids))


async def taken_by_runs(session: Session, address: bytes, run_ids: list[str]) -> list[Match]:
    """What any node of these runs, and of those that they called, received."""
    return _matches(await session.fetch(_TAKEN_BY_RUNS, address, run_ids))


def trigger_receiver(job: str, trigger: str) -> str:
    return f"{job} trigger {trigger}"


async def earlier_runs(session: Session, run_ids: list[str]) -> dict[str, str]:
    """The run that each one repeats, and so on back to the first."""
    earlier: dict[str, str] = {}
    while run_ids:
        found = {row[0]: row[1] for row in await session.fetch(_EARLIER_RUNS, run_ids) if row[1]}
        earlier |= found
        run_ids = list(set(found.values()) - earlier.keys())
    return earlier


async def count_kept(session: Session, tenant: str) -> tuple[int, int]:
    """How many messages have matched nothing yet, and their bytes."""
    [(count, size)] = await session.fetch(_COUNT_KEPT, tenant)
    return count, size


async def next_to_expire(session: Session, partitions: list[int], limit: int) -> Sequence[Row]:
    """Rows of (id, part, expires_at), soonest first."""
    return await session.fetch(_NEXT_TO_EXPIRE, partitions, limit)


async def _for_condition(
    session: Session, sql: str, address: bytes, dates: Sequence[str], job: str, *more: str
) -> list[StoredMessage]:
    return [each for day in dates for each in _messages(await session.fetch(sql, address, day, f" {job} ", *more))]


async def newest_for_condition(
    session: Session, address: bytes, dates: Sequence[str], job: str, before: str = "g"
) -> StoredMessage | None:
    found = await _for_condition(session, _LATEST_FOR_CONDITION, address, dates, job, before)
    return max(found, key=lambda each: each.id, default=None)


async def kept_for_condition(session: Session, address: bytes, dates: Sequence[str], job: str) -> list[StoredMessage]:
    """The newest of those that would meet it, and have matched nothing."""
    return await _for_condition(session, _KEPT_FOR_CONDITION, address, dates, job)


async def list_messages(session: Session, equal: dict[str, str], before: str | None, limit: int) -> list[StoredMessage]:
    """Newest first. The keys of `equal` are column names, never users' text."""
    tests = [f"{column} = ${number}" for number, column in enumerate(equal, 3)]
    if equal.get("state", "matched") != "matched":  # the words of its index
        tests.append("state <> 'matched'")
    sql = f"{_MESSAGES} WHERE id < $1 AND {' AND '.join(tests)} ORDER BY id DESC LIMIT $2"
    return _messages(await session.fetch(sql, before or "g", limit, *equal.values()))
