"""One assigned task: its log, its time limit, the guard on its files, and the result that says how it ended."""

import asyncio
import functools
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Literal

import msgspec

from batonflow.actors.executor.handover import Handover
from batonflow.actors.executor.logs import LogSender
from batonflow.connectors.base import OutcomeLost, Task, TaskFailed, timed_out
from batonflow.connectors.script.connector import language_of
from batonflow.engine.bpmn.script_reads import script_reads
from batonflow.engine.masking import HIDDEN_IN_RESULT, DataMask, Mask
from batonflow.schemas.errors import BadInput
from batonflow.schemas.files import Lane
from batonflow.schemas.messages.tasks import TaskResult
from batonflow.schemas.tasks import ROLLED_BACK, Outcome, TaskAssignment
from batonflow.schemas.values import normalise
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.run_files.folder import contested
from batonflow.storage.run_files.resuming import Loan
from batonflow.storage.run_files.versions import Versions, apart, are_rivals, is_contested

Deliver = Callable[[TaskResult, ReplyTo], None]
StopReason = Literal["timeout", "stop"]
_LONGEST_ERROR = 8000
_reads = functools.lru_cache(16)(script_reads)  # each pass of a loop has the same script


class FileGuard:
    """Tells a connector which files its task may send or write."""

    def __init__(self, versions: Versions, root: Path, lane: Lane, claim: Callable[[str], Awaitable[None]]) -> None:
        self.left_out: set[str] = set()
        self._versions = versions
        self._root = root
        self._lane = lane
        self._claim = claim

    async def will_write(self, file: Path) -> None:
        """Outside the run's folder a pass cannot have a file of its own, so it claims the name."""
        path = Path(os.path.normpath(file))
        if not path.is_relative_to(self._root) and any(split.kind != "branch" for split in self._lane):
            await self._claim(path.as_posix())

    def may_send(self, file: str, named: bool) -> bool:
        """A file that is `named` in full may be another branch's, but one that a pattern comes upon may not."""
        path = Path(os.path.normpath(file)).as_posix().removeprefix(f"{self._root.as_posix()}/")
        version = self._versions.read(path, apart(self._lane))
        loops = {split.group for split in self._lane if split.kind == "parallel"}
        shared = version and version.change.shared and any(split.group in loops for split in version.record.place.lane)
        if is_contested(version) or shared:
            raise contested(path, self._versions)
        record = version.record if version else self._versions.claims.get(path)
        if record is None:
            return True
        passes = {split.group: split.member for split in self._lane if split.kind == "sequential"}
        earlier = any(split.member < passes.get(split.group, 0) for split in record.place.lane)
        branches = {split.group: split.member for split in self._lane if split.kind in ("branch", "called")}
        beside = not named and any(
            split.member != branches.get(split.group, split.member) for split in record.place.lane
        )
        if earlier or beside or record.of_earlier_pass or (not version and are_rivals(record.place.lane, self._lane)):
            self.left_out.add(path)
            return False
        return True


