"""The audit log's chain of digests, as it is exported and verified."""

import hashlib
from typing import Annotated

import msgspec
from msgspec import Meta

from batonflow.schemas.errors import Problem
from batonflow.schemas.requests import Request

FIRST_DIGEST = "0" * 64
CHECKPOINT = r"^[0-9]{1,18}:[0-9a-f]{64}$"


def next_digest(previous: str, entry: bytes) -> str:
    return hashlib.sha256(previous.encode() + entry).hexdigest()


class Link(msgspec.Struct, frozen=True):
    """A place in the chain. Its digest depends on every entry up to there."""

    number: int = 0
    digest: str = FIRST_DIGEST

    def __str__(self) -> str:
        return f"{self.number}:{self.digest}"


class ExportLine(msgspec.Struct, forbid_unknown_fields=True):
    number: int
    digest: str
    entry: msgspec.Raw


class ExportEnd(msgspec.Struct, forbid_unknown_fields=True):
    checkpoint: str


class VerifyQuery(Request):
    checkpoint: Annotated[str, Meta(pattern=CHECKPOINT, description="One from earlier, to look for")] | None = None


class AuditCheck(msgspec.Struct):
    intact: bool
    entries: int
    checkpoint: Annotated[str, Meta(description="The last entry's number and digest. Keep it outside the database")]
    sealed_since: Annotated[str, Meta(description="What was changed before this time cannot show")]
    signed: Annotated[bool, Meta(description="False if the servers have no secret key")]
    problems: list[Problem]
