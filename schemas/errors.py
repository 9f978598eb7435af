"""Errors whose message is meant for the user. Each knows its HTTP status."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import msgspec

from batonflow.schemas.sentences import Wordings, keep_wording


class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    """One thing wrong with a diagram or definition."""

    cause: str
    remedy: str = ""
    element: str | None = None
    line: int | None = None
    file: str | None = None
    severity: Literal["error", "warning"] = "error"
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        if self.line and not self.file:
            place = f"line {place}"
        parts = (place, "warning" if self.severity == "warning" else "", self.element, self.cause)
        return ": ".join(filter(None, parts)) + (f". {self.remedy}" if self.remedy else "")


class Refusal(Exception):
    status: ClassVar[int] = 500

    def __init__(self, message: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems)


class Unauthorized(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class BadInput(Refusal):
    status = 422


class CheckFirst(Refusal):
    """Between actors only: the sender must resolve the reservations that reruns hold on the run, and ask again."""

    status = 428


class Overloaded(Refusal):
    status = 429


class Unavailable(Refusal):
    status = 503


_REFUSALS = (Unauthorized, Forbidden, NotFound, Conflict, TooLarge, BadInput, CheckFirst, Overloaded, Unavailable)
_BY_STATUS = {kind.status: kind for kind in _REFUSALS}


def refusal_for(status: int, message: str, problems: Sequence[Problem] = ()) -> Refusal:
    """Rebuild a refusal that crossed a wire."""
    return _BY_STATUS.get(status, Refusal)(message, problems)
