"""Following tasks' logs while they grow."""

from typing import Annotated

import msgspec
from msgspec import Meta

from batonflow.schemas.requests import Request

MOST_POSITIONS = 200
_POSITION = r"[0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9}"


class TailQuery(Request):
    after: Annotated[
        str,
        Meta(
            pattern=f"^{_POSITION}(,{_POSITION}){{0,{MOST_POSITIONS - 1}}}$",
            description="visit.attempt.sequence of the last piece read, or visit.0.0, for each visit; commas between",
        ),
    ]


class LogPiece(msgspec.Struct):
    visit: int
    attempt: int
    sequence: int
    text: str


class LogTail(msgspec.Struct):
    pieces: list[LogPiece]
    more: Annotated[bool, Meta(description="The reply is full: ask again")]
