"""Watches jobs' deadlines, each on its job's home partition."""

import asyncio
import functools
from dataclasses import dataclass
from datetime import date

from batonflow.actors.alerts.early_warnings import LOOK_EVERY_MS, Danger, EarlyWarnings
from batonflow.actors.partitions.service import PartitionContext, PartitionService
from batonflow.actors.timers import TimerQueue
from batonflow.engine.deadlines import date_due, date_due_after, next_deadline_ms, what_blocks
from batonflow.engine.schedules.business_days import business_date_of, business_days
from batonflow.engine.timestamps import local_minute
from batonflow.schemas.errors import Refusal
from batonflow.schemas.firing import LEAP_SECONDS, TriggerRecord
from batonflow.schemas.jobs import Job
from batonflow.schemas.messages.alerts import AlertKind, RaiseAlert
from batonflow.schemas.messages.base import JobMessage
from batonflow.schemas.messages.runs import ReadRun
from batonflow.schemas.messages.triggers import ReadTriggers
from batonflow.schemas.sentences import say
from batonflow.schemas.values import decode_json
from batonflow.services.upstream import read_upstream
from batonflow.storage.catalog.catalog import Key
from batonflow.storage.catalog.kinds import JOB
from batonflow.storage.catalog.schedules import job_zone, schedule_in
from batonflow.storage.catalog.tenants import is_disabled
from batonflow.storage.tables import alerts as store

_LOOK_AGAIN_MS = 3_600_000  # how often the usual duration is read afresh
_JOBS_NAMED = 10
_SHORTEST_WARNING_MS = 60_000
_OLDEST_MISS_MS = 7 * 86_400_000


@dataclass
class _Watch:
    partition: int
    time_of_day: str
    checked_until: int
    setbacks: int = 0  # of the clock. An alert that a wrong clock raised early must not pass for the true one


