"""A business date at a glance."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.alerts import Alert
from batonflow.schemas.requests import Request
from batonflow.schemas.runs import RunSummary

RunGroup = Literal["decision", "person", "failed", "waiting", "running", "succeeded"]
"""A run is in one at most. Of those still running, `decision` has the ones with a failed or unknown node, and `person`
the others that stand at an approval or a hold."""


class OverviewQuery(Request):
    business_date: Annotated[str | None, Meta(description="The default is today's")] = None
    limit: Annotated[int, Meta(ge=1, le=1000, description="How many to list of each group")] = 10


class ExpectedJob(msgspec.Struct):
    job: str
    trigger: str
    scheduled_at: Annotated[str, Meta(description="Its next fire for the date")]
    deadline: str | None


class Overview(msgspec.Struct):
    business_date: str
    today: Annotated[str, Meta(description="The date in the server's timezone")]
    counts: Annotated[dict[str, int], Meta(description="The whole size of each group of runs, `expected` and `late`")]
    runs: Annotated[dict[str, list[RunSummary]], Meta(description="By group, newest first")]
    expected: Annotated[list[ExpectedJob], Meta(description="Jobs that a trigger has yet to fire, soonest first")]
    late: Annotated[list[Alert], Meta(description="The last deadline or late alert of each job with no success yet")]
    earlier: Annotated[dict[str, int], Meta(description="Recent earlier dates, with how many runs are live or failed")]
