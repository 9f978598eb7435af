"""Bodies on the public NATS subjects."""

import msgspec

from batonflow.schemas.runs import Gate, Status


class StatusEvent(msgspec.Struct, gc=False, omit_defaults=True):
    id: str  # the run's
    sequence: int  # counts the run's events from 1
    tenant: str
    job: str
    status: Status
    business_date: str
    at: str
    waiting_for: Gate | None = None
    error: str | None = None
    parent: str | None = None


class DeadLetter(msgspec.Struct, omit_defaults=True):
    id: str  # the same if the letter is repeated
    subject: str
    reason: str
    at: str
    body: str | None = None
    body_base64: bytes | None = None  # instead of `body`, for one that is not UTF-8
    truncated: bool = False
    masked: bool = False  # the value of a secret was hidden