class Work(Task[Any], kw_only=True):
    """The connector's `Task`, with what the executor needs to time it, stop it and return its result."""

    executor_id: str
    open_log: Callable[[TaskAssignment], LogSender]
    assigned_at_s: float
    deliver: Deliver | None  # to the run's actor, if this server's own engine handed the task over
    started_at_s: float = 0.0
    worker: asyncio.Task[Any] | None = None  # set while the connector runs
    timer: asyncio.TimerHandle | None = None
    stopping: StopReason | None = None
    log_sender: LogSender | None = None
    heartbeats: int = 0
    result: TaskResult | None = None  # once it has ended
    files: FileGuard | None = None
    is_timed: bool = True
    source: str = ""  # a script's
    loan: Loan | None = None  # of a script's workspace
    on_stop: Callable[[], None] | None = None

    def may_send(self, file: str, named: bool) -> bool:
        return self.files is None or self.files.may_send(file, named)

    async def will_write(self, file: Path) -> None:
        self.check_path(file)
        if self.files:
            await self.files.will_write(file)

    async def log(self, text: str) -> None:
        await self._log_sender().write(text)

    async def log_piece(self, text: str) -> None:
        await self._log_sender().write_piece(text)

    async def close_log(self) -> None:
        if self.log_sender:
            await self.log_sender.close()

    async def handover(self) -> Any:
        given, sequence = self.assignment, await self.log_sender.flush() if self.log_sender else 0
        whose = given.run_id, given.visit, given.attempt, given.claim, given.node_id
        script = self.source, self.loan, sequence, language_of(self.inputs)
        return msgspec.to_builtins(Handover(*whose, given.run, given.files, *script))

    def _log_sender(self) -> LogSender:
        self.log_sender = self.log_sender or self.open_log(self.assignment)
        return self.log_sender

    def stop(self, reason: StopReason = "stop") -> None:
        if self.stopping is None:
            self.stopping = reason
            if self.worker:
                self.worker.cancel()
            if self.on_stop:
                self.on_stop()

    def heartbeat_answered(self, answer: Any) -> None:
        if answer is False:
            self.stop()

    def set_timer(self) -> None:
        if self.worker and self.is_timed and self.assignment.timeout_ms and not self.timer:
            due_s = self.started_at_s + self.assignment.timeout_ms / 1000
            self.timer = self.worker.get_loop().call_at(due_s, self.stop, "timeout")

    def stop_timing(self) -> None:
        self.is_timed = False
        if self.timer:
            self.timer.cancel()

    def succeeded(self, result: Any) -> TaskResult:
        assignment = self.assignment
        message = TaskResult(assignment.run_id, assignment.visit, self.executor_id, assignment.claim, "succeeded")
        if self.undelivered:
            message.undelivered = normalise(Mask(assignment.masked or ()).text(self.undelivered))
        if assignment.callback_token:
            message.outcome = "accepted"
        elif result is not None or self.outputs:
            try:
                message.result, message.outputs = normalise(result), normalise(self.outputs)
                message.locals = normalise(self.locals) if self.locals else None
            except BadInput as error:
                raise TaskFailed(f"the work was done, but its result cannot be kept: {error}", "bad_output") from None
            if self.outputs and self.source and assignment.files and assignment.files.place.lane:
                message.built_on = sorted(_reads(self.source, language_of(self.inputs)) & self.outputs.keys()) or None
            if assignment.masked_in_results:
                mask = DataMask(assignment.masked_in_results)
                message.result, message.outputs, message.locals = mask.value(
                    [message.result, message.outputs, message.locals]
                )
                if mask.has_hidden:
                    self._log_sender().note(HIDDEN_IN_RESULT)
        return message

    def ended_by(self, error: BaseException) -> TaskResult:
        outcome: Outcome = "lost" if self.in_doubt else "failed"
        code, text = "task_failed", str(error)
        if isinstance(error, TaskFailed):
            outcome, code = "failed", error.code
        elif isinstance(error, OutcomeLost):
            outcome = "lost"
        elif isinstance(error, asyncio.CancelledError) and self.stopping == "timeout":
            code, text = "timeout", timed_out(self.assignment.timeout_ms or 0)
        elif isinstance(error, asyncio.CancelledError):
            in_doubt = self.in_doubt and not (self.stopping == "stop" and self.inputs.only_reads())
            outcome, text = "lost" if in_doubt else "cancelled", "it was stopped before it finished"
            if self.rolled_back and not self.in_doubt:
                code, text = ROLLED_BACK, "it was stopped, and rolled back"
        elif not isinstance(error, BadInput):
            text = f"{type(error).__name__}: {error}"
        assignment = self.assignment
        text = normalise(Mask(assignment.masked or (), assignment.masked_in_results).text(text)[:_LONGEST_ERROR])
        message = TaskResult(
            assignment.run_id, assignment.visit, self.executor_id, assignment.claim, outcome, error=text, code=code
        )
        message.retry_after_ms = error.retry_after_ms if isinstance(error, TaskFailed) else 0
        return message
