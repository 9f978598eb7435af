"""Answers the probes of conditions and sql parameters from the test's stubs."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, cast

import msgspec

from batonflow.actors.executor.probes import ProbeAnswers, task_of_query
from batonflow.connectors import Connectors
from batonflow.connectors.base import Task, TaskFailed
from batonflow.engine.durations import parse_duration_ms
from batonflow.engine.machine.state import Run
from batonflow.engine.observations import FilesSeen
from batonflow.schemas.conditions import Condition, FileCondition, SqlCondition
from batonflow.schemas.errors import BadInput
from batonflow.schemas.job_tests import ConditionStub
from batonflow.schemas.messages.admission import ConditionProbe, SqlProbe
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.values import Variables, as_text
from batonflow.services.conditions.files import resolve_paths
from batonflow.storage.catalog.parameters import parameters_of
from batonflow.storage.tables.runs import list_runs
from batonflow.testing.names import key_for
from batonflow.testing.sandbox import Sandbox
from batonflow.testing.stand_ins import bind
from batonflow.testing.stubs import BadStub, Stubs
from batonflow.testing.times import moment_ms
from batonflow.testing.virtual_time import VirtualLoop

_MOST_PENDING = 100_000


class Probes:
    """A probe does not say whose it is, so it is matched against what the pending runs wait for."""

    def __init__(self, sandbox: Sandbox, stubs: Stubs, real: Connectors) -> None:
        self._sandbox, self._stubs = sandbox, stubs
        self._real = ProbeAnswers(real)
        self._runs: dict[str, Run] = {}
        self._visible_at: dict[tuple[str, str], int] = {}  # by run and condition
        sandbox.router.serve(ConditionProbe, self._answer)
        sandbox.router.serve(SqlProbe, self._answer)

    async def _answer(self, probe: ConditionProbe | SqlProbe) -> Any:
        askers = [each async for each in self._askers(probe)]
        if askers and all(self._stubs.is_real(run.spec.job, name) for run, name, _ in askers):
            with cast(VirtualLoop, asyncio.get_running_loop()).real_work():
                return await self._real.answer(probe)
        if isinstance(probe, SqlProbe):
            _check_query(probe, self._sandbox)
        answers = []
        for run, name, asker in askers:
            try:
                answers.append(
                    self._rows(run, name, asker) if isinstance(asker, Parameter) else self._look(run, name, asker)
                )
            except BadStub as error:
                self._stubs.refuse("stubs" if isinstance(asker, Parameter) else "conditions", str(error))
        if not answers:
            raise BadInput("it has no stub")
        # Runs that wait for the same thing share one look, so it is there once any of their stubs says so.
        answer = next(filter(None, answers), None)
        if isinstance(probe, SqlProbe):
            return answer or []
        return msgspec.to_builtins(answer or FilesSeen(0, "", "", None, False))

    async def _askers(self, probe: ConditionProbe | SqlProbe) -> AsyncIterator[tuple[Run, str, Condition | Parameter]]:
        app = self._sandbox.app
        for summary in await list_runs(app.database, {"status": "pending"}, None, _MOST_PENDING):
            conditions = self._sandbox.folder.jobs[summary.job].conditions
            parameters = parameters_of(app.catalog, DEFAULT_TENANT, summary.job)
            for name, each in (*conditions.items(), *parameters.items()):
                if (getattr(each, "connection", None) or "") == probe.name:
                    run = await self._load(summary.id, summary.waiting_for)
                    if _asks(run, each, probe):
                        yield run, name, each

    async def _load(self, run_id: str, gate: str | None) -> Run:
        if run_id not in self._runs or self._runs[run_id].gate != gate:
            self._runs |= await self._sandbox.app.journals.load_all([run_id])
        return self._runs[run_id]

    def _rows(self, run: Run, name: str, parameter: Parameter) -> list[Variables]:
        stub = self._stubs.take(run.spec.job, name, run.id)
        if stub.error is not None:
            raise BadInput(stub.error)
        rows = [] if stub.result is None else stub.result if isinstance(stub.result, list) else [stub.result]
        return [row if isinstance(row, dict) else {name: row} for row in rows]

    def _look(self, run: Run, name: str, condition: Condition) -> FilesSeen | list[Variables] | None:
        stubs, clock, job = self._stubs, self._sandbox.clock, run.spec.job
        if (key := key_for(stubs.case.test.conditions, stubs.case, job, name)) is None:
            label = stubs.label(job, name)
            raise BadStub(f"{label} would reach outside. Give it a stub, such as `{label}: {{}}`, or list it in `real`")
        stubs.used_keys.add(("conditions", key))
        stub: ConditionStub = stubs.case.test.conditions[key]
        if stub.never:
            return None
        now, every = clock.now(), parse_duration_ms(condition.every)
        appears = moment_ms(stub.at, stubs.case, self._sandbox.folder.jobs[job]) if stub.at else 0
        # The clock skips the looks that would find nothing, and stops at the first that finds it.
        visible_at = self._visible_at.setdefault((run.id, name), now - min(now - appears, 0) // every * every)
        if now < visible_at:
            clock.appointments |= {visible_at, max(visible_at, now + every)}
            return None
        if isinstance(condition, FileCondition):
            path, flag = resolve_paths(condition, _names(run))
            return FilesSeen(1, path.rpartition("/")[2], "stub", appears, flag is not None)
        return [{"met": 1}] if stub.rows is None else stub.rows


def _names(run: Run) -> Variables:
    return {**run.variables, "run": run.facts()}


def _asks(run: Run, asker: Condition | Parameter, probe: ConditionProbe | SqlProbe) -> bool:
    if isinstance(probe, SqlProbe):
        if isinstance(asker, Parameter):
            return asker.type == "sql" and as_text(asker.value) == probe.sql
        return isinstance(asker, SqlCondition) and asker.sql == probe.sql
    try:
        return isinstance(asker, FileCondition) and resolve_paths(asker, _names(run)) == tuple(probe.arguments[:2])
    except BadInput:
        return False


def _check_query(probe: SqlProbe, sandbox: Sandbox) -> None:
    task: Task[Any] = task_of_query(probe, sandbox.executor.connectors.settings)
    try:
        bind(task, task.inputs, "sql_failed")
    except TaskFailed as error:
        raise BadInput(str(error)) from None
