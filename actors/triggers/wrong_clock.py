"""Undoes what a clock that was ahead did to one partition's triggers, once that clock has been set back."""

from dataclasses import dataclass, field

from batonflow.actors.partitions.service import PartitionContext
from batonflow.actors.triggers.timetable import Timetable
from batonflow.engine.causes import fire_cause, follow_cause
from batonflow.engine.graphs import reachable
from batonflow.engine.schedules.business_days import business_date_of
from batonflow.engine.timestamps import iso
from batonflow.schemas.firing import LEAP_SECONDS
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.sentences import joined, say
from batonflow.services.app import App
from batonflow.services.steady_time import DOUBT_SECONDS, Leap
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables import triggers as store
from batonflow.storage.tables.admission import JobKey
from batonflow.storage.tables.runs import CAUSE, cause_digest, runs_caused_by, statuses_of

_MOST_NAMED = 5


@dataclass
class _Early:
    """What one job was given for times that are yet to come."""

    runs: dict[bytes, store.FiredRun] = field(default_factory=dict)  # by the digests of their causes
    misses: list[tuple[int, str]] = field(default_factory=list)


class Setback:
    """It is read before the partition is owned, and applied in the commit that sets its timeline back."""

    def __init__(self, context: PartitionContext, partition: int, timetable: Timetable, now_s: int) -> None:
        self._context, self._partition, self._now_s = context, partition, now_s
        self._timetable, self._timeline = timetable, timetable.timeline
        self._jobs: dict[JobKey, _Early] = {}

    async def read(self) -> None:
        jobs = self._timetable.jobs()
        self._jobs = {key: _Early() for key in jobs}
        if not self._timeline.leapt_over(self._now_s):
            return  # the fires took place in their time, so their causes must go on refusing a second run
        database, after = self._context.app.database, (self._now_s + LEAP_SECONDS) * 1000
        for tenant in sorted({tenant for tenant, _ in jobs}):
            names = [job for of_tenant, job in jobs if of_tenant == tenant]
            runs = await store.fired_after(database, tenant, names, after)
            digests = [cause_digest(tenant, run.job, fire_cause(run.trigger, run.at // 1000)) for run in runs]
            caused = await runs_caused_by(database, digests)
            for digest, run in zip(digests, runs, strict=True):
                if caused.get(digest) == run.id and not await self._was_asked_for_early(run):
                    self._jobs[tenant, run.job].runs |= {digest: run} | await self._followers_of(tenant, run)
            for job, first_at, name in await store.missed_after(database, tenant, names, after):
                self._jobs[tenant, job].misses.append((first_at, name))

    async def _was_asked_for_early(self, run: store.FiredRun) -> bool:
        """Whether a person started the fire ahead of its time. Its run then stands, whatever the clock did since."""
        if run.created_at + LEAP_SECONDS * 1000 >= run.at:
            return False
        try:
            return (await self._context.app.journals.read_specs([run.id]))[run.id].started_by is not None
        except StoreDown:
            raise
        except Exception:  # a damaged run must neither hold up its partition nor be done twice
            return True

    async def _followers_of(self, tenant: str, run: store.FiredRun) -> dict[bytes, store.FiredRun]:
        """The runs that appeared with it, if its date is yet to come."""
        app, day = self._context.app, run.business_date
        names = reachable(app.graph.followers(tenant, run.job), lambda name: app.graph.followers(tenant, name))
        if not names or day <= _today(app, tenant, run.job, self._now_s * 1000):
            return {}
        jobs = {cause_digest(tenant, name, follow_cause(day)): name for name in sorted(names)}
        ids = await runs_caused_by(app.database, list(jobs))
        statuses = await statuses_of(app.database, list(ids.values()))
        return {key: run._replace(id=id, job=jobs[key], status=statuses.get(id, "")) for key, id in ids.items()}

    def apply(self) -> None:
        context, now, was = self._context, self._now_s * 1000, max(self._timeline.seen, self._timeline.cursor) * 1000
        for (tenant, job), early in self._jobs.items():
            for digest, run in early.runs.items():
                self._disown(tenant, digest, run)
            for first_at, name in early.misses:
                context.committer.batch.delete(store.TRIGGER_MISS, tenant, job, first_at, name)
            text = say(
                "The clock went back from {was} to {now}, and the triggers go on from there", was=iso(was), now=iso(now)
            )
            if ids := [run.id for run in early.runs.values()]:
                named = joined("", [", ".join(ids[:_MOST_NAMED]), ", ..." if len(ids) > _MOST_NAMED else ""])
                text += say(
                    ". Runs that were started early, and will be started again in their time: {named}", named=named
                )
            context.outbox.enqueue(self._partition, RaiseAlert(tenant, job, "wrong_clock", f"back:{was}", text))
        self._timetable.set_back(self._now_s)

    def _disown(self, tenant: str, digest: bytes, run: store.FiredRun) -> None:
        context = self._context
        context.committer.batch.delete(CAUSE, digest)
        if run.business_date > _today(context.app, tenant, run.job, self._now_s * 1000):
            context.committer.batch.put(store.EARLY_RUN, (run.id, run.business_date))
        if run.status == "pending":
            stop = Act(run.id, tenant, "wrong_clock", "terminate", reason="a wrong clock started it early")
            context.outbox.enqueue(self._partition, stop)


def _today(app: App, tenant: str, name: str, now: int) -> str:
    job = app.graph.job(tenant, name)
    return business_date_of(now, job_zone(job, app.settings.timezone), job.day_starts)


def leap_alert(key: JobKey, host: str, leap: Leap) -> RaiseAlert:
    text = say(
        "The clock of {host} jumped from {from_ms} to {to_ms}. All jobs keep to the old time, unless "
        "the jump lasts for {doubt_seconds} seconds",
        host=host,
        from_ms=iso(leap.from_ms),
        to_ms=iso(leap.to_ms),
        doubt_seconds=DOUBT_SECONDS,
    )
    return RaiseAlert(*key, "wrong_clock", f"jump:{leap.from_ms}", text)