class Deadlines(PartitionService):
    def __init__(self, context: PartitionContext) -> None:
        super().__init__(context)
        self._app = context.app
        self._watches: dict[tuple[str, str], _Watch] = {}
        self._looks: TimerQueue[tuple[str, str]] = TimerQueue()
        self._changed = asyncio.Event()
        self._warnings = EarlyWarnings(self._app)

    async def on_assigned(self, partitions: list[int]) -> None:
        for tenant, job, *fields in await store.read_checked(self._app.database, partitions):
            self._watches[tenant, job] = _Watch(*fields)

    def on_ready(self, partitions: list[int]) -> None:
        catalog = self._app.catalog
        jobs = [
            (tenant, job)
            for tenant in catalog.tenants_with(JOB)
            for job in catalog.names(JOB, tenant)
            if (definition := catalog.get_if_readable(JOB, tenant, job)) and definition.deadline
        ]
        for tenant, job in dict.fromkeys([*self._watches, *jobs]):
            self._follow(tenant, job)

    def on_revoked(self, partitions: set[int]) -> None:
        self._watches = {key: watch for key, watch in self._watches.items() if watch.partition not in partitions}

    def _catalog_changed(self, keys: list[Key]) -> None:
        for kind, tenant, name in keys:
            if kind == JOB.name:
                self._follow(tenant, name)

    def _follow(self, tenant: str, name: str) -> None:
        partition = JobMessage(tenant, name).partition(self._app.partitions)
        if partition not in self.context.owned:
            return
        job, watch = self._app.catalog.get_if_readable(JOB, tenant, name), self._watches.get((tenant, name))
        if not (job and job.deadline and job.enabled):
            if self._watches.pop((tenant, name), None):
                self.context.committer.batch.delete(store.DEADLINE, tenant, name)
            return
        if watch is None or watch.time_of_day != job.deadline:
            watch = self._watches[tenant, name] = _Watch(partition, job.deadline, self._app.clock.now())
            self._save(tenant, name, watch)
        elif watch.checked_until > self._app.clock.now() + LEAP_SECONDS * 1000:
            watch.checked_until, watch.setbacks = self._app.clock.now(), watch.setbacks + 1
            self._save(tenant, name, watch)
        self._looks.set((tenant, name), 0)
        self._changed.set()

    def _save(self, tenant: str, name: str, watch: _Watch) -> None:
        self.context.committer.batch.put(
            store.DEADLINE, (tenant, name, watch.partition, watch.time_of_day, watch.checked_until, watch.setbacks)
        )

    async def run(self) -> None:
        clock, catalog = self._app.clock, self._app.catalog
        catalog.listeners.append(self._catalog_changed)
        try:
            while True:
                for tenant, name in self._looks.pop_due(clock.now()):
                    watch, job = self._watches.get((tenant, name)), catalog.get_if_readable(JOB, tenant, name)
                    if watch and job:
                        await self._look(tenant, name, self._app.graph.dated(tenant, name), watch)
                self._warnings.forget()
                await clock.sleep_until(self._looks.next_due(clock.now() + _LOOK_AGAIN_MS), self._changed)
        finally:
            catalog.listeners.remove(self._catalog_changed)

    async def _look(self, tenant: str, name: str, job: Job, watch: _Watch) -> None:
        now, timezone = self._app.clock.now(), job_zone(job, self._app.settings.timezone)
        deadline = next_deadline_ms(max(watch.checked_until, now - _OLDEST_MISS_MS), watch.time_of_day, timezone)
        day = self._date_due(tenant, name, job, deadline, timezone)
        alert, look_at, due = None, deadline, f"{watch.time_of_day} {timezone}"
        if day and deadline <= now:
            alert = await self._missed(tenant, name, day, deadline, due)
        elif day:
            usual = await store.usual_duration(self._app.database, tenant, name) or 0
            last_start = deadline - usual if usual >= _SHORTEST_WARNING_MS else deadline
            if last_start <= now:
                alert = await self._running_late(tenant, name, day, last_start, usual, due)
            else:
                look_at = min(last_start, now + _LOOK_AGAIN_MS)
            if job.after or job.jobs_in_conditions():
                if danger := await self._warnings.danger(tenant, name, day, deadline):
                    alert = await self._endangered(tenant, day, danger, due, timezone)
                else:  # on the minute, so that all deadlines share one prediction
                    look_at = min(look_at, now - now % LOOK_EVERY_MS + LOOK_EVERY_MS)
        if alert and day and not await self._is_owed(tenant, name, job, day, deadline):
            alert = None
        if self._watches.get((tenant, name)) is not watch:
            return
        if alert:
            alert.key += f":{watch.setbacks}" if watch.setbacks else ""
            self.context.outbox.enqueue(watch.partition, alert)
        if deadline <= now:
            watch.checked_until = deadline
            self._save(tenant, name, watch)
        self._looks.bring_forward((tenant, name), look_at)

    def _date_due(self, tenant: str, name: str, job: Job, deadline: int, timezone: str) -> str | None:
        catalog, default = self._app.catalog, self._app.settings.timezone
        if job.after and not job.triggers:
            due_on = functools.partial(self._app.graph.due, tenant, name)
            today = business_date_of(deadline - 1, timezone, job.day_starts)
            if not due_on(today).always and not due_on(today).error:
                return date_due_after(deadline, today, lambda day: due_on(day).last_s)
        if not job.timed_triggers:
            return date_due(deadline, None, timezone, job.day_starts)
        try:
            schedules = [schedule_in(catalog, tenant, job, trigger, default) for trigger in job.triggers.values()]
            return date_due(deadline, schedules, timezone, job.day_starts)
        except Refusal:  # a broken trigger has not fired, so the job may well be missing
            return date_due(deadline, None, timezone, job.day_starts)

    async def _is_owed(self, tenant: str, name: str, job: Job, day: str, deadline: int) -> bool:
        """False if the date's fires all fell before their triggers existed, or while the job could not run."""
        app = self._app
        if is_disabled(app.catalog, tenant):
            return False
        if not job.timed_triggers:
            due = app.graph.due(tenant, name, day)
            if due.always or due.last_s is None or await store.furthest_run(app.database, tenant, name, day):
                return True
            return await self._is_owed(tenant, due.fired_job, app.graph.job(tenant, due.fired_job), day, deadline)
        default, parsed = app.settings.timezone, date.fromisoformat(day)
        days = business_days(job_zone(job, default), job.day_starts)
        first_s, last_s = days.first_instant(parsed), days.last_instant(parsed)
        try:
            records: dict[str, TriggerRecord] = await app.router.ask(ReadTriggers(tenant, name))
            since = {key: records[key].since if key in records else deadline // 1000 for key in job.triggers}
            for key, trigger in job.triggers.items():
                schedule = schedule_in(app.catalog, tenant, job, trigger, default)
                if any(schedule.instants(max(first_s, since[key] + 1), min(last_s, deadline // 1000))):
                    return True
        except Refusal:  # it may have been due
            return True
        # A run that was started by hand on the day, or by a trigger since renamed, is still held to the deadline.
        return await store.has_run_from_before(app.database, tenant, name, day, max(last_s, *since.values()) * 1000)

    async def _succeeded_at(self, tenant: str, name: str, day: str) -> int | None:
        """As a job that waits for this one would judge it, so a failed rerun or second market is no success."""
        outcome = await (await read_upstream(self._app, tenant, day, name)).deciding_outcome()
        return outcome.ended_at if outcome and outcome.succeeded else None

    async def _missed(self, tenant: str, name: str, day: str, deadline: int, time: str) -> RaiseAlert | None:
        ended = await self._succeeded_at(tenant, name, day)
        if ended is not None and ended <= deadline:
            return None
        opening = say("The run for {day} was due by {time}", day=day, time=time)
        if ended is not None:
            return RaiseAlert(
                tenant, name, "deadline", day, say("{opening}, and succeeded only after that", opening=opening)
            )
        return await self._alert(tenant, name, "deadline", day, opening)

    async def _running_late(
        self, tenant: str, name: str, day: str, last_start: int, usual: int, time: str
    ) -> RaiseAlert | None:
        database = self._app.database
        run = await store.furthest_run(database, tenant, name, day)
        if (run and run[1] == "running" and run[2] <= last_start) or await self._succeeded_at(tenant, name, day):
            return None
        opening = say(
            "The run for {day} is due by {time} and usually takes {usual} min",
            day=day,
            time=time,
            usual=round(usual / 60000),
        )
        return await self._alert(tenant, name, "late", day, opening)

    async def _endangered(self, tenant: str, day: str, danger: Danger, time: str, timezone: str) -> RaiseAlert:
        path = (
            danger.path
            if len(danger.path) <= _JOBS_NAMED
            else [*danger.path[: _JOBS_NAMED - 1], "...", danger.path[-1]]
        )
        opening = say(
            "The run for {day} is due by {time}, and cannot be expected before {end}. "
            "The cause is job {cause} ({path}): it should be further on",
            day=day,
            time=time,
            end=local_minute(danger.expected_end, timezone),
            cause=path[0],
            path=" > ".join(path),
        )
        alert = await self._alert(tenant, path[0], "late", day, opening)
        alert.job = path[-1]
        return alert

    async def _alert(self, tenant: str, name: str, kind: AlertKind, day: str, opening: str) -> RaiseAlert:
        run = await store.furthest_run(self._app.database, tenant, name, day)
        if run is None:
            return RaiseAlert(tenant, name, kind, day, say("{opening}, but it has not been started", opening=opening))
        try:
            blocker = what_blocks(decode_json(bytes(await self._app.router.ask(ReadRun(run[0], tenant), 10))))
        except Refusal:
            blocker = say("its run is {run}", run=say(run[1]))
        return RaiseAlert(
            tenant, name, kind, day, say("{opening}, but {blocker}", opening=opening, blocker=blocker), run[0]
        )
