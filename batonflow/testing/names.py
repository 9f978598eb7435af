"""Checks all that a test names against the folder, before anything runs."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import fields

from batonflow.engine.durations import parse_duration_ms
from batonflow.engine.expressions.faults import suggestion
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.conditions import FileCondition, SqlCondition
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.job_tests import Expectation, JobExpectation, Stub
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.nodes.error_codes import can_fail_with, usual_codes
from batonflow.storage.catalog.parameters import parameters_of
from batonflow.testing.reading import Case
from batonflow.testing.sandbox import Folder
from batonflow.testing.times import moment_ms

ACTIVITIES = (Kind.TASK, Kind.CALL, Kind.WAIT)
Found = Iterator[tuple[str, str]]  # the element and the cause

_FAILING = ("error", "code", "takes")
_STUB_FIELDS = {
    "parameter": ("result", "error"),
    "userTask": ("variables", "error", "takes", "by"),
    "wait": ("variables", "takes"),
    "call": (*_FAILING, "variables", "files"),
    "noop": _FAILING,
    "script": (*_FAILING, "unknown", "result", "variables", "files"),
    "http": (*_FAILING, "unknown", "result", "variables", "meets_rule"),
    "bean": (*_FAILING, "unknown", "variables"),
    "chat": (*_FAILING, "unknown"),
    "sql": (*_FAILING, "unknown", "result", "files"),
    "ftp": (*_FAILING, "unknown", "result", "files"),
}


def key_for(keys: Iterable[str], case: Case, job: str, name: str) -> str | None:
    """A bare name is of the test's own job or, in a test of a day, of any job."""
    if (full := f"{job}.{name}") in keys:
        return full
    return name if name in keys and case.job in (None, job) else None


def check_case(case: Case, folder: Folder) -> list[Problem]:
    return [case.problem(*found) for found in dict.fromkeys(_Checks(case, folder).all())]


def _unknown(what: str, name: str, known: Iterable[str]) -> str:
    known = list(dict.fromkeys(known))
    listed = f" (there are {', '.join(known[:12])}{', ...' * (len(known) > 12)})" if known else ""
    return f"there is no {what} named {name}{suggestion(name, known) or listed}"


def _refused(element: str, read: Callable[[str], object], text: str | None) -> Found:
    try:
        if text is not None:
            read(text)
    except BadInput as error:
        yield element, str(error)


def _given(written: Stub | JobExpectation) -> list[str]:
    plain = type(written)()
    return [each.name for each in fields(written) if getattr(written, each.name) != getattr(plain, each.name)]


def _stub_kind(node: Node) -> str:
    if node.task:
        return node.task.node_type
    return "call" if node.call else "userTask" if node.tag == "userTask" else "wait"


