"""Holds the runs that are in memory and what they share, and unloads those that have ended or are idle."""

import asyncio
import functools
from collections.abc import Container, Iterator

from batonflow.actors.ids import Ids
from batonflow.actors.partitions.service import PartitionContext
from batonflow.actors.runs.actor import RunActor, do_nothing, feed_and_answer
from batonflow.actors.runs.dispatch import Dispatcher
from batonflow.actors.runs.journal_writer import JournalWriter
from batonflow.actors.runs.overload import Entry
from batonflow.actors.runs.placement import Placement
from batonflow.actors.runs.turns import Turns
from batonflow.actors.runs.wakes import Wakes
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import OfferTask, Step
from batonflow.engine.parameters import has_default
from batonflow.schemas.errors import BadInput
from batonflow.schemas.messages.base import partition_of_run, partition_of_text
from batonflow.schemas.runs import FINAL
from batonflow.schemas.sentences import say
from batonflow.schemas.tasks import Queue
from batonflow.schemas.values import Variables
from batonflow.storage.catalog.kinds import FLOW, RESOURCE
from batonflow.storage.catalog.parameters import convert_given, parameters_of
from batonflow.storage.replaying import Stored

_IDLE_SECONDS = 5
_MOST_IDLE_RUNS = 2000


class ServerWorld:
    """The state machine's `World` on a real server."""

    def __init__(
        self,
        context: PartitionContext,
        placement: Placement,
        dispatcher: Dispatcher,
        turns: Turns,
        writer: JournalWriter,
    ) -> None:
        self._app = context.app
        self._catalog = context.app.catalog
        self.ids = Ids()
        self.turn_is_over = turns.is_over
        self.measure, self.is_stored = writer.measure, writer.is_stored
        self.executor = context.executor.id if context.executor else ""
        self.outcomes = context.counters.attempts
        self.secrets, self.equip = placement.assignments.secrets, placement.assignments.equip
        self.runs_on = placement.runs_on
        self.resources_for = placement.resources.resources_for
        self.tenants_with_resources: Container[str] = ()
        self.take_slot, self.give_back_slot = dispatcher.take_slot, dispatcher.give_back_slot

    def current_version(self, tenant: str, job: str) -> int:
        published = self._catalog.get(FLOW, tenant, job)
        if published is None:
            raise BadInput(say("there is no published job named {job}", job=job))
        return published.version

    def defaults_of(self, tenant: str, job: str) -> list[str]:
        return [name for name, each in parameters_of(self._catalog, tenant, job).items() if has_default(each)]

    def new_child_id(self, cause: str) -> str:
        return self.ids.for_run(self._app.clock.now(), partition_of_text(cause, self._app.partitions))

    def as_declared(self, run: Run, given: Variables) -> Variables:
        spec = run.spec
        return convert_given(self._catalog, spec.tenant, spec.job, spec.business_date, given, spec.timezone)


def _offer_queued(step: Step, message: object) -> None:
    """Effects are not journalled, so a run that was just loaded offers its queued tasks again."""
    step.effects.extend(OfferTask(visit.id) for visit in step.run.open.values() if visit.state == "queued")


_BEGIN = functools.partial(feed_and_answer, do_nothing)
_RESUME = functools.partial(feed_and_answer, _offer_queued)


class RunRegistry:
    """One server's run actors, by run id."""

    def __init__(self, context: PartitionContext, wakes: Wakes) -> None:
        self.context = context
        self.actors: dict[str, RunActor] = {}
        self.weight = 0  # the sum of the actors' weights
        self.placement = Placement(context.app)
        self._dispatcher = Dispatcher(context, self.placement, self.actors)
        self._turns = Turns(context.app.clock.stopwatch)
        self.writer = JournalWriter(context)
        self.world = ServerWorld(context, self.placement, self._dispatcher, self._turns, self.writer)
        self._wakes = wakes
        self._loop = asyncio.get_running_loop()
        self._idle: dict[str, RunActor] = {}  # oldest first

    def on_definitions_changed(self, keys: object = None) -> None:
        self._dispatcher.note_tenants()
        self.world.tenants_with_resources = set(self.context.app.catalog.tenants_with(RESOURCE))

    @property
    def working(self) -> int:
        return len(self.actors) - len(self._idle)

    def entries(self) -> Iterator[Entry]:
        return ((actor.run.spec.tenant, actor.run.spec.job, actor.weight) for actor in self.actors.values())

    def queued(self) -> Iterator[tuple[Queue, Run, Visit]]:
        """Every queued task of this server's partitions, since a run that has one is never unloaded."""
        for actor in self.actors.values():
            for visit in () if actor.dropped else actor.run.open.values():
                if visit.state == "queued":
                    yield self.placement.queue_of(actor.run, visit), actor.run, visit

    def add(self, step: Step, stored: Stored, weight: int) -> RunActor:
        actor = RunActor(
            self.context,
            step,
            stored,
            self.writer,
            self.placement,
            self._turns,
            self._dispatcher.offer,
            self._after_commit,
        )
        self.actors[step.run.id], actor.weight = actor, weight
        self.weight += weight
        actor.submit(_RESUME if stored.sequence else _BEGIN, None)
        return actor

    def _after_commit(self, actor: RunActor) -> None:
        run = actor.run
        if actor.dropped or run.status in FINAL:
            if not actor.uncommitted:
                self._unload(actor)
            return
        # A run that is read without a pause always has a commit pending, and must get its turn all the same.
        if run.ready and run.status == "running":
            actor.go_on()
        if (run.timer_heap or run.gate) and (due := run.due_at()) is not None:
            self._wakes.add(due, run.id)
        if self._idle:
            self._idle.pop(run.id, None)
        if not actor.watchers and not run.has_work() and not actor.uncommitted:
            actor.idle_since_s = self._loop.time()
            self._idle[run.id] = actor
            if len(self._idle) > _MOST_IDLE_RUNS:
                self._unload_idle(_MOST_IDLE_RUNS * 3 // 4)

    def _unload(self, actor: RunActor) -> None:
        if self.actors.get(actor.run.id) is not actor:
            return  # a reply that its commit released has already led here
        actor.dropped = True
        self.weight -= actor.weight
        del self.actors[actor.run.id]
        self._idle.pop(actor.run.id, None)

    def _unload_idle(self, keep: int) -> None:
        too_old_s = self._loop.time() - _IDLE_SECONDS
        for actor in list(self._idle.values()):
            if actor.idle_since_s > too_old_s and len(self._idle) <= keep:
                break
            del self._idle[actor.run.id]
            if not actor.uncommitted and not actor.watchers:
                self._unload(actor)
                actor.run.dismantle()

    def on_revoked(self, partitions: set[int]) -> None:
        for actor in [actor for actor in self.actors.values() if partition_of_run(actor.run.id) in partitions]:
            actor.drop()
            if not actor.uncommitted:
                self._unload(actor)

    async def run(self) -> None:
        self.context.background.spawn(self._turns.run())
        self.context.background.spawn(self._dispatcher.run())
        while True:
            await asyncio.sleep(1)
            self._unload_idle(_MOST_IDLE_RUNS)
            self.writer.sweep(actor.run.share.tree for actor in self.actors.values())
