"""Compares what a test expects with what its runs did."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from itertools import islice
from typing import Any, NamedTuple

from batonflow.engine.expressions.faults import suggestion
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.view import views_of
from batonflow.schemas.errors import BadInput, Problem
from batonflow.schemas.job_tests import Expectation, Fires, JobExpectation
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.values import Variables, encode_json
from batonflow.storage.catalog.schedules import fires_between
from batonflow.storage.tables.alerts import list_alerts
from batonflow.storage.tables.runs import list_runs
from batonflow.testing.coverage import Coverage
from batonflow.testing.names import ACTIVITIES
from batonflow.testing.reading import Case
from batonflow.testing.sandbox import STUB_VERSION, Folder, Sandbox
from batonflow.testing.stubs import Stubs
from batonflow.testing.times import date_of, local_text, moment_ms

MOST_FIRES = 10_000
_ALL = 1 << 62
_BY_NAME = ("bound", "variables", "headers")  # inputs of which a test names only the entries that it cares about
Found = Iterator[tuple[str, str, str]]  # the element, and the expected and actual values in words


class Mismatch(NamedTuple):
    place: Problem
    expected: str
    actual: str


def fires_of(folder: Folder, name: str, first: date, last: date, trigger: str | None = None) -> list[int]:
    job, app, times = folder.jobs[name], folder.app, []
    for key, each in job.timed_triggers.items():
        if trigger in (None, key) and job.enabled and not each.paused:
            fires = fires_between(app.catalog, DEFAULT_TENANT, job, key, first, last, app.settings.timezone)
            times += [fire.instant * 1000 for fire in islice(fires, MOST_FIRES + 1)]
    if len(times) > MOST_FIRES:
        raise BadInput(f"job {name} fires more than {MOST_FIRES:,} times on the dates of this test")
    return sorted(times)


async def compare(case: Case, sandbox: Sandbox, stubs: Stubs, coverage: Coverage) -> list[Mismatch]:
    app, expect = sandbox.app, case.test.expect
    runs: dict[str, list[Run]] = defaultdict(list)
    for summary in reversed(await list_runs(app.database, {"tenant": DEFAULT_TENANT}, None, _ALL)):
        if summary.version != STUB_VERSION:
            whole, loaded = await app.journals.load_history(summary.id), await app.journals.load(summary.id)
            assert whole and loaded
            whole[0].variables = loaded[0].variables  # a history leaves large values unread
            runs[summary.job].append(whole[0])
            coverage.add(*whole)
    alerts = await list_alerts(app.database, DEFAULT_TENANT, "", "deadline", None, _ALL, None)
    missed = {alert.job for alert in alerts if alert.key == str(date_of(case))}
    comparing = _Comparing(case, sandbox.folder, stubs)
    found: list[tuple[str, str, str]] = []
    own = {job: [run for run in each if not run.spec.caller] for job, each in runs.items()}
    if case.job and expect == Expectation(fires=expect.fires):
        assert expect.fires
        found += comparing.fires("expect", case.job, expect.fires)
    elif case.job:
        found += comparing.job("expect", case.job, expect, own.get(case.job, []), False)
    elif not runs and not expect.jobs:
        found.append(("day", "a job that is due", "no job has a run on this date"))
    unlisted = [] if case.job else [job for job in {*missed, *filter(own.get, own)} if job not in expect.jobs]
    for job, each in (expect.jobs | dict.fromkeys(sorted(unlisted), JobExpectation())).items():
        found += comparing.job(
            f"expect.jobs.{job}", job, each, (runs if job in expect.jobs else own).get(job, []), job in missed
        )
    return [Mismatch(case.problem(element, ""), expected, actual) for element, expected, actual in dict.fromkeys(found)]


def _shown(value: Any) -> str:
    """A character that cannot be seen, such as a no-break space, may be the whole difference."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in encode_json(value).decode())


def _listed(names: list[str]) -> str:
    return ", ".join(names) or "nothing"


def _matches(expected: Any, actual: Any) -> bool:
    if isinstance(expected, dict) and list(expected) == ["contains"] and isinstance(actual, str | list):
        parts = expected["contains"] if isinstance(expected["contains"], list) else [expected["contains"]]
        if isinstance(actual, list):
            return bool(parts) and all(any(_matches(part, each) for each in actual) for part in parts)
        return bool(parts) and all(
            part and (part if isinstance(part, str) else _shown(part)) in actual for part in parts
        )
    if isinstance(expected, dict) and isinstance(actual, dict):
        return expected.keys() == actual.keys() and all(_matches(expected[name], actual[name]) for name in expected)
    if isinstance(expected, list) and isinstance(actual, list):
        return len(expected) == len(actual) and all(map(_matches, expected, actual))
    if isinstance(expected, str) and isinstance(actual, str):
        return expected.rstrip("\r\n") == actual.rstrip("\r\n")  # a YAML block ends in a line break
    return bool(expected == actual) and isinstance(expected, bool) == isinstance(actual, bool)


