"""How jobs depend on each other, and on which dates each is due. It follows the catalog."""

import contextlib
from collections import defaultdict
from collections.abc import Collection
from datetime import date
from itertools import islice
from typing import NamedTuple

import msgspec

from batonflow.engine.graphs import in_order
from batonflow.engine.schedules.fields import parse_time
from batonflow.engine.schedules.schedule import latest_fires
from batonflow.schemas.errors import BadInput
from batonflow.schemas.jobs import Job
from batonflow.storage.catalog.catalog import Catalog, Key
from batonflow.storage.catalog.kinds import CALENDAR, JOB
from batonflow.storage.catalog.schedules import job_zone, schedule_in

_DATES_KEPT = 32
_FEW_FIRES = 30


class Due(NamedTuple):
    """What the definitions say of one job on one business date."""

    fires: dict[str, int]  # the last of each of its own triggers, in seconds
    last_s: int | None = None  # the last fire of its own, or of any job that it follows
    fired_job: str = ""  # whose fire that is
    always: bool = False  # it is awaited on every date, as nothing says on which it runs
    error: str | None = None  # why its fires are not known

    @property
    def is_awaited(self) -> bool:
        return self.last_s is not None or self.always or self.error is not None


class JobGraph:
    """A job *follows* those in its `after` if it has no triggers: its runs then appear with theirs."""

    def __init__(self, catalog: Catalog, default_zone: str) -> None:
        self._catalog = catalog
        self._default_zone = default_zone
        self._dependants: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        self._awaited: dict[tuple[str, str], Collection[str]] = {}
        self._unread = [(tenant, name) for tenant in catalog.tenants_with(JOB) for name in catalog.names(JOB, tenant)]
        self._due: dict[tuple[str, str], dict[str, Due]] = {}  # by tenant and date
        self._dating: defaultdict[str, dict[str, tuple[str | None, str | None]]] = defaultdict(dict)
        catalog.listeners.append(self._catalog_changed)

    def _catalog_changed(self, keys: list[Key]) -> None:
        self._unread += [(tenant, name) for kind, tenant, name in keys if kind == JOB.name]
        if any(key[0] in (JOB.name, CALENDAR.name) for key in keys):
            self._due.clear()
            self._dating.clear()

    def job(self, tenant: str, name: str) -> Job:
        """One that is missing or unreadable counts as having no settings."""
        with contextlib.suppress(msgspec.DecodeError):
            if job := self._catalog.get(JOB, tenant, name):
                return job
        return Job()

    def dependants(self, tenant: str, name: str) -> Collection[str]:
        """The jobs that wait for this one, on any date."""
        while self._unread:
            self._read(*self._unread.pop())
        return self._dependants.get((tenant, name), ())

    def _read(self, tenant: str, name: str) -> None:
        for other in self._awaited.pop((tenant, name), ()):
            del self._dependants[tenant, other][name]
        job = self.job(tenant, name)
        if job.has_inputs and (awaited := {each.job for each in job.job_conditions().values()}):
            self._awaited[tenant, name] = awaited
            for other in awaited:
                self._dependants[tenant, other][name] = None

    def followed(self, tenant: str, name: str) -> list[str]:
        job = self.job(tenant, name)
        return [] if job.triggers else job.after

    def followers(self, tenant: str, name: str) -> list[str]:
        return [each for each in self.dependants(tenant, name) if name in self.followed(tenant, each)]

    def dated(self, tenant: str, name: str) -> Job:
        """The job, with the zone and `day_starts` of those that it follows, where it has none of its own."""
        job, known = self.job(tenant, name), self._dating[tenant]
        if not job.after or job.triggers:
            return job
        for each in in_order([name], lambda other: self.followed(tenant, other), known):
            own, above = self.job(tenant, each), [known[one] for one in self.followed(tenant, each) if one in known]
            # The day that starts last keeps the whole night on one date.
            starts = max((pair for pair in above if pair[1]), key=lambda pair: parse_time(pair[1] or ""), default=None)
            zone, day_starts = starts or next((pair for pair in above if pair[0]), (None, None))
            known[each] = job_zone(own, "") or zone, own.day_starts or day_starts
        return msgspec.structs.replace(job, timezone=known[name][0], day_starts=known[name][1])

    def due(self, tenant: str, name: str, day: str) -> Due:
        if (tenant, day) not in self._due and len(self._due) >= _DATES_KEPT:
            del self._due[next(iter(self._due))]
        known = self._due.setdefault((tenant, day), {})
        if name not in known:
            for each in in_order([name], lambda other: self.followed(tenant, other), known):
                above = [known[other] for other in self.followed(tenant, each) if other in known]
                known[each] = _due_after(above) if above else self._due_by_triggers(tenant, each, day)
        return known[name]

    def _due_by_triggers(self, tenant: str, name: str, day: str) -> Due:
        job, parsed, fires = self.job(tenant, name), date.fromisoformat(day), {}
        for key, trigger in job.triggers.items():
            try:
                schedule = schedule_in(self._catalog, tenant, job, trigger, self._default_zone)
                span = schedule.rule.days.first_instant(parsed), schedule.rule.days.last_instant(parsed)
                found = list(islice(schedule.instants(*span), _FEW_FIRES))
            except (BadInput, OverflowError) as error:
                return Due({}, error=f"trigger {key} of job {name}: {error}")
            if found:
                fires[key] = found[-1] if len(found) < _FEW_FIRES else latest_fires(schedule, *span, 1)[0]
        return Due(fires, max(fires.values(), default=None), name, always=not job.timed_triggers)


def _due_after(above: list[Due]) -> Due:
    last = max(above, key=lambda each: each.last_s or 0)
    error = next((each.error for each in above if each.error), None)
    return Due({}, last.last_s, last.fired_job, any(each.always for each in above), error)
