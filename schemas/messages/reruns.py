"""Messages by which a rerun takes over from the runs whose work it will do."""

from typing import Any, ClassVar

import msgspec

from schemas.events import Bid
from schemas.messages.base import RunMessage
from schemas.runs import Status


class Child(msgspec.Struct, array_like=True):
    run_id: str
    node: str
    retried_with_node: bool  # the call has failed, and waits for a decision
    failed_turn: int | None  # the child's turn, if its caller awaits its resumption


class Rivals(msgspec.Struct):
    status: Status
    bids: list[Bid]
    children: list[Child]  # those that have not succeeded


class ChangeBids(RunMessage, tag="change_bids"):
    """With nothing to add or drop, it only reads."""

    reply_type: ClassVar[Any] = Rivals

    tenant: str
    add: Bid | None = None
    drop: Bid | None = None
    turn: int | None = None  # add it only if the run's status has not changed since this turn
