"""Messages for a job's triggers and backfills."""

from typing import Any, ClassVar

from batonflow.schemas.backfills import Backfill, Fire
from batonflow.schemas.firing import TriggerRecord
from batonflow.schemas.messages.base import JobMessage, Message
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.triggers import Misfire


class DeliverFires(Message, tag="deliver_fires"):
    """A partition enqueues this for itself: one outbox row for all the fires of a tick."""

    home: int  # the partition
    at: int
    starts: list[StartRun]

    def partition(self, partitions: int) -> int:
        return self.home


class ReadTriggers(JobMessage, tag="read_triggers"):
    reply_type: ClassVar[Any] = dict[str, TriggerRecord]


class SwitchTrigger(JobMessage, tag="switch_trigger"):
    """Pause or resume."""

    name: str
    held: bool
    catch_up: Misfire = "skip"


class StartBackfill(JobMessage, tag="start_backfill"):
    """The reply is this id, or that of the same backfill if it is already running."""

    reply_type: ClassVar[Any] = str

    id: str
    backfill: Backfill
    fires: list[Fire]


class CancelBackfill(JobMessage, tag="cancel_backfill"):
    id: str
