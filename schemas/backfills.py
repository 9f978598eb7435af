"""Backfills: the runs that a job's triggers would have started on past business dates."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.jobs import Overlap
from batonflow.schemas.limits import MAX_KEY_LENGTH
from batonflow.schemas.requests import Filled, Request
from batonflow.schemas.values import Variables

BackfillStatus = Literal["planned", "running", "succeeded", "failed", "cancelled"]


class BackfillRequest(Request):
    first: Annotated[str, Meta(description="The first business date")] = msgspec.field(name="from")
    last: Annotated[str, Meta(description="The last business date")] = msgspec.field(name="to")
    trigger: Annotated[Filled | None, Meta(description="Only this trigger's fires")] = None
    parallel: Annotated[int, Meta(ge=1, le=100, description="How many runs may be live at once")] = 1
    keep_going: Annotated[bool, Meta(description="Go on after a run that fails or is terminated")] = False
    key: Annotated[
        Annotated[str, Meta(min_length=1, max_length=MAX_KEY_LENGTH)] | None,
        Meta(description="Run fires again that already have a run, once for each key"),
    ] = None
    dependants: Annotated[bool, Meta(description="Also run the jobs that follow this one")] = False
    dry_run: bool = False


class Backfill(msgspec.Struct, kw_only=True):
    """What is pinned when a backfill is asked for."""

    first: str
    last: str
    trigger: str | None
    key: str | None
    parallel: int
    keep_going: bool
    variables: dict[str, Variables]  # by trigger
    user: str
    created_at: int
    left_out: dict[str, str] = {}
    timezones: dict[str, str] = {}  # by trigger
    once: bool = False  # the job's
    dependants: bool = False
    overlap: Overlap | None = None  # the job's; unknown if an older version began it

    def repeats(self, other: "Backfill") -> bool:
        return (self.first, self.last, self.trigger, self.key) == (other.first, other.last, other.trigger, other.key)


class Fire(msgspec.Struct, array_like=True, frozen=True, order=True, gc=False):
    business_date: str
    instant: int
    trigger: str


class BackfillRun(msgspec.Struct):
    business_date: str
    scheduled_at: str
    trigger: str
    run: Annotated[str | None, Meta(description="The fire's run, or the rerun or later start that took over its work")]
    status: Annotated[str, Meta(description="The run's status, not_started, or deleted once retention has removed it")]
    timezone: Annotated[str | None, Meta(description="The trigger's")] = None
    once_skips: Annotated[bool, Meta(description="In a dry run: `once` skips it, if the earlier fires succeed")] = False


class BackfillSummary(msgspec.Struct):
    id: Annotated[str | None, Meta(description="A dry run has none")]
    job: str
    first: str = msgspec.field(name="from")
    last: str = msgspec.field(name="to")
    status: BackfillStatus
    error: str | None
    parallel: int
    started_by: str
    created_at: str


class BackfillView(BackfillSummary):
    total: int
    counts: Annotated[dict[str, int], Meta(description="How many runs have each status")]
    runs: list[BackfillRun]
    left_out: Annotated[dict[str, str], Meta(description="Dates that were run some other way, each with that run")]
    overlap: Annotated[Overlap | None, Meta(description="The job's. Only with `allow` do runs go side by side")]
    once: bool
