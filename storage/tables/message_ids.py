"""Recognises a NATS message that repeats the `Nats-Msg-Id` of an earlier one on its subject."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from batonflow.storage.databases.database import Batch, Database, Table

MESSAGE_ID = Table("message_id", {"digest": "bytea", "identity": "text", "stored_at": "bigint"}, 2)

_WINDOW_MS = 120_000  # JetStream's default, which publishers count on. After it, an id may be used again
_KEPT_MS = 86_400_000  # for a repeat that is redelivered long after the messages around it

_LOCK_IDS = "LOCK TABLE message_id IN EXCLUSIVE MODE"
_READ_RECENT_IDS = "SELECT digest, stored_at, identity FROM message_id WHERE digest = ANY($1) AND stored_at >= $2"
_DELETE_OLD_IDS = "DELETE FROM message_id WHERE stored_at < $1"


class Labelled(NamedTuple):
    """A message that has a `Nats-Msg-Id`."""

    subject: bytes
    message_id: bytes
    identity: str
    stored_at: int  # by the stream, so that time spent waiting there does not count


async def first_identities(database: Database, messages: Sequence[Labelled]) -> list[str]:
    """For each message, the identity of the one that it repeats, or else its own."""
    digests = [
        hashlib.blake2b(b"%b %b" % (each.subject, each.message_id), digest_size=16).digest() for each in messages
    ]
    firsts: defaultdict[bytes, list[tuple[int, str]]] = defaultdict(list)
    identities, batch = [], Batch()
    async with database.transaction() as transaction:
        await transaction.fetch(_LOCK_IDS)  # another server may have the repeat
        earliest = min(each.stored_at for each in messages)
        for digest, stored_at, identity in await transaction.fetch(_READ_RECENT_IDS, digests, earliest - _WINDOW_MS):
            firsts[digest].append((stored_at, identity))
        for digest, message in zip(digests, messages, strict=True):
            near = [first for first in firsts[digest] if abs(first[0] - message.stored_at) <= _WINDOW_MS]
            if not near:
                firsts[digest].append((message.stored_at, message.identity))
                batch.insert(MESSAGE_ID, (digest, message.identity, message.stored_at))
            is_first = not near or (message.stored_at, message.identity) in near
            identities.append(message.identity if is_first else min(near)[1])
        if batch:
            await transaction.write(batch)
        await transaction.fetch(_DELETE_OLD_IDS, earliest - _KEPT_MS)
    return identities
