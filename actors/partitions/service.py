"""The base class of the actors that work for partitions, and what they share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import get_args

from batonflow.actors.background import Background
from batonflow.actors.executor.executor import Executor
from batonflow.actors.partitions.committer import Committer
from batonflow.actors.partitions.outbox import Outbox
from batonflow.actors.partitions.refusals import Refusals
from batonflow.engine.machine.step import Step
from batonflow.schemas.events import StatusChanged
from batonflow.schemas.messages.base import Message
from batonflow.schemas.runs import Status
from batonflow.schemas.tasks import Outcome
from batonflow.services.app import App
from batonflow.services.messaging.router import ReplyTo


class RunCounters:
    """What an engine's runs have done, for metrics. It outlasts a lease."""

    def __init__(self) -> None:
        self.statuses: dict[str, int] = dict.fromkeys(get_args(Status), 0)
        self.attempts: dict[str, int] = dict.fromkeys(get_args(Outcome), 0)

    def count_statuses(self, step: Step) -> None:
        for event in step.events:
            if type(event) is StatusChanged:
                self.statuses[event.status] += 1


@dataclass(frozen=True)
class PartitionContext:
    """Lasts for one lease. An error in any of its tasks ends the lease, and all state in memory goes with it."""

    app: App
    owned: set[int]
    committer: Committer
    outbox: Outbox
    background: Background
    executor: Executor | None
    counters: RunCounters
    refusals: Refusals
    # Each sees a run's new events just before their commit, if its status has changed or it has an incident. It may
    # add to the run's outbox or to the commit.
    observers: list[Callable[[Step], None]] = field(default_factory=list)
    # By tenant and job, the times of the fires whose starts were refused for now. The job's queue waits for them.
    delayed_fires: dict[tuple[str, str], set[int]] = field(default_factory=dict)


class PartitionService:
    """One kind of actor, across all the partitions that this server owns."""

    handles: tuple[type[Message], ...] = ()

    def __init__(self, context: PartitionContext) -> None:
        self.context = context

    def receive(self, message: Message, reply: ReplyTo) -> None:
        """Reply only after the commit of whatever the message changed."""
        raise NotImplementedError

    async def on_assigned(self, partitions: list[int]) -> None:
        """Load what these partitions need before their first message. They are not yet in `context.owned`."""

    def on_ready(self, partitions: list[int]) -> None:
        """These partitions are now in `context.owned`."""

    def on_revoked(self, partitions: set[int]) -> None:
        """Forget these partitions, which have left `context.owned`, and refuse their open requests as Unavailable.

        Nothing more may be written for them. What is already with the committer is committed before the handover.
        """

    def on_lease_lost(self) -> None:
        """The lease is over, and whatever was not yet released may or may not have been committed."""

    async def run(self) -> None:
        """Any loop that it needs."""


ServiceFactory = Callable[[PartitionContext], PartitionService]
