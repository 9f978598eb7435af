"""What an engine server's actors live in, and what it asks of them."""

from collections.abc import Callable
from dataclasses import dataclass, field

from actors.background import Background
from actors.executor.executor import Executor
from actors.partitions.committer import Committer
from actors.partitions.outbox import Outbox
from actors.partitions.tally import Tally
from engine.machine.step import Step
from schemas.messages.base import Message
from transport.bus.router import Reply
from transport.services import Services


@dataclass(frozen=True)
class Home:
    """Lasts for one lease. An error in any of its tasks ends the lease, and all state in memory goes with it."""

    services: Services
    owned: set[int]
    committer: Committer
    outbox: Outbox
    background: Background
    executor: Executor | None
    tally: Tally
    # Each sees a run's new events as they are sealed, if its status has changed or a node is in trouble. It may add to
    # the run's outbox or to the commit.
    observers: list[Callable[[Step], None]] = field(default_factory=list)


class Resident:
    """One kind of actor, across all the partitions that this server owns."""

    handles: tuple[type[Message], ...] = ()

    def __init__(self, home: Home) -> None:
        self.home = home

    def receive(self, message: Message, reply: Reply) -> None:
        """Reply only after the commit of whatever the message changed."""
        raise NotImplementedError

    async def adopt(self, partitions: list[int]) -> None:
        """Load what these partitions need before their first message. They are not yet in `home.owned`."""

    def adopted(self, partitions: list[int]) -> None:
        """These partitions are now in `home.owned`."""

    def drop(self, partitions: set[int]) -> None:
        """Forget these partitions, which have left `home.owned`, and refuse their open requests as Unavailable.

        Nothing more may be written for them. What is already with the committer is committed before the handover.
        """

    def abandon(self) -> None:
        """The lease is over, and whatever was not yet released may or may not have been committed."""

    async def run(self) -> None:
        """Any loop that it needs."""
