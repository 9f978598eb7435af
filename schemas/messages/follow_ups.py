"""A result that also asks for more work."""

from typing import Any, ClassVar

from schemas.messages.base import RunMessage
from schemas.messages.tasks import Report
from schemas.tasks import Grant


class ReportAndClaim(RunMessage, tag="report_and_claim"):
    """Offers the slot that a task has just left to the run's next task, which then needs no queue.

    The reply acknowledges the report. A repeat gets the same grant.
    """

    reply_type: ClassVar[Any] = Grant | None

    report: Report
    claim: str
