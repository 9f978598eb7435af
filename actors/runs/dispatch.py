"""Finds an executor for each queued task: this server's own if it has room soon, else any, through the queue."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from batonflow.actors.ids import Ids
from batonflow.actors.partitions.service import PartitionContext
from batonflow.actors.runs.assignments import Assignments
from batonflow.actors.timers import TimerQueue
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.parameters import has_default
from batonflow.engine.plan import Node
from batonflow.schemas.errors import BadInput
from batonflow.schemas.messages.base import partition_of_text
from batonflow.schemas.messages.servers import Presence
from batonflow.schemas.messages.tasks import Announcement
from batonflow.schemas.values import Variables
from batonflow.services.messaging.bus import Queue
from batonflow.storage.catalog.kinds import FLOW
from batonflow.storage.catalog.parameters import convert_given, parameters_of

_LOCAL_WAIT_SECONDS = 0.05
_TASKS_PER_MESSAGE = 64
_FIRST_REPEAT_SECONDS = 2.0
_LONGEST_REPEAT_SECONDS = 30.0


class _Offer(NamedTuple):
    at: float
    run: Run
    visit: Visit
    attempt: int
    pause: float = _FIRST_REPEAT_SECONDS


class Dispatcher:
    """The state machine's world."""

    def __init__(
        self, context: PartitionContext, is_loaded: Callable[[Run], bool], claim_locally: Callable[[Run, Visit], bool]
    ) -> None:
        self._home = context
        self._is_loaded = is_loaded
        self._claim_locally = claim_locally
        self._me = context.app.router.me
        self._loop = asyncio.get_running_loop()
        self._catalog = context.app.catalog
        self._suiting: dict[Node, int] = {}  # tasks that suit this server in any run, as of a revision of the catalog
        self._for_here: deque[_Offer] = deque()  # waiting for one of our own slots
        self._serving_backlog = False
        self._backlog_is_due = False
        self._unannounced: list[_Offer] = []
        self._announced: TimerQueue[_Offer] = TimerQueue()  # until when to say it again, by the event loop's clock
        self.assignments = Assignments(context.app)
        self.ids = Ids()
        self.outcomes = context.counters.attempts
        self.secrets = self.assignments.secrets
        self.equip = self.assignments.equip
        self.executor = context.executor.id if context.executor else ""
        if context.executor:
            context.executor.slots.on_free = self._slot_freed

    def current_version(self, tenant: str, job: str) -> int:
        published = self._catalog.get(FLOW, tenant, job)
        if published is None:
            raise BadInput(f"there is no published job named {job}")
        return published.version

    def defaults_of(self, tenant: str, job: str) -> list[str]:
        return [name for name, each in parameters_of(self._catalog, tenant, job).items() if has_default(each)]

    def new_child_id(self, cause: str) -> str:
        return self.ids.for_run(self._home.app.clock.now(), partition_of_text(cause, self._home.app.partitions))

    def as_declared(self, run: Run, given: Variables) -> Variables:
        spec = run.spec
        return convert_given(self._catalog, spec.tenant, spec.job, spec.business_date, given, spec.timezone)

    def queue_of(self, run: Run, visit: Visit) -> Queue:
        task = visit.node.task
        assert task
        pool = task.pool or self.assignments.pool(run.spec.tenant, run.spec.job)
        return Queue(pool, task.needs, (task.touches_files and run.host) or "")

    def why_queued(self, run: Run, visit: Visit) -> str:
        queue = self.queue_of(run, visit)
        if self._home.app.router.peers.serving(queue):
            return "a free executor"
        wanted = f"an executor in pool {queue.pool}" + (f" that has {queue.needs}" if queue.needs else "")
        return wanted + (f" on {queue.host}, which has the run's files" if queue.host else "") + "; there is none"

    def runs_on(self, executor: str, run: Run, visit: Visit) -> bool:
        peer = self._home.app.router.peers.others.get(executor.rpartition("/")[2])
        return peer is not None and self._suits(peer, run, visit)

    def _suits(self, server: Presence, run: Run, visit: Visit) -> bool:
        task = visit.node.task
        assert task
        if task.needs and task.needs not in server.offers:
            return False
        # A child asks the root of its tree for the host, which takes a claim by message.
        if task.touches_files and run.host != server.host and (run.host or run.spec.caller):
            return False
        return (task.pool or self.assignments.pool(run.spec.tenant, run.spec.job)) in server.pools

    def take_slot(self, run: Run, visit: Visit) -> str | None:
        executor = self._home.executor
        if executor is None or (self._for_here and not self._serving_backlog):
            return None
        suits = self._suiting.get(visit.node) == self._catalog.revision or self._suits_this_server(run, visit)
        return executor.new_claim() if suits and executor.slots.take() else None

    def _suits_this_server(self, run: Run, visit: Visit) -> bool:
        suits = self._suits(self._me, run, visit)
        if suits and visit.node.task and not visit.node.task.touches_files:
            self._suiting[visit.node] = self._catalog.revision
        return suits

    def give_back_slot(self) -> None:
        assert self._home.executor
        self._home.executor.slots.give_back()

    def offer(self, run: Run, visit: Visit) -> None:
        """The visit is queued, and that is committed."""
        offer = _Offer(self._loop.time(), run, visit, len(visit.attempts) + 1)
        if self._home.executor and self._suits(self._me, run, visit):
            self._for_here.append(offer)
            self._slot_freed()
        else:
            self._announce_soon(offer)

    def _is_open(self, offer: _Offer) -> bool:
        unclaimed = offer.visit.state == "queued" and len(offer.visit.attempts) < offer.attempt
        return unclaimed and self._is_loaded(offer.run)

    def _slot_freed(self) -> None:
        if self._for_here and not self._backlog_is_due:
            self._backlog_is_due = True
            self._loop.call_soon(self._serve_backlog)

    def _serve_backlog(self) -> None:
        self._serving_backlog = True
        while self._for_here and self._me.busy < self._me.slots:
            offer = self._for_here.popleft()
            if self._is_open(offer) and not self._claim_locally(offer.run, offer.visit):
                self._announce_soon(offer)
        self._serving_backlog = self._backlog_is_due = False

    def _announce_soon(self, offer: _Offer) -> None:
        if not self._unannounced:
            self._loop.call_soon(self._announce_all)
        self._unannounced.append(offer)

    def _announce_all(self) -> None:
        offers, self._unannounced = self._unannounced, []
        self._publish(offers)

    def _publish(self, offers: list[_Offer]) -> None:
        by_queue, now = defaultdict(list), self._loop.time()
        for offer in filter(self._is_open, offers):
            by_queue[self.queue_of(offer.run, offer.visit)].append(offer)
            pause = min(offer.pause * 2, _LONGEST_REPEAT_SECONDS)
            self._announced.set(offer._replace(pause=pause), int((now + offer.pause) * 1000))
        for queue, queued in by_queue.items():
            tasks = [Announcement(offer.run.id, offer.visit.id, offer.attempt) for offer in queued]
            for start in range(0, len(tasks), _TASKS_PER_MESSAGE):
                data = msgspec.json.encode(tasks[start : start + _TASKS_PER_MESSAGE])
                self._home.app.router.bus.announce(queue, data)

    async def run(self) -> None:
        peers = self._home.app.router.peers
        while True:
            await asyncio.sleep(_LOCAL_WAIT_SECONDS if self._for_here else 0.25)
            now = self._loop.time()
            self._suiting.clear()
            if not self._me.slots or any(peer.busy < peer.slots for peer in peers.others.values()):
                while self._for_here and self._for_here[0].at < now - _LOCAL_WAIT_SECONDS:
                    self._announce_soon(self._for_here.popleft())
            self._publish(list(self._announced.pop_due(int(now * 1000))))
