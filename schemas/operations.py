"""Bodies and replies about many runs: actions by filter, holds ahead of time, statistics and the overview."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.alerts import Alert
from batonflow.schemas.requests import DespiteLaterRun, Failing, Filled, ReasonRequest, Request
from batonflow.schemas.runs import RunSummary, Status
from batonflow.schemas.sentences import Wordings, keep_wording

MAX_RUNS_AT_ONCE = 10_000


class Hold(msgspec.Struct, frozen=True):
    business_date: str
    node: str
    user: str
    reason: str
    at: str
    refused: Annotated[dict[str, str], Meta(description="Runs that it did not hold, each with the cause")] = {}


class Holds(msgspec.Struct, frozen=True):
    by_date: Annotated[dict[str, list[str]], Meta(description="Business dates, each with its held nodes")] = {}
    details: Annotated[list[Hold], Meta(description="Of each hold, unless an older version placed it")] = []


class BulkRequest(ReasonRequest, kw_only=True):
    action: Literal["terminate", "resume", "retry", "skip", "complete", "hold", "release"]
    node: Filled | None = None
    job: Filled | None = None
    status: Status | None = None
    business_date: Filled | None = None
    failing: Failing = False
    runs: Annotated[
        Annotated[list[str], Meta(min_length=1, max_length=MAX_RUNS_AT_ONCE)] | None,
        Meta(description="The ids of the runs, instead of a filter"),
    ] = None
    dry_run: Annotated[bool, Meta(description="Only list the runs that match")] = False
    same_messages: DespiteLaterRun = False


class BulkOutcome(msgspec.Struct):
    id: str
    job: str
    business_date: str
    status: Annotated[Status, Meta(description="Before the action")]
    refusal: str | None = None
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)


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


RunGroup = Literal["decision", "person", "failed", "waiting", "running", "outdated", "succeeded", "terminated", "rerun"]
"""A run is in one at most. Of those still running, `decision` has the ones with a failed or unknown node, and `person`
the others that stand at an approval or a hold. `rerun` has the failed and terminated runs that a rerun has taken
over from, and the outdated successes that a later run has replaced."""


class OverviewQuery(Request):
    business_date: Annotated[str | None, Meta(description="The default is each job's own current date")] = None
    limit: Annotated[int, Meta(ge=1, le=1000, description="How many to list of each group")] = 10


class ExpectedJob(msgspec.Struct):
    job: str
    trigger: str
    scheduled_at: Annotated[str, Meta(description="Its next fire for the date")]
    deadline: Annotated[str | None, Meta(description="A time of day in `job_timezone`")]
    business_date: str
    timezone: Annotated[str, Meta(description="The trigger's")]
    job_timezone: str


class MissedFire(msgspec.Struct):
    job: str
    trigger: str
    scheduled_at: Annotated[str, Meta(description="The first of the date's fires that were missed in a row")]
    business_date: str
    timezone: Annotated[str, Meta(description="The trigger's")]
    reason: str


class Overview(msgspec.Struct):
    business_date: str
    today: Annotated[str, Meta(description="The date in the server's timezone")]
    counts: Annotated[dict[str, int], Meta(description="The whole size of each group, and of the other lists")]
    runs: Annotated[dict[str, list[RunSummary]], Meta(description="By group, newest first")]
    expected: Annotated[list[ExpectedJob], Meta(description="Jobs that a trigger has yet to fire, soonest first")]
    late: Annotated[list[Alert], Meta(description="The last deadline or late alert of each job with no success yet")]
    earlier: Annotated[dict[str, int], Meta(description="Recent earlier dates, with their unfinished runs not listed")]
    missed: Annotated[list[MissedFire], Meta(description="Fires that no run has made up for, newest first")]
