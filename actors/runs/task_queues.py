"""An engine's queued tasks, in a fair queue for each kind of executor. An entry holds none of its run's data."""

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from batonflow.actors.fair_queue import FairQueue, Line, Rank, may_take
from batonflow.actors.runs.actor import RunActor
from batonflow.actors.runs.placement import Placement
from batonflow.engine.machine.state import Visit
from batonflow.schemas.tasks import Holdings, Queue, Share

_LOAN_SECONDS = 2  # a task that an executor has neither claimed nor declined by then is offered again
_SWEPT_AT_A_TIME = 1000
_TURNS_TO_FILL = 8  # a run gets several slots in a turn, so that its quick tasks share their commits


@dataclass(slots=True, eq=False)
class Offer:
    """One attempt at a task, which wants an executor."""

    actor: RunActor
    visit: Visit
    attempt: int
    queue: Queue
    share: Share
    since_s: float  # how long its line has waited

    @property
    def key(self) -> tuple[str, int]:
        return self.actor.run.id, self.visit.id

    def is_open(self) -> bool:
        return self.visit.state == "queued" and len(self.visit.attempts) < self.attempt and not self.actor.dropped


class TaskQueues:
    """Each offer is in its queue, or lent to an executor. One that has closed is dropped when it is next met."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._clock = asyncio.get_running_loop().time
        self._offers: dict[tuple[str, int], Offer] = {}
        self._lent: dict[Offer, float] = {}  # until when, soonest first
        self.queues: dict[Queue, FairQueue[Offer]] = {}  # none is empty
        self.grown: dict[Queue, None] = {}  # those that executors have yet to be told of

    def add(self, actor: RunActor, visit: Visit) -> None:
        """Adding a task again changes nothing, unless it now belongs in another queue."""
        run = actor.run
        queue = self._placement.queue_of(run, visit)
        if known := self._offers.get((run.id, visit.id)):
            if known.queue == queue and known.is_open():
                return
            self._drop(known)
        offer = Offer(actor, visit, len(visit.attempts) + 1, queue, run.share, self._clock())
        self._offers[run.id, visit.id] = offer
        self._growing(queue).add(offer.share, offer, offer.since_s)

    def _growing(self, queue: Queue) -> FairQueue[Offer]:
        self.grown[queue] = None
        if queue not in self.queues:
            self.queues[queue] = FairQueue()
        return self.queues[queue]

    def _drop(self, offer: Offer) -> None:
        del self._offers[offer.key]
        if self._lent.pop(offer, None) is None:
            self.queues[offer.queue].remove(offer.share, offer)
            if not self.queues[offer.queue]:
                del self.queues[offer.queue]

    def count(self, queues: Iterable[Queue]) -> int:
        return sum(len(self.queues[queue]) for queue in queues)

    def next_turn(self, queues: Iterable[Queue], held: Holdings) -> tuple[Rank, Line[Offer]] | None:
        turns = [turn for queue in queues if (turn := self.queues[queue].next_turn(held))]
        return min(turns, key=lambda turn: turn.rank, default=None)

    def take_turn(self, line: Line[Offer], held: Holdings, room: int) -> Iterator[Offer]:
        """The line's next tasks. The caller starts or lends each, and adds it to `held`, before it asks for another."""
        left, since_s, now_s = min(room, max(held.slots // _TURNS_TO_FILL, 1)), line.since_s, self._clock()
        while left and line.items and may_take(held, line.share.tenant, line.share.tree):
            queue = next(iter(line.items)).queue
            offer = self.queues[queue].take(line, now_s)
            del self._offers[offer.key]
            if not self.queues[queue]:
                del self.queues[queue]
            if not offer.is_open():
                continue
            if self._placement.queue_of(offer.actor.run, offer.visit) != queue:
                self.add(offer.actor, offer.visit)
            else:
                offer.since_s, left = since_s, left - 1
                yield offer

    def lend(self, offer: Offer) -> None:
        if offer.key not in self._offers:  # or else its run has just queued it anew
            self._offers[offer.key] = offer
            self._lent[offer] = self._clock() + _LOAN_SECONDS

    def take_back(self, keys: list[tuple[str, int]]) -> None:
        for key in reversed(keys):
            if (offer := self._offers.get(key)) and self._lent.pop(offer, None) is not None:
                if offer.is_open():
                    self._growing(offer.queue).put_back(offer.share, offer, offer.since_s)
                else:
                    del self._offers[key]

    def take_back_overdue(self) -> None:
        now_s = self._clock()
        self.take_back([offer.key for offer, until_s in self._lent.items() if until_s <= now_s])

    async def sweep(self) -> None:
        """Drop what has closed, and move what belongs elsewhere. In a queue that no one serves, nothing else would."""
        for number, offer in enumerate(list(self._offers.values()), 1):
            if self._offers.get(offer.key) is offer:
                if offer.is_open():
                    self.add(offer.actor, offer.visit)
                else:
                    self._drop(offer)
            if number % _SWEPT_AT_A_TIME == 0:
                await asyncio.sleep(0.05)
