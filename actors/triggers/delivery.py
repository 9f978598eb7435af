"""Starts the runs of fired triggers. If a run cannot be created, that is recorded as a missed fire."""

import functools
from typing import Any

from batonflow.actors.partitions.service import PartitionContext
from batonflow.actors.triggers.ledger import Ledger
from batonflow.schemas.errors import Conflict, NotFound, Overloaded, Refusal, Unavailable
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.messages.triggers import DeliverFires
from batonflow.services.messaging.router import ReplyTo

_CATALOG_LAG_MS = 5000  # for this long, another server may not know that the job is published or enabled


class FireDelivery:
    """Sends one batch of starts, and replies when all have been answered."""

    def __init__(self, context: PartitionContext, fires: DeliverFires, reply: ReplyTo) -> None:
        self._context = context
        self._fires = fires
        self._reply = reply
        self._unanswered = len(fires.starts)
        self._refused: list[tuple[StartRun, Refusal]] = []

    def send(self) -> None:
        send = self._context.app.router.send
        for start in self._fires.starts:
            send(start, functools.partial(self._answered, start))

    def _answered(self, start: StartRun, answer: Any) -> None:
        if isinstance(answer, Refusal):
            self._refused.append((start, answer))
        self._unanswered -= 1
        if not self._unanswered:
            self._conclude()

    def _conclude(self) -> None:
        context, fires = self._context, self._fires
        is_recent = 0 <= context.app.clock.now() - fires.at < _CATALOG_LAG_MS
        temporary = (Unavailable, Overloaded, NotFound, Conflict) if is_recent else (Unavailable, Overloaded)
        if fires.home not in context.owned or any(isinstance(refusal, temporary) for _, refusal in self._refused):
            self._reply(Unavailable("some fires have not been started yet"))  # the outbox repeats them all
            return
        for start, refusal in self._refused:
            assert start.trigger and start.scheduled_at is not None
            address, instant = (start.tenant, start.job, start.trigger), start.scheduled_at // 1000
            Ledger(context, fires.home).miss(
                address, instant, instant, 1, 0, f"its run was refused: {refusal}", alert=True
            )
        self._reply(None)  # the misses share a commit with the deletion of the outbox row
