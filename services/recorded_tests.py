"""A test that repeats a recorded run."""

import contextlib
import re
from collections.abc import Iterator
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from batonflow.engine.machine.state import Run
from batonflow.engine.masking import MASK, SHORTEST_PART, Mask
from batonflow.engine.plan import Kind
from batonflow.engine.recorded_stubs import RecordedStubs
from batonflow.schemas.conditions import FileCondition, SqlCondition
from batonflow.schemas.errors import BadInput, Conflict, NotFound, TooLarge
from batonflow.schemas.events import Assigned, Entered, Event, PassCompleted, VariablesSet
from batonflow.schemas.job_tests import ConditionStub, Expectation, JobTest, MessageStub, RecordedTest, Stub
from batonflow.schemas.jobs import Job
from batonflow.schemas.limits import MAX_DIAGRAM_BYTES
from batonflow.schemas.references import Unread
from batonflow.schemas.runs import LIVE
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables
from batonflow.services.app import App
from batonflow.services.context import Context
from batonflow.services.runs import need_run
from batonflow.storage.catalog.kinds import JOB
from batonflow.storage.catalog.parameters import resolve_parameters

_SECRET_NAME = re.compile(r"passw|pwd|secret|token|credential|authorization|cookie|(api|private|access).?key", re.I)
_URL_PASSWORD = re.compile(r"(?<=://)([^/\s:@]*:)[^/\s@]+(?=@)")


async def record_test(ctx: Context, id: str) -> RecordedTest:
    """A test for `batonflow test` that repeats this run, with a stub for each node. It holds no secret."""
    summary = await need_run(ctx, id)
    if summary.status in LIVE or summary.started_at is None:
        raise Conflict(say("a test can be written only from a run that has started and ended"))
    run, events = await _read_whole(ctx.app, id)
    spec, recorded = run.spec, RecordedStubs(run, events)
    job = ctx.app.catalog.get(JOB, spec.tenant, spec.job) or Job()
    at_start = dict(spec.variables)
    for event in events:
        if isinstance(event, Entered):
            break
        at_start |= event.values if isinstance(event, VariablesSet | Assigned) else {}
    reached = {visit.node.id for visit in run.visits[1:] if not visit.is_loop}
    nodes = [node.id for node in run.plan.nodes.values() if node.kind in (Kind.TASK, Kind.CALL, Kind.WAIT)]
    notes = list(recorded.notes)
    if run.status == "terminated":
        notes.append("the run was terminated, which a test does not repeat")
    inputs, day = run.message_inputs or spec.message_inputs, date.fromisoformat(spec.business_date)
    test = JobTest(
        job=spec.job,
        business_date=day,
        at=f"{datetime.fromtimestamp((run.started_at or 0) // 1000, ZoneInfo(spec.timezone))}",
        variables=_given(ctx.app, run, job, at_start),
        conditions={
            name: ConditionStub()
            for name, each in job.conditions.items()
            if isinstance(each, FileCondition | SqlCondition)
        },
        messages=[
            MessageStub(name=each.name, key=each.key, business_date=day) for each in (inputs.messages if inputs else ())
        ],
        stubs=recorded.stubs,
        expect=Expectation(
            status=run.status,
            error_code=run.error.code if run.error else None,
            ran=[node for node in nodes if node in reached],
            not_ran=[node for node in nodes if node not in reached],
            variables={name: value for name, value in run.variables.items() if at_start.get(name, ...) != value},
        ),
    )
    return RecordedTest(_without_secrets(test), notes)


async def _read_whole(app: App, id: str) -> tuple[Run, list[Event]]:
    """With the large values that a history leaves unread."""
    journals = app.journals
    if (loaded := await journals.load_history(id)) is None:
        raise NotFound(say("there is no run {id}", id=id))
    run, events = loaded
    maps = [run.variables, *(event.values for event in events if isinstance(event, VariablesSet | Assigned))]
    passes = [event for event in events if isinstance(event, PassCompleted)]
    held = [*(value for each in maps for value in each.values()), *(event.value for event in passes)]
    values = await journals.read_values(run, (each for each in held if type(each) is Unread), MAX_DIAGRAM_BYTES)
    if values is None:
        raise TooLarge(say("the run's values are too large for a test file"))
    for each in maps:
        each.update({name: values[value] for name, value in each.items() if type(value) is Unread})
    for event in passes:
        event.value = values[event.value] if type(event.value) is Unread else event.value
    return run, events


def _given(app: App, run: Run, job: Job, at_start: Variables) -> Variables:
    """Without what the job's parameters give anyway."""
    spec, defaults = run.spec, {}
    required = {name: at_start[name] for name, each in job.parameters.items() if each.required and name in at_start}
    with contextlib.suppress(BadInput):
        defaults = resolve_parameters(app.catalog, spec.tenant, job, spec.business_date, required, spec.timezone)
    return {name: value for name, value in at_start.items() if name in required or defaults.get(name, ...) != value}


def _without_secrets(test: JobTest) -> JobTest:
    """A run stores no declared secret. But a plain variable may hold one, such as the token that a login gave."""
    stubs = [each for listed in test.stubs.values() for each in _flattened(listed)]
    values = [test.variables, test.expect.variables, *([stub.result, stub.variables] for stub in stubs)]
    found = {text for text in _named_secrets(values, False) if len(text) >= SHORTEST_PART}
    mask = Mask(found)

    def hidden(value: Any, is_secret: bool = False) -> Any:
        if isinstance(value, dict):
            return {name: hidden(each, is_secret or bool(_SECRET_NAME.search(name))) for name, each in value.items()}
        if isinstance(value, list):
            return [hidden(each, is_secret) for each in value]
        if isinstance(value, str):
            return MASK if is_secret and value else _URL_PASSWORD.sub(rf"\1{MASK}", mask.text(value))
        return MASK if type(value) is int and str(value) in found else value

    test.variables, test.expect.variables = hidden(test.variables), hidden(test.expect.variables)
    for stub in stubs:
        stub.result, stub.variables, stub.error = hidden([stub.result, stub.variables, stub.error])
    return test


def _flattened(stubs: list[Stub]) -> Iterator[Stub]:
    for stub in stubs:
        yield stub
        for each in stub.passes:
            yield from _flattened(each)


def _named_secrets(value: Any, is_secret: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _named_secrets(each, is_secret or bool(_SECRET_NAME.search(name)))
    elif isinstance(value, list):
        for each in value:
            yield from _named_secrets(each, is_secret)
    elif is_secret and (isinstance(value, str) or type(value) is int):
        yield str(value)
