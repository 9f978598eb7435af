"""A result that also asks for more work."""

from typing import Any, ClassVar

from batonflow.schemas.messages.base import RunMessage
from batonflow.schemas.messages.tasks import TaskResult
from batonflow.schemas.tasks import TaskAssignment


class ResultAndClaim(RunMessage, tag="report_and_claim"):
    """Offers the slot that a task has just left to the run's next task, which then needs no queue.

    The reply acknowledges the result. A repeat gets the same assignment.
    """

    reply_type: ClassVar[Any] = TaskAssignment | None

    report: TaskResult
    claim: str
