"""What any actor tells the notifier."""

from typing import Literal

from schemas.messages.base import JobMessage

AlertKind = Literal[
    "failure",
    "unknown_outcome",
    "conditions_gave_up",
    "missed_fire",
    "broken_trigger",
    "calendar_running_out",
    "no_executor",
    "unreadable_run",
    "deadline",
    "late",
]


class RaiseAlert(JobMessage, tag="alert"):
    alert: AlertKind
    key: str  # names the occurrence within the job, so that a repeat raises nothing
    text: str
    run_id: str | None = None
    node: str | None = None
