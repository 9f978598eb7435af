"""Bodies and replies for operating many runs: actions by filter, holds ahead of time, and statistics."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.requests import Filled, Reason, Request
from batonflow.schemas.runs import Status

MAX_RUNS_AT_ONCE = 10_000


class Holds(msgspec.Struct, frozen=True):
    by_date: Annotated[dict[str, list[str]], Meta(description="Business dates, each with its held nodes")] = {}


class ReasonRequest(Request):
    reason: Reason = ""


class BulkRequest(ReasonRequest, kw_only=True):
    action: Literal["terminate", "resume", "retry", "skip", "complete", "hold", "release"]
    node: Filled | None = None
    job: Filled | None = None
    status: Status | None = None
    business_date: Filled | None = None
    dry_run: Annotated[bool, Meta(description="Only list the runs that match")] = False


class BulkOutcome(msgspec.Struct):
    id: str
    job: str
    business_date: str
    status: Annotated[Status, Meta(description="Before the action")]
    refusal: str | None = None


class BulkReply(msgspec.Struct):
    items: list[BulkOutcome]


class StatisticsQuery(Request):
    job: str | None = None
    until: Annotated[str | None, Meta(description="The last business date. The default is today")] = None
    days: Annotated[int, Meta(ge=1, le=400)] = 30


class DayStatistics(msgspec.Struct):
    business_date: str
    outcomes: dict[str, int]
    mean_ms: Annotated[int | None, Meta(description="Of the runs that succeeded")] = None
    longest_ms: int | None = None


class Statistics(msgspec.Struct):
    days: list[DayStatistics]
