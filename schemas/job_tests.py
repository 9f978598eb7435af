"""Tests of jobs, as users write them. A file NAME.test.yaml maps each test's name to a JobTest."""

from datetime import date
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.runs import Status
from batonflow.schemas.values import Variables

Count = Annotated[int, Meta(ge=0)]


class Written(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A part of a test file."""


class Stub(Written, kw_only=True):
    """What happens in place of one attempt at a node. With no fields, it succeeds."""

    result: Annotated[Any, Meta(description="The node's result, in the form that its type gives")] = None
    variables: Annotated[Variables, Meta(description="What a script, service, called job or person sets")] = {}
    error: Annotated[str | None, Meta(description="It fails with this message. An approval is rejected")] = None
    code: Annotated[str | None, Meta(description="The error's code, which boundaries catch")] = None
    unknown: Annotated[bool, Meta(description="Its outcome is lost, as when no reply comes")] = False
    takes: Annotated[str | None, Meta(description="How long it takes, as an ISO 8601 duration")] = None
    files: Annotated[dict[str, str], Meta(description="The files that it writes, each with its text")] = {}
    by: Annotated[str | None, Meta(description="The user or group that decides. The default is an approver")] = None
    meets_rule: Annotated[bool, Meta(description="An HTTP reply counts as meeting the node's success rule")] = False
    passes: Annotated["list[list[Stub]]", Meta(description="In a loop, a stub for each pass")] = []


class ConditionStub(Written, kw_only=True):
    """What a file or SQL condition finds. With no fields, it is there from the start."""

    at: Annotated[str | None, Meta(description="When the file or row appears, such as 17:30")] = None
    never: Annotated[bool, Meta(description="It never appears")] = False
    rows: Annotated[list[Variables] | None, Meta(description="What a query returns, which is judged as usual")] = None


class MessageStub(Written, kw_only=True):
    """A message that comes from outside."""

    name: str
    key: str = ""
    variables: Variables = {}
    business_date: Annotated[date | None, Meta(description="It matches only runs of this date")] = None
    at: Annotated[str | None, Meta(description="When it is published. The default is the start")] = None


class Fires(Written, kw_only=True):
    """Every fire of a job's triggers for a range of business dates."""

    first: Annotated[date, Meta(description="The first business date")]
    last: Annotated[date, Meta(description="The last business date")]
    at: Annotated[list[str], Meta(description="Each fire, such as 2025-09-30 15:30, in the job's zone")]
    trigger: Annotated[str | None, Meta(description="Only this trigger's")] = None


class JobExpectation(Written, kw_only=True):
    """What must be true of a job's runs."""

    status: Annotated[Literal[Status, "none"] | None, Meta(description="The default is succeeded")] = None
    error: Annotated[str | None, Meta(description="A part of the run's error")] = None
    error_code: str | None = None
    path: Annotated[list[str] | None, Meta(description="All its tasks, calls and waits, in order")] = None
    ran: Annotated[list[str], Meta(description="Nodes that it reached")] = []
    not_ran: Annotated[list[str], Meta(description="Nodes that it did not reach")] = []
    attempts: Annotated[dict[str, Count], Meta(description="How many attempts each of these tasks had")] = {}
    variables: Annotated[Variables, Meta(description="The values of these variables at the end")] = {}
    inputs: Annotated[
        dict[str, list[Variables]], Meta(description="By node, what it got: at every attempt, or a list for each")
    ] = {}
    started_at: Annotated[str | None, Meta(description="When it started, such as 15:30")] = None
    ended_at: Annotated[str | None, Meta(description="When it ended")] = None
    runs: Annotated[Count | None, Meta(description="How many runs the job had")] = None
    missed_deadline: Annotated[bool, Meta(description="In a test of a day, it raised its deadline's alert")] = False
    fires: Fires | None = None


class Expectation(JobExpectation, kw_only=True):
    """What must be true at the end of a test."""

    jobs: Annotated[dict[str, JobExpectation], Meta(description="Of called jobs, or the jobs of a day")] = {}


class JobTest(Written, kw_only=True):
    """One run of a job, or a whole business day, with stubs in place of the outside world."""

    job: Annotated[str | None, Meta(description="The default is the job that the file is named after")] = None
    business_date: date | None = None
    day: Annotated[date | None, Meta(description="Instead of one job, all that is due on this business date")] = None
    at: Annotated[str | None, Meta(description="When the run is started. The default is its trigger's time")] = None
    until: Annotated[str | None, Meta(description="When the clock stops")] = None
    variables: Annotated[Variables, Meta(description="Given with the start")] = {}
    done: Annotated[dict[str, list[date]], Meta(description="By job, dates that have already succeeded")] = {}
    stubs: Annotated[
        dict[str, list[Stub]], Meta(description="By node or job.node. A list is for successive attempts")
    ] = {}
    conditions: Annotated[dict[str, ConditionStub], Meta(description="By condition or job.condition")] = {}
    messages: list[MessageStub] = []
    real: Annotated[list[str], Meta(description="Nodes and conditions that do reach outside")] = []
    expect: Expectation


class RecordedTest(msgspec.Struct):
    test: JobTest
    notes: Annotated[list[str], Meta(description="What the run did not record, or a test cannot repeat")]
