"""Keeps the rows by which a message that has started no run holds up its job's date."""

from batonflow.actors.partitions.service import PartitionContext
from batonflow.engine.schedules.business_days import business_date_of
from batonflow.schemas.messages.runs import StartRun
from batonflow.services.promises import wakes_for_dependants
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.tables.missed_messages import MISSED_MESSAGE


class Misses:
    """One round's."""

    def __init__(self, context: PartitionContext) -> None:
        self._context = context
        self._app = context.app
        self._batch = context.committer.batch
        self._woken: set[tuple[str, str, str]] = set()

    def note(self, message: str, start: StartRun, partition: int) -> None:
        day = self._date_of(start)
        self._batch.put(MISSED_MESSAGE, (message, start.job, start.trigger, start.tenant, day, start.message_key))
        self.wake(start.tenant, start.job, day, partition)

    def caught_up(self, message: str, start: StartRun, partition: int) -> None:
        """Its run exists, and holds up the date from here on."""
        self._batch.delete(MISSED_MESSAGE, message, start.job, start.trigger)
        self.wake(start.tenant, start.job, self._date_of(start), partition)

    def _date_of(self, start: StartRun) -> str:
        if start.business_date:
            return start.business_date
        job = self._app.graph.dated(start.tenant, start.job)
        return business_date_of(start.scheduled_at or 0, job_zone(job, self._app.settings.timezone), job.day_starts)

    def wake(self, tenant: str, job: str, day: str, partition: int) -> None:
        if (tenant, job, day) not in self._woken:
            self._woken.add((tenant, job, day))
            for wake in wakes_for_dependants(self._app, tenant, job, day):
                self._context.outbox.enqueue(partition, wake)
