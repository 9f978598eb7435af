"""What executors and runs say to each other."""

from typing import Any, ClassVar

import msgspec

from batonflow.schemas.messages.base import RunMessage
from batonflow.schemas.tasks import Outcome, TaskAssignment
from batonflow.schemas.values import Variables


class TaskMessage(RunMessage):
    visit: int
    executor: str
    claim: str


class Claim(TaskMessage, tag="claim"):
    reply_type: ClassVar[Any] = TaskAssignment | None

    attempt: int  # the one that was announced
    node: str | None = None  # given when confirming an assignment, whose commit may never have happened
    pool: str | None = None  # in whose queue it was announced


class Heartbeat(TaskMessage, tag="beat"):
    """The reply is true if the work should go on."""

    reply_type: ClassVar[Any] = bool


class TaskResult(TaskMessage, tag="report"):
    outcome: Outcome
    result: Any = None
    outputs: Variables | None = None
    error: str | None = None
    code: str = "task_failed"
    locals: Variables | None = None  # set with setVariableLocal
    undelivered: str | None = None


class WriteLog(TaskMessage, tag="log"):
    sequence: int
    text: str


class Announcement(msgspec.Struct, array_like=True, gc=False):
    """All that the task queue carries."""

    run_id: str
    visit: int
    attempt: int


def host_of(executor: str) -> str:
    return executor.rpartition("/")[0]


class ResultAndClaim(RunMessage, tag="report_and_claim"):
    """Offers the slot that a task has just left to the run's next task, which then needs no queue.

    The reply acknowledges the result. A repeat gets the same assignment.
    """

    reply_type: ClassVar[Any] = TaskAssignment | None

    report: TaskResult
    claim: str
