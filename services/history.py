"""What is usual for each job on a business date, going by the dates before it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import date, timedelta
from statistics import median
from typing import NamedTuple

from batonflow.engine.prediction import MONTH_END_DAYS, Sample, ordinary, rest_of_month, usual_duration
from batonflow.engine.schedules.business_days import business_days
from batonflow.engine.timestamps import DAY_MS
from batonflow.schemas.conditions import JobCondition
from batonflow.schemas.jobs import Job
from batonflow.services.clock import Clock
from batonflow.storage.catalog.graph import JobGraph
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.databases.database import Row, Session
from batonflow.storage.tables.durations import durations_between

_WINDOWS_DAYS = (10, 100, 400)  # the longer ones are for jobs that have nothing in the shorter
_MONTH_ENDS = 3
_FRESH_MS = 300_000
_DATES_KEPT = 16


class Usual(NamedTuple):
    duration: int | None = None
    start: int | None = None  # on this date, for a job that waits for a file or the like


def day_begins(job: Job, default_zone: str, day: str) -> int:
    return business_days(job_zone(job, default_zone), job.day_starts).first_instant(date.fromisoformat(day)) * 1000


def _days_before(day: date, days: int) -> str:
    return date.fromordinal(max(1, day.toordinal() - days)).isoformat()


def _add(samples: dict[str, list[Sample]], rows: Iterable[Row]) -> None:
    for job, day, duration, started_at in rows:
        samples[job].append(Sample(day, duration, started_at))


class History:
    """A day is asked about every few seconds, so what was read is kept for some minutes."""

    def __init__(self, database: Session, graph: JobGraph, clock: Clock, default_zone: str) -> None:
        self._database, self._graph, self._clock, self._default_zone = database, graph, clock, default_zone
        self._known: dict[tuple[str, str], tuple[int, dict[str, Usual]]] = {}

    async def usual(self, tenant: str, day: str, jobs: Collection[str]) -> dict[str, Usual]:
        now = self._clock.now()
        read_at, known = self._known.pop((tenant, day), (now, {}))
        if not 0 <= now - read_at < _FRESH_MS:
            read_at, known = now, {}
        self._known[tenant, day] = read_at, known
        if len(self._known) > _DATES_KEPT:
            del self._known[next(iter(self._known))]
        if wanted := [name for name in jobs if name not in known]:
            samples = await self._read(tenant, date.fromisoformat(day), wanted)
            for name in wanted:
                own = samples.get(name, [])
                known[name] = Usual(usual_duration(own), self._usual_start(tenant, name, day, own))
        return known

    async def _read(self, tenant: str, day: date, jobs: list[str]) -> dict[str, list[Sample]]:
        month_ends: dict[str, list[Sample]] = defaultdict(list)
        closing, month = self._closing_the_month(tenant, day, jobs), day.replace(day=1)
        for _ in range(_MONTH_ENDS if closing and day.year > 1 else 0):
            span = _days_before(month, MONTH_END_DAYS), month.isoformat()
            _add(month_ends, await durations_between(self._database, tenant, closing, *span, only_last=True))
            month = (month - timedelta(days=1)).replace(day=1)
        recent: dict[str, list[Sample]] = defaultdict(list)
        for days in _WINDOWS_DAYS:
            jobs = [name for name in jobs if name not in month_ends and name not in recent]
            _add(recent, await durations_between(self._database, tenant, jobs, _days_before(day, days), str(day)))
        return {name: ordinary(samples, str(day)) for name, samples in recent.items()} | month_ends

    def _closing_the_month(self, tenant: str, day: date, jobs: list[str]) -> list[str]:
        """Those that are not due again this month. One with no schedule is taken to run on weekdays."""
        if (rest := rest_of_month(day)) is None:
            return []
        for later in rest:
            dues = ((name, self._graph.due(tenant, name, later.isoformat())) for name in jobs)
            jobs = [name for name, due in dues if due.last_s is None and not (due.always and later.weekday() < 5)]
        return jobs

    def _usual_start(self, tenant: str, name: str, day: str, samples: list[Sample]) -> int | None:
        job = self._graph.job(tenant, name)
        is_foreseen = job.timed_triggers if job.triggers else job.has_inputs
        if is_foreseen and all(isinstance(each, JobCondition) for each in job.conditions.values()):
            return None
        job, zone = self._graph.dated(tenant, name), self._default_zone
        offsets = [each.started_at - day_begins(job, zone, each.business_date) for each in samples if each.started_at]
        offsets = [each for each in offsets if 0 <= each < 2 * DAY_MS]  # an old date says nothing of when files come
        return day_begins(job, zone, day) + int(median(offsets)) if offsets else None
