"""Messages by which a rerun takes over from the runs whose work it will do."""

from typing import Any, ClassVar

import msgspec

from batonflow.schemas.events import RerunReservation
from batonflow.schemas.messages.base import RunMessage
from batonflow.schemas.runs import Status


class Child(msgspec.Struct, array_like=True):
    run_id: str
    node: str
    retried_with_node: bool  # the call has failed, and waits for a decision
    failed_turn: int | None  # the child's turn, if its caller awaits its resumption


class Reservations(msgspec.Struct):
    status: Status
    reservations: list[RerunReservation]
    children: list[Child]  # those that have not succeeded


class ChangeReservations(RunMessage, tag="change_bids"):
    """With nothing to add or drop, it only reads."""

    reply_type: ClassVar[Any] = Reservations

    tenant: str
    add: RerunReservation | None = None
    drop: RerunReservation | None = None
    turn: int | None = None  # add it only if the run's status has not changed since this turn
