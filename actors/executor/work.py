"""One granted attempt: running its connector, and saying truthfully how it ended."""

import asyncio
from typing import Any, Literal

import msgspec

from actors.executor.logs import LogSender
from actors.executor.masking import Mask
from schemas.errors import BadInput
from schemas.messages.tasks import Report
from schemas.nodes import node_types
from schemas.tasks import Grant, Outcome
from schemas.values import normalise
from transport.connectors.base import OutcomeLost, Task, TaskFailed

StopReason = Literal["timeout", "stop"]
_LONGEST_ERROR = 8000


class Work(msgspec.Struct, eq=False):
    grant: Grant
    granted_at: float
    asked_for: bool  # by a claim message, rather than handed over by this server's own engine
    lane: asyncio.Task[Any] | None = None  # set while the connector runs
    stopping: StopReason | None = None
    log: LogSender | None = None
    beats: int = 0

    def stop(self, reason: StopReason = "stop") -> None:
        if self.stopping is None:
            self.stopping = reason
            if self.lane:
                self.lane.cancel()

    def inputs(self) -> Any:
        grant = self.grant
        return (
            msgspec.convert(grant.inputs, node_types()[grant.node_type]) if type(grant.inputs) is dict else grant.inputs
        )

    def succeeded(self, executor: str, task: Task[Any], result: Any) -> Report:
        grant = self.grant
        report = Report(grant.run_id, grant.visit, executor, grant.claim, "succeeded")
        if grant.callback_token:
            report.outcome = "accepted"
        elif result is not None or task.outputs:
            try:
                report.result, report.outputs = normalise(result), normalise(task.outputs)
            except BadInput as error:
                raise TaskFailed(f"the work was done, but its result cannot be kept: {error}", "bad_output") from None
            if grant.masked_in_results:
                report.result, report.outputs = Mask(grant.masked_in_results).value([report.result, report.outputs])
        return report

    def ended_by(self, executor: str, error: BaseException, in_doubt: bool) -> Report:
        outcome: Outcome = "lost" if in_doubt else "failed"
        code, text = "task_failed", str(error)
        if isinstance(error, TaskFailed):
            outcome, code = "failed", error.code
        elif isinstance(error, OutcomeLost):
            outcome = "lost"
        elif isinstance(error, asyncio.CancelledError) and self.stopping == "timeout":
            code, text = "timeout", f"it timed out after {(self.grant.timeout_ms or 0) / 1000:g} s"
        elif isinstance(error, asyncio.CancelledError):
            outcome, text = "lost" if in_doubt else "cancelled", "it was stopped before it finished"
        elif not isinstance(error, BadInput):
            text = f"{type(error).__name__}: {error}"
        grant = self.grant
        text = normalise(Mask(grant.masked or []).value(text)[:_LONGEST_ERROR])
        return Report(grant.run_id, grant.visit, executor, grant.claim, outcome, error=text, code=code)