class _Checks:
    def __init__(self, case: Case, folder: Folder) -> None:
        self._case, self._folder = case, folder

    def all(self) -> Found:
        case, test, plans = self._case, self._case.test, self._folder.plans
        if case.job is not None and case.job not in plans:
            yield "job", f"{_unknown('job', case.job, plans)}. Name the file after the job, or give `job` or `day`"
            return
        for field in ("job", "business_date", "at", "variables") if test.day else ("done",):
            if getattr(test, field):
                yield field, "a test of a day does not take it" if test.day else "only a test with `day` takes it"
        yield from self._times(at=test.at, until=test.until)
        yield from ((f"done.{job}", _unknown("job", job, plans)) for job in test.done if job not in plans)
        for message in test.messages:
            yield from self._times("messages.", at=message.at)
        yield from self._stubs()
        yield from self._expectation()

    def _times(self, within: str = "", **texts: str | None) -> Found:
        for field, text in texts.items():
            yield from _refused(within + field, lambda text: moment_ms(text, self._case, None), text)

    def _stubs(self) -> Found:
        test, folder = self._case.test, self._folder
        stubbable: dict[str, set[str]] = {}  # the kinds of all that each key stands for
        conditions: dict[str, set[bool]] = {}  # whether each of those is of a file
        for job, plan in folder.plans.items():
            prefixes = ["", f"{job}."] if self._case.job in (None, job) else [f"{job}."]
            parameters = parameters_of(folder.app.catalog, DEFAULT_TENANT, job)
            kinds = [(name, "parameter") for name, each in parameters.items() if each.type == "sql"]
            kinds += [(node.id, _stub_kind(node)) for node in plan.nodes.values() if node.kind in ACTIVITIES]
            for prefix in prefixes:
                for name, kind in kinds:
                    stubbable.setdefault(prefix + name, set()).add(kind)
                for name, condition in folder.jobs[job].conditions.items():
                    if isinstance(condition, FileCondition | SqlCondition):
                        conditions.setdefault(prefix + name, set()).add(isinstance(condition, FileCondition))
        for key, stubs in test.stubs.items():
            if key in stubbable:
                for kind in sorted(stubbable[key]):
                    yield from _check_stubs(f"stubs.{key}", stubs, kind)
            elif key in conditions:
                yield f"stubs.{key}", "it is a condition. Put it under `conditions`"
            else:
                yield f"stubs.{key}", _unknown("task, call, wait or sql parameter", key, stubbable)
        for key, stub in test.conditions.items():
            if key not in conditions:
                yield f"conditions.{key}", _unknown("file or sql condition", key, conditions)
            elif stub.rows is not None and True in conditions[key]:
                yield f"conditions.{key}.rows", "only a sql condition has rows"
            elif stub.never and (stub.at or stub.rows is not None):
                yield f"conditions.{key}.never", "it goes with no other field"
            yield from self._times(f"conditions.{key}.", at=stub.at)
        for key in test.real:
            if key not in stubbable and key not in conditions:
                yield "real", _unknown("task, condition or sql parameter", key, [*stubbable, *conditions])
            elif key in test.stubs or key in test.conditions:
                yield "real", f"{key} is both stubbed and real"

    def _expectation(self) -> Found:
        case, expect, plans = self._case, self._case.test.expect, self._folder.plans
        if case.job:
            yield from self._job_expectation("expect", case.job, expect)
        elif expect != Expectation(jobs=expect.jobs, status=expect.status and "succeeded"):
            yield "expect", "in a test of a day, what is expected of a job goes under `jobs` and its name"
        for job, each in expect.jobs.items():
            if job in plans:
                yield from self._job_expectation(f"expect.jobs.{job}", job, each)
            else:
                yield f"expect.jobs.{job}", _unknown("job", job, plans)

    def _job_expectation(self, at: str, job: str, expect: JobExpectation) -> Found:
        nodes, definition = self._folder.plans[job].nodes, self._folder.jobs[job]
        for field, what, kinds in (
            ("ran", "node", tuple(Kind)),
            ("not_ran", "node", tuple(Kind)),
            ("path", "task, call or wait", ACTIVITIES),
            ("attempts", "task", (Kind.TASK,)),
            ("inputs", "task, call or sender", (Kind.TASK, Kind.CALL, Kind.SEND)),
        ):
            known = {id: None for id, node in nodes.items() if node.kind in kinds}
            for name in getattr(expect, field) or ():
                if name not in known:
                    yield f"{at}.{field}.{name}", _unknown(what, name, known)
        yield from (
            (f"{at}.inputs.{name}", "it names no input") for name, each in expect.inputs.items() if not any(each)
        )
        yield from self._times(f"{at}.", started_at=expect.started_at, ended_at=expect.ended_at)
        if expect.error is not None and not expect.error.strip():
            yield f"{at}.error", "it is empty"
        if expect.status == "none" and not set(_given(expect)) <= {"status", "fires", "jobs", "missed_deadline"}:
            yield f"{at}.status", "nothing else can be expected of a job that has no run"
        if expect.missed_deadline and not (self._case.test.day and definition.deadline):
            yield f"{at}.missed_deadline", "it needs a test with `day`, and a job with a deadline"
        if fires := expect.fires:
            if fires.trigger is not None and fires.trigger not in definition.timed_triggers:
                yield f"{at}.fires.trigger", _unknown("trigger", fires.trigger, definition.timed_triggers)
            elif not definition.timed_triggers:
                yield f"{at}.fires", "the job has no trigger that fires at times"
            elif fires.last < fires.first:
                yield f"{at}.fires.last", "it is before `first`"
            for text in fires.at:
                yield from self._times(f"{at}.fires.", at=text)


def _check_stubs(at: str, stubs: list[Stub], kind: str) -> Found:
    allowed = _STUB_FIELDS.get(kind, (*_FAILING, "unknown", "result"))
    if not stubs:
        yield at, "it has no value. Write {} for a stub that just succeeds"
    for stub in stubs:
        given = _given(stub)
        if stub.passes and (len(given) > 1 or len(stubs) > 1):
            yield f"{at}.passes", "it stands alone. Put the other fields and attempts inside it"
        for each in stub.passes:
            yield from _check_stubs(at, each, kind) if each else ()
        for field in given:
            if field not in (*allowed, "passes"):
                yield f"{at}.{field}", f"a stub of this {kind} cannot give `{field}`. It takes {', '.join(allowed)}"
        outcomes = [stub.error is not None, stub.unknown, stub.result is not None or bool(stub.variables)]
        if sum(outcomes) > 1 and kind != "userTask":
            yield at, "an attempt has one outcome: `error`, `unknown`, or what it gives when it succeeds"
        if stub.code and stub.error is None:
            yield f"{at}.code", "it needs `error`"
        elif stub.code and not can_fail_with(kind, stub.code):
            yield (
                f"{at}.code",
                f"no {kind} node fails with the code {stub.code}. Its usual codes are {usual_codes(kind)}",
            )
        yield from _refused(f"{at}.takes", parse_duration_ms, stub.takes)
