"""What is kept and shown about a trigger's firing: its state, its misses, and previews and forecasts."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.jobs import Job
from batonflow.schemas.requests import PageQuery, Request
from batonflow.schemas.sentences import Wordings, keep_wording
from batonflow.schemas.triggers import Misfire, Trigger
from batonflow.schemas.values import Variables

TriggerStatus = Literal["active", "paused", "disabled", "unpublished", "finished", "beyond_calendar", "broken"]
SWITCHED_OFF = ("paused", "disabled", "unpublished")

MISFIRE_SECONDS = 60  # a fire that is later than this has been missed
HANDOVER_SECONDS = 2  # and so has one that came longer than this before any server had its trigger
LEAP_SECONDS = 60  # a clock that moves by less is merely being corrected
MOST_CAUGHT_UP = 100  # runs that `misfire: all` starts after one outage
MOST_COUNTED = 1000  # missed fires that are counted one by one
CALENDAR_WARNING_DAYS = 60
MOST_LISTED_RUNS = 10_000  # in a forecast or a backfill


class TriggerRecord(msgspec.Struct, omit_defaults=True, gc=False):
    """A trigger as its job's partition last saw it, so that the next owner can tell what was edited since."""

    trigger: Trigger
    timezone: str
    cursor: int  # every fire up to this second has been dealt with
    status: TriggerStatus
    reason: str = ""
    held: bool = False  # paused by an operator, whatever the definition says
    alerted: str = ""  # the key of the last alert about its state
    judging_zone: str = ""  # with `day_starts`, it gives its fires' business dates
    day_starts: str | None = None
    since: int = 0  # when it was created, or its job was last enabled or first published
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)


class Miss(msgspec.Struct):
    """Fires in a row that did not start on time."""

    trigger: str
    first: str
    last: str
    count: Annotated[int, Meta(description=f"Counting stops at {MOST_COUNTED}")]
    caught_up: Annotated[int, Meta(description="How many of them, the latest, were started late")]
    reason: str


class Description(msgspec.Struct):
    en: str
    zh: str


class TriggerView(msgspec.Struct):
    job: str
    name: str
    trigger: Trigger
    state: TriggerStatus
    reason: Annotated[str | None, Meta(description="Why it is not firing")]
    warning: str | None
    description: Description | None
    next: list[str]
    misses: Annotated[list[Miss], Meta(description="The latest, newest first")]
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)


class TriggersQuery(Request):
    count: Annotated[int, Meta(ge=1, le=100, description="How many next fires to list")] = 5


class AllTriggersQuery(PageQuery):
    count: Annotated[int, Meta(ge=1, le=100, description="How many next fires to list")] = 1


class ResumeRequest(Request):
    catch_up: Annotated[Misfire, Meta(description="What becomes of the fires that fell in the pause")] = "skip"


class TriggerInJob(Request, kw_only=True):
    trigger: Trigger
    timezone: Annotated[str | None, Meta(description="The job's, if it has one")] = None
    day_starts: Annotated[str | None, Meta(description="The job's, if it has one")] = None

    @property
    def job(self) -> Job:
        return Job(timezone=self.timezone, day_starts=self.day_starts)


class PreviewRequest(TriggerInJob):
    after: Annotated[str | None, Meta(description="The default is now. With no offset, in the trigger's zone")] = None
    count: Annotated[int, Meta(ge=1, le=1000)] = 10


class Preview(msgspec.Struct):
    next: list[str]
    description: Description
    stopped: Annotated[str | None, Meta(description="Why the list ends early, if its calendar does")]
    warning: Annotated[str | None, Meta(description="What is allowed but probably not meant")]
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)


class ForecastQuery(Request):
    job: str | None = None


class ForecastRun(msgspec.Struct):
    job: str
    trigger: Annotated[str, Meta(description="Empty for a delayed start")]
    scheduled_at: str
    parameters: Variables
    awaits: Annotated[dict[str, str], Meta(description="What each condition waits for")]
    error: Annotated[str | None, Meta(description="Why its parameters cannot be worked out")]
    timezone: Annotated[str, Meta(description="The trigger's, or for a delayed start the job's")]
    run: Annotated[str | None, Meta(description="A delayed start's pending run")] = None
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)


class ForecastGap(msgspec.Struct):
    """A trigger that will not fire as it is written."""

    job: str
    trigger: str
    reason: str
    wording: Wordings = msgspec.UNSET

    def __post_init__(self) -> None:
        keep_wording(self)


class Forecast(msgspec.Struct):
    business_date: str
    runs: list[ForecastRun]
    left_out: list[ForecastGap]
