"""Watches what an engine's runs do, for metrics and status events, and counts their queued tasks when asked."""

from collections import Counter

from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.actors.runs.registry import Runs
from batonflow.engine.machine.step import Step
from batonflow.schemas.cluster import Load, QueueView
from batonflow.schemas.events import StatusChanged


class Census(PartitionService):
    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._events = None
        if not context.app.settings.embedded:
            from batonflow.actors.intake.events import EventPublisher
            from batonflow.transport.nats.bus import NatsBus

            if isinstance(bus := context.app.router.bus, NatsBus):
                self._events = EventPublisher(context, bus)
        context.observers.append(self._observe)

    def _observe(self, step: Step) -> None:
        changes = [event for event in step.events if type(event) is StatusChanged]
        for sequence, change in enumerate(changes, step.run.turn - len(changes) + 1):
            self.context.counters.statuses[change.status] += 1
            if self._events:
                self._events.record(step.run, change, sequence)

    def on_ready(self, partitions: list[int]) -> None:
        if self._events:
            self._events.look_for_stored()

    async def run(self) -> None:
        if self._events:
            await self._events.run()


def load_of(runs: Runs) -> Load:
    """A run with a queued task is always in its owner's memory."""
    depths = Counter(
        runs.dispatcher.queue_of(actor.run, visit)
        for actor in runs.actors.values()
        if not actor.dropped
        for visit in actor.run.open.values()
        if visit.state == "queued"
    )
    return Load(len(runs.actors), [QueueView(*queue, count) for queue, count in sorted(depths.items())])
