"""What executors and runs say to each other."""

from typing import Any, ClassVar

import msgspec

from batonflow.schemas.messages.base import Message, RunMessage
from batonflow.schemas.tasks import Holdings, Outcome, Queue, Share, TaskAssignment
from batonflow.schemas.values import Variables


class TaskMessage(RunMessage):
    visit: int
    executor: str
    claim: str


class Claim(TaskMessage, tag="claim"):
    reply_type: ClassVar[Any] = TaskAssignment | None

    attempt: int  # the one that was announced
    node: str | None = None  # given when confirming an assignment, whose commit may never have happened
    pool: str | None = None  # of the queue in which it was announced
    needs: str = ""  # likewise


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
    retry_after_ms: int = 0  # the least wait before a retry
    built_on: list[str] | None = None  # in a loop or on a branch: the outputs whose old values a script's text reads


class WriteLog(TaskMessage, tag="log"):
    sequence: int
    text: str


class TasksWaiting(Message, tag="tasks_waiting"):
    """An engine tells an executor that it has queued tasks for it."""

    server: str
    count: int
    among_tenants: bool


class Announcement(msgspec.Struct, array_like=True, gc=False):
    """A queued task, which an executor may claim."""

    run_id: str
    visit: int
    attempt: int
    queue: Queue
    share: Share
    waited_seconds: float


class FoundTasks(msgspec.Struct, array_like=True):
    tasks: list[Announcement]  # no other executor is given these for a while
    waiting: int  # how many it should come back for, these included


class FindTasks(Message, tag="find_tasks"):
    """An executor asks an engine for the tasks that are next in turn for its free slots."""

    reply_type: ClassVar[Any] = FoundTasks

    server: str
    room: int
    held: Holdings


class DeclineTasks(Message, tag="decline_tasks"):
    """An executor's slots have gone to other tasks than these."""

    server: str
    tasks: list[tuple[str, int]]  # run and visit


def host_of(executor: str) -> str:
    return executor.rpartition("/")[0]


def server_of(executor: str) -> str:
    return executor.rpartition("/")[2]


class ResultAndClaim(RunMessage, tag="report_and_claim"):
    """Offers the slot that a task has just left to the run's next task, which then needs no queue.

    The reply acknowledges the result. A repeat gets the same assignment.
    """

    reply_type: ClassVar[Any] = TaskAssignment | None

    report: TaskResult
    claim: str
