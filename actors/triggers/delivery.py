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


def deliver_fires(context: PartitionContext, fires: DeliverFires, reply: ReplyTo) -> None:
    """Send one batch of starts, and reply when all have been answered."""
    answers: list[tuple[StartRun, Any]] = []

    def answered(start: StartRun, answer: Any) -> None:
        answers.append((start, answer))
        if len(answers) == len(fires.starts):
            reply(_conclude(context, fires, [each for each in answers if isinstance(each[1], Refusal)]))

    for start in fires.starts:
        context.app.router.send(start, functools.partial(answered, start))


def _conclude(context: PartitionContext, fires: DeliverFires, refused: list[tuple[StartRun, Any]]) -> Refusal | None:
    is_recent = 0 <= context.app.clock.now() - fires.at < _CATALOG_LAG_MS
    temporary = (Unavailable, Overloaded, NotFound, Conflict) if is_recent else (Unavailable, Overloaded)
    if fires.home not in context.owned or any(isinstance(refusal, temporary) for _, refusal in refused):
        return Unavailable("some fires have not been started yet")  # the outbox repeats them all
    for start, refusal in refused:
        assert start.trigger and start.scheduled_at is not None
        address, instant = (start.tenant, start.job, start.trigger), start.scheduled_at // 1000
        Ledger(context, fires.home).miss(address, instant, instant, 1, 0, f"its run was refused: {refusal}", alert=True)
    return None  # the misses share a commit with the deletion of the outbox row
