"""A business date as a whole: its jobs, what people override on it, and redoing part of it."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.requests import Filled, MessageChoices, ReasonRequest, Repeat, Request, SameMessages
from batonflow.schemas.runs import Status

JobState = Literal["expected", Status, "outdated"]
RedoStatus = Literal["planned", "running", "succeeded", "failed", "cancelled"]


class DayJob(msgspec.Struct, gc=False):
    job: str
    state: Annotated[JobState, Meta(description="The status of its run, `expected` if it has none, or `outdated`")]
    run: Annotated[str | None, Meta(description="The run that decides whether the date has succeeded")]
    waits_for: Annotated[list[str], Meta(description="The jobs of this day that it depends on, met or not")]
    scheduled_at: Annotated[str | None, Meta(description="The date's last fire: its own, or of a job that it follows")]
    outdated: str | None = None
    inputs_changed: str | None = None
    marked_done: Annotated[str | None, Meta(description="Who marked it done, and why")] = None
    project: str | None = None
    usual_ms: Annotated[int | None, Meta(description="How long it usually takes. Null if it has not succeeded")] = None
    expected_start: Annotated[str | None, Meta(description="The true time, once it has started")] = None
    expected_end: Annotated[str | None, Meta(description="The true time, once it has succeeded")] = None
    held_by: Annotated[str | None, Meta(description="The job whose end decides its start")] = None
    critical: Annotated[bool, Meta(description="It is on the path to a deadline, or else to the day's end")] = False
    deadline: str | None = None
    late: Annotated[bool, Meta(description="It ended after its deadline, or is expected to")] = False
    advice: Annotated[str | None, Meta(description="What to decide, if a message holds up the date")] = None


class DayQuery(Request):
    what_if: Annotated[
        str, Meta(max_length=10_000, description="Suppose that jobs' inputs come then: clearing=21:00,fx=22:30")
    ] = ""


class Day(msgspec.Struct):
    business_date: str
    jobs: Annotated[list[DayJob], Meta(description="Each comes after those that it waits for")]


class MarkDoneRequest(ReasonRequest, kw_only=True):
    business_date: Filled
    dependants: Annotated[bool, Meta(description="Whether the jobs that follow this one start for the date")] = True


class DayStarted(msgspec.Struct):
    runs: Annotated[dict[str, list[str]], Meta(description="By job. The jobs that follow these start by themselves")]
    refused: Annotated[dict[str, str], Meta(description="Each job that is due and could not be started, and why")]


class Mark(msgspec.Struct, frozen=True):
    """A person's word that a job is done for a date."""

    id: str  # sorts after the ids of the runs that the job had by then
    at: int
    user: str
    reason: str

    def __str__(self) -> str:
        return f"marked done by {self.user}" + (f": {self.reason}" if self.reason else "")


class Marks(msgspec.Struct, frozen=True):
    by_date: dict[str, Mark] = {}


class RedoRequest(ReasonRequest, kw_only=True):
    business_date: Filled
    through: Annotated[Filled | None, Meta(description="Also redo what depends on it, up to this later date")] = None
    left_out: Annotated[list[str], Meta(description="Jobs to accept as they are")] = msgspec.field(
        default_factory=list, name="except"
    )
    dry_run: bool = False
    same_messages: SameMessages = False
    latest_messages: Annotated[
        bool, Meta(description="Of a key's messages with different variables, repeat only the last one's run")
    ] = False


class DatedJob(msgspec.Struct, frozen=True, order=True, gc=False):
    job: str
    business_date: str


class RedoStep(msgspec.Struct, frozen=True, array_like=True):
    """One job and date of a redo, as it was planned."""

    job: str
    business_date: str
    level: int  # it depends only on steps of lower levels
    repeats: list[str]  # the runs to repeat, one for each market or the like. Empty if the job has not run
    effects: list[Repeat]
    pending: list[str] = []  # runs that had yet to start. They wait for the new success by themselves
    senders: list[str] = []  # the jobs of earlier steps, of its date, whose messages start it
    stage: int = 0  # its runs are created once the messages of earlier stages have done their work

    @property
    def only_waits(self) -> bool:
        return bool(self.pending or self.senders) and not self.repeats


class Redo(msgspec.Struct):
    """What is pinned when a redo is asked for."""

    id: str
    tenant: str
    job: str
    business_date: str
    through: str
    user: str
    reason: str
    created_at: int
    steps: list[RedoStep] = []
    accepted: list[DatedJob] = []
    accepted_runs: list[str] = []
    later: list[DatedJob] = []
    cancelled_by: str = ""
    error: str | None = None  # why a run could not be created
    stops_at: list[DatedJob] = []
    flagged_inputs: list[DatedJob] = []
    same_messages: bool = False
    latest_messages: bool = False
    is_waiting: bool = False  # for the runs that its messages start, before it creates the rest


class RedoItem(msgspec.Struct):
    job: str
    business_date: str
    effects: list[Repeat]
    runs: list[str]
    status: Literal["not_started", Status, "outdated"]


class RedoSummary(msgspec.Struct):
    id: Annotated[str | None, Meta(description="A dry run has none")]
    job: str
    business_date: str
    through: str
    status: RedoStatus
    error: str | None
    started_by: str
    reason: str
    created_at: str


class ReplacedRun(msgspec.Struct):
    """A run whose key a later message has brought again."""

    run: str
    later: Annotated[str, Meta(description="The run that the later message started")]


class RedoView(RedoSummary):
    items: Annotated[list[RedoItem], Meta(description="Each comes after those that it waits for")]
    stops_at: Annotated[list[DatedJob], Meta(description="Dates that are marked done, so the redo goes no further")]
    flagged_inputs: Annotated[list[DatedJob], Meta(description="What it starts on that is flagged, and is not redone")]
    accepted: Annotated[list[DatedJob], Meta(description="What `except` leaves as it is")]
    later: Annotated[list[DatedJob], Meta(description="Other dates that used these jobs, and are only flagged")]
    messages: MessageChoices = []  # only in a dry run
    replaced: Annotated[
        list[ReplacedRun],
        Meta(description="In a dry run. With any, it needs `same_messages`. At most 100"),
    ] = []
    instalments: Annotated[
        list[ReplacedRun],
        Meta(
            description="In a dry run, runs whose key has come again on their date with other variables. With any, it "
            "needs `same_messages` to repeat them, or `latest_messages` to leave them out. At most 100"
        ),
    ] = []