def _entries(at: str, expected: Variables, actual: Variables, partial: tuple[str, ...] = ()) -> Found:
    for name, value in expected.items():
        if name not in actual:
            hint = suggestion(name, actual) or f" (there are {_listed(list(actual))})"
            yield f"{at}.{name}", _shown(value), f"nothing has that name{hint}"
        elif name in partial and value and isinstance(value, dict) and isinstance(actual[name], dict):
            yield from _entries(f"{at}.{name}", value, actual[name])
        elif not _matches(value, actual[name]):
            yield f"{at}.{name}", _shown(value), _shown(actual[name])


def _standing(run: Run) -> str:
    """Its status, and why."""
    if run.error:
        return f"{run.status}: {run.error.message}"
    views = views_of(run, list(run.open.values()))
    causes = [f"{each.id} is {each.state}: {each.error}" for each in views if each.error]
    causes += [f"{each.id} waits for {each.waiting_for}" for each in views if each.waiting_for and not each.error]
    if run.status == "pending":
        causes += [f"it waits for {each['waiting_for']}" for each in run.awaited or () if each["state"] != "met"]
    return f"{run.status}: {'; '.join(causes[:5])}" if causes else run.status


def _was_reached(visit: Visit) -> bool:
    """A loop is reached through its passes, so one with no items is not."""
    return visit.scope is not None and not (visit.is_loop and visit.state != "failed")


class _Comparing:
    def __init__(self, case: Case, folder: Folder, stubs: Stubs) -> None:
        self._case, self._folder, self._stubs = case, folder, stubs

    def job(self, at: str, job: str, expect: JobExpectation, runs: list[Run], missed_deadline: bool) -> Found:
        if expect.fires:
            yield from self.fires(at, job, expect.fires)
        if missed_deadline != expect.missed_deadline:
            yield f"{at}.missed_deadline", _shown(expect.missed_deadline), _shown(missed_deadline)
        if expect.runs not in (None, len(runs)):
            yield f"{at}.runs", str(expect.runs), str(len(runs))
        elif not runs and expect.status != "none" and expect != JobExpectation(runs=0):
            yield f"{at}.status", expect.status or "succeeded", "none: the job had no run"
        for run in runs:
            yield from self._run(at, expect, run)

    def fires(self, at: str, name: str, expect: Fires) -> Found:
        job = self._folder.jobs[name]
        expected = sorted(moment_ms(text, self._case, job) for text in expect.at)
        actual = fires_of(self._folder, name, expect.first, expect.last, expect.trigger)
        if expected != actual:
            words = [_listed([local_text(ms, job) or "" for ms in each]) for each in (expected, actual)]
            yield f"{at}.fires.at", words[0], words[1]

    def _run(self, at: str, expect: JobExpectation, run: Run) -> Found:
        if run.status != (expect.status or "succeeded"):
            yield f"{at}.status", expect.status or "succeeded", _standing(run)
        error = run.error or next((visit.error for visit in run.open.values() if visit.error), None)
        if expect.error is not None and not (error and expect.error.strip() in error.message):
            yield f"{at}.error", expect.error, error.message if error else "no error"
        if expect.error_code is not None and not (error and error.code == expect.error_code):
            yield f"{at}.error_code", expect.error_code, error.code if error else "no error"
        visits = list(filter(_was_reached, run.visits))
        path, reached = (
            [each.node.id for each in visits if each.node.kind in ACTIVITIES],
            {each.node.id for each in visits},
        )
        if expect.path not in (None, path):
            yield f"{at}.path", _listed(expect.path or []), _listed(path)
        if missing := [node for node in expect.ran if node not in reached]:
            yield f"{at}.ran", f"it reaches {_listed(missing)}", f"it reached {_listed(path)}"
        if extra := [node for node in expect.not_ran if node in reached]:
            yield f"{at}.not_ran", f"it does not reach {_listed(extra)}", f"it reached {_listed(path)}"
        for node, count in expect.attempts.items():
            if count != (actual := sum(len(visit.attempts) for visit in visits if visit.node.id == node)):
                yield f"{at}.attempts.{node}", str(count), str(actual)
        yield from _entries(f"{at}.variables", expect.variables, run.variables)
        for node, inputs in expect.inputs.items():
            yield from self._inputs(f"{at}.inputs.{node}", inputs, run, node)
        job = self._folder.jobs[run.spec.job]
        for field in ("started_at", "ended_at"):
            if (text := getattr(expect, field)) and (ms := moment_ms(text, self._case, job)) != getattr(run, field):
                yield f"{at}.{field}", local_text(ms, job) or "", local_text(getattr(run, field), job) or "never"

    def _inputs(self, at: str, expected: list[Variables], run: Run, node: str) -> Found:
        got = [inputs for _, inputs in sorted(self._stubs.inputs[run.id, node], key=lambda each: each[0])]
        ids = (f"{run.id}:{visit.id}" for visit in run.visits if visit.node.id == node)
        got += [self._stubs.sent[id] for id in ids if id in self._stubs.sent]
        if not got:
            yield at, _shown(expected[0]), "the node got no inputs, as it made no attempt"
        elif len(expected) not in (1, len(got)):
            yield at, f"{len(expected)} attempts", f"{len(got)} attempts"
        else:
            for each, actual in zip(expected * (len(got) // len(expected)), got, strict=True):
                yield from _entries(at, each, actual, _BY_NAME)
