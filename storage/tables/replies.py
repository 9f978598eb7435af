"""The replies that are kept for the runs that asked, and the reruns that may still get one."""

import msgspec

from batonflow.storage.databases.database import Session, Table
from batonflow.storage.tables.messages import MESSAGE, Match, StoredMessage
from batonflow.storage.tables.subscriptions import SUBSCRIPTION, Subscription

REPLY_WATCH = Table(
    "reply_watch",
    {
        "address": "bytea",
        "run": "text",
        "receiver": "text",
        "job": "text",
        "business_date": "text",
        "used": "text",
        "is_chosen": "integer",
        "suspect": "text",
    },
    3,
)


class ReplyWatch(msgspec.Struct, gc=False):
    """A row of `REPLY_WATCH`."""

    address: bytes
    run: str
    receiver: str
    job: str
    business_date: str
    used: str
    is_chosen: int
    suspect: str | None = None


_WATCHES = f"""
    SELECT {", ".join(REPLY_WATCH.columns)} FROM reply_watch WHERE address = ANY($1)
    AND NOT EXISTS (SELECT 1 FROM run WHERE rerun_of = reply_watch.run AND status <> 'skipped') ORDER BY run
"""
_WITH_REPLIES = (
    "SELECT DISTINCT address FROM message WHERE address = ANY($1) AND reply_to IS NOT NULL AND expires_at > $2"
)
_NOT_TAKEN = f"""
    SELECT {", ".join(MESSAGE.columns)} FROM message WHERE address = $1 AND reply_to IS NOT NULL AND expires_at > $2
    AND (state = 'kept' OR state = 'matched') AND replace(reply_jobs, $3, '') <> reply_jobs AND NOT EXISTS (
        SELECT 1 FROM message_match AS used WHERE used.message = message.id AND job = $4 AND kind = 'node'
        AND (used.message <> $5 OR receiver <> $6)
    )
"""
_WAITING = f"""
    SELECT {", ".join(SUBSCRIPTION.columns)} FROM subscription WHERE address = $1 AND job = $2 AND business_date = $3
"""
_WAITING_IN_RUN = f"{_WAITING} AND run = $4"


async def reply_watches(session: Session, addresses: list[bytes]) -> list[ReplyWatch]:
    """Not those whose run has been repeated in turn."""
    return [ReplyWatch(*row) for row in await session.fetch(_WATCHES, addresses)] if addresses else []


async def addresses_with_replies(session: Session, addresses: list[bytes], now: int) -> set[bytes]:
    return {row[0] for row in await session.fetch(_WITH_REPLIES, addresses, now)} if addresses else set()


async def replies_not_taken(
    session: Session, address: bytes, job: str, declined: Match | None, now: int
) -> list[StoredMessage]:
    """The oldest comes first. A match that was `declined` does not count."""
    undone = (declined.message, declined.receiver) if declined else ("", "")
    rows = await session.fetch(_NOT_TAKEN, address, now, f" {job} ", job, *undone)
    return sorted((StoredMessage(*row) for row in rows), key=lambda each: each.id)


async def all_waiting(session: Session, address: bytes, job: str, business_date: str) -> list[Subscription]:
    return [Subscription(*row) for row in await session.fetch(_WAITING, address, job, business_date)]


async def waiting_in_run(
    session: Session, address: bytes, job: str, business_date: str, run: str
) -> list[Subscription]:
    return [Subscription(*row) for row in await session.fetch(_WAITING_IN_RUN, address, job, business_date, run)]
