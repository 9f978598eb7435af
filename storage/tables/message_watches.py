"""The messages that runs have started on, so that a correction finds those runs."""

import msgspec

from batonflow.storage.databases.database import Session, Table

MESSAGE_WATCH = Table(
    "message_watch",
    {
        "run": "text",
        "element": "text",
        "address": "bytea",
        "business_date": "text",
        "job": "text",
        "takes_undated": "integer",
        "used": "text",
        "seen": "text",
    },
    2,
)


class Watch(msgspec.Struct, gc=False):
    """A row of `MESSAGE_WATCH`."""

    run: str
    condition: str
    address: bytes
    business_date: str
    job: str
    takes_undated: int
    used: str  # the message that the run started on
    seen: str  # the last that it was flagged for, or else `used`


_WATCHES = f"SELECT {', '.join(MESSAGE_WATCH.columns)} FROM message_watch WHERE address = $1"
_OF_DATE = f"{_WATCHES} AND business_date = $2"
_TAKING_UNDATED = f"{_WATCHES} AND takes_undated = 1"


async def watches_for(session: Session, address: bytes, business_date: str) -> list[Watch]:
    """Those whose condition a message with this date, or with none, would meet."""
    query = (
        session.fetch(_OF_DATE, address, business_date) if business_date else session.fetch(_TAKING_UNDATED, address)
    )
    return [Watch(*row) for row in await query]
