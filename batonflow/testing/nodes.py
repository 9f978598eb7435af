"""Answers a sandbox's tasks, calls and waits from the test's stubs."""

import asyncio
import functools
import secrets
from collections.abc import Awaitable, Callable
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from batonflow.actors.executor.work import Work
from batonflow.connectors import CONNECTORS, Connectors
from batonflow.connectors.base import Connector, OutcomeLost, Task, TaskFailed
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.masking import DataMask
from batonflow.engine.plan import Kind
from batonflow.schemas.errors import Refusal
from batonflow.schemas.job_tests import Stub
from batonflow.schemas.messages.correlation import PublishMessage
from batonflow.schemas.messages.runs import Act, Action, StartRun
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.requests import CallbackRequest
from batonflow.schemas.runs import Person
from batonflow.schemas.values import Variables, normalise
from batonflow.services.runs import call_back, steer
from batonflow.testing import stand_ins
from batonflow.testing.attempts import Attempt
from batonflow.testing.files import StubFiles
from batonflow.testing.sandbox import STUB_VERSION, UNSET_SECRET, Sandbox
from batonflow.testing.stubs import BadStub, Stubs, duration_ms
from batonflow.testing.virtual_time import VirtualLoop


class Nodes(Connector):
    """It takes the place of every connector, so a node reaches outside only through `_run_real`."""

    def __init__(self, sandbox: Sandbox, stubs: Stubs) -> None:
        executor = sandbox.executor
        super().__init__(executor.connectors.settings)
        self.real = Connectors(self.settings)
        self._sandbox, self._stubs = sandbox, stubs
        self._loop = cast(VirtualLoop, asyncio.get_running_loop())
        self._files = StubFiles(on_disk=bool(stubs.case.test.real))
        self._calls: dict[str, Stub | None] = {}  # by the called run
        self._answered: set[tuple[str, int]] = set()
        executor.connectors.update(dict.fromkeys(CONNECTORS, self))
        sandbox.router.is_stubbed, sandbox.router.note_sent = self._is_stubbed, self._note_sent
        if not stubs.case.test.real:  # no file is touched, so the runs need no folders
            executor.files.run = self._run_without_folder  # type: ignore[method-assign]

    async def _run_without_folder(self, work: Work, connector: Callable[[Work], Awaitable[Any]]) -> Any:
        return await connector(work)

    async def close(self) -> None:
        with self._loop.real_work():
            while self.real:
                await self.real.popitem()[1].close()

    def _refuse(self, job: str, name: str, error: Exception) -> None:
        key = self._stubs.key(job, name)
        self._stubs.refuse(f"stubs.{key}" if key else "stubs", str(error))

    async def run(self, task: Task[Any]) -> Any:
        work, assignment, stubs = cast(Work, task), task.assignment, self._stubs
        job, node, run = assignment.run["job"], assignment.node_id, self._sandbox.live_run(assignment.run_id)
        assert run
        passes = stubs.passes(run, run.visits[assignment.visit])
        inputs = _inputs_of(task)
        stubs.inputs[run.id, node].append((passes, inputs))
        try:
            if stubs.is_real(job, node):
                return await self._run_real(task)
            work.stop_timing()
            if run.spec.version == STUB_VERSION:
                stub, stand_in = self._calls[run.id] or Stub(), stand_ins.called_job
                return await stand_in(self._attempt(work, stub, inputs))
            is_harmless = assignment.node_type == "noop" and not stubs.key(job, node)
            stub = Stub() if is_harmless else stubs.take(job, node, run.id, passes)
            if stub.code == "timeout":
                stub = replace(_outlasting(assignment.timeout_ms), meets_rule=stub.meets_rule)
            elif stub.code == "unknown_outcome":  # which only `onUnknown` makes an error of
                stub = Stub(unknown=True, takes=stub.takes, meets_rule=stub.meets_rule)
            result = await stand_ins.STAND_INS.get(assignment.node_type, stand_ins.as_given)(
                self._attempt(work, stub, inputs)
            )
        except BadStub as error:
            self._refuse(job, node, error)
            await asyncio.Event().wait()  # the test ends here, and takes no path that is meant for a failure
            raise
        finally:
            inputs.update(DataMask(assignment.masked_in_results or ()).value(normalise(inputs)))
        if assignment.callback_token and not stub.unknown:
            self._sandbox.background.spawn(self._call_back(job, node, assignment.callback_token, stub))
        return result

    async def _run_real(self, task: Task[Any]) -> Any:
        for secret in task.assignment.masked or ():
            if secret.startswith(UNSET_SECRET):
                raise BadStub(f"{task.assignment.node_id} is real, and needs ${secret.removeprefix(UNSET_SECRET)}")
        if task.assignment.callback_token:
            raise BadStub(f"{task.assignment.node_id} cannot be real, as no callback can reach a test")
        self._files.lose_track(task)
        with self._loop.real_work():
            return await self.real[task.assignment.node_type].run(task)

    def _attempt(self, work: Work, stub: Stub, inputs: Variables) -> Attempt:
        return Attempt(work, stub, self._files, inputs, functools.partial(self._reach_outside, work, stub))

    async def _reach_outside(self, work: Work, stub: Stub, code: str) -> None:
        takes_ms, limit_ms = duration_ms(stub), work.assignment.timeout_ms
        # A service may go on with a request that was given up. Other work is stopped, or rolled back.
        work.in_doubt = work.assignment.node_type in ("http", "bean", "chat", "mail")
        await self._sandbox.clock.let_pass(min(takes_ms, limit_ms or takes_ms))
        if limit_ms and takes_ms >= limit_ms:
            work.stop("timeout")
            await asyncio.Event().wait()
        work.in_doubt = False
        if stub.unknown:
            raise OutcomeLost("no answer came")
        if stub.error is not None:
            raise TaskFailed(stub.error, stub.code or code)

    async def _call_back(self, job: str, node: str, token: str, stub: Stub) -> None:
        await self._sandbox.clock.let_pass(duration_ms(stub))
        try:
            await call_back(self._sandbox.app, token, CallbackRequest(stub.error is None, stub.variables, stub.error))
        except Refusal as refusal:
            self._refuse(job, node, refusal)

    def _is_stubbed(self, start: StartRun) -> bool:
        assert start.caller and start.child_id
        stubs, run = self._stubs, self._sandbox.live_run(start.caller.run_id)
        if start.child_id not in self._calls and run:
            visit, self._calls[start.child_id] = run.visits[start.caller.visit], None
            job, node, passes = run.spec.job, visit.node.id, stubs.passes(run, visit)
            stubs.passes_of_call[start.child_id] = passes
            stubs.inputs[run.id, node].append((passes, {"job": start.job, "variables": start.variables}))
            try:
                if not stubs.is_real(job, node) and stubs.key(job, node):
                    self._calls[start.child_id] = stubs.take(job, node, run.id, passes)
            except BadStub as error:
                self._refuse(job, node, error)
        return self._calls.get(start.child_id) is not None

    def _note_sent(self, message: PublishMessage) -> None:
        self._stubs.sent[message.id] = {"name": message.name, "key": message.key, "variables": message.variables}

    def answer_waits(self, run: Run) -> bool:
        """Begin to answer each new wait that has a stub, and return whether there was any. Others go on waiting."""
        waits = [visit for visit in run.open.values() if visit.node.kind is Kind.WAIT and visit.state == "waiting"]
        new = [
            each
            for each in waits
            if (run.id, each.id) not in self._answered and self._stubs.key(run.spec.job, each.node.id)
        ]
        for visit in new:
            self._answered.add((run.id, visit.id))
            self._sandbox.background.spawn(self._answer(run, visit))
        return bool(new)

    async def _answer(self, run: Run, visit: Visit) -> None:
        job, node, sandbox = run.spec.job, visit.node.id, self._sandbox
        try:
            stub = self._stubs.take(job, node, run.id, self._stubs.passes(run, visit))
            await sandbox.clock.let_pass(duration_ms(stub))
            action: Action = "signal" if visit.node.tag != "userTask" else "approve" if stub.error is None else "reject"
            act = Act(run.id, DEFAULT_TENANT, secrets.token_hex(8), action, node, stub.variables, visit=visit.id)
            act.user = (stub.by or next(iter(visit.node.approvers), "approver")).rpartition(":")[2]
            act.person, act.reason = Person(act.user, (act.user,)), stub.error or ""
            loaded = await sandbox.app.journals.load(run.id)
            if loaded and visit.id in loaded[0].open:  # or a timer has come first
                await steer(sandbox.app, act)
        except (BadStub, Refusal) as error:
            self._refuse(job, node, error)


def _outlasting(timeout_ms: int | None) -> Stub:
    """Only a real timeout shows whether the node fails, or is left in doubt."""
    if not timeout_ms:
        raise BadStub("it has the code timeout, but the node has no timeout")
    return Stub(takes=f"PT{timeout_ms // 1000 + 1}S")


def _inputs_of(task: Task[Any]) -> Variables:
    given = {field.encode_name: getattr(task.inputs, field.name) for field in msgspec.structs.fields(task.inputs)}
    inputs = {name: None if value is msgspec.UNSET else value for name, value in given.items()}
    if task.assignment.node_type in ("script", "bean"):
        inputs["variables"] = task.assignment.variables or {}
    return inputs
