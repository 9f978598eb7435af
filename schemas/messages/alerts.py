"""What any actor tells the notifier."""

from typing import Literal

import msgspec

from batonflow.schemas.messages.base import Message, partition_of_text
from batonflow.schemas.sentences import Wordings, keep_wording

AlertKind = Literal[
    "failure",
    "unknown_outcome",
    "approval",
    "change",
    "conditions_gave_up",
    "input_replaced",
    "missed_fire",
    "broken_trigger",
    "wrong_clock",
    "calendar_running_out",
    "no_executor",
    "stalled",
    "unreadable_run",
    "not_stored",
    "deadline",
    "late",
    "undelivered",
    "message_expired",
    "summary",
]


class RaiseAlert(Message, tag="alert"):
    tenant: str
    job: str
    alert: AlertKind
    key: str  # names the occurrence within the job, so that a repeat raises nothing
    text: str
    run_id: str | None = None
    node: str | None = None
    wording: Wordings = msgspec.UNSET
    channel: str | None = None  # the only one to get it, in place of the job's
    approvers: tuple[str, ...] = ()  # their own channels get it too

    def __post_init__(self) -> None:
        keep_wording(self)

    def partition(self, partitions: int) -> int:
        """One partition has all of a tenant's alerts, so that it can see a storm."""
        return partition_of_text(self.tenant, partitions)
