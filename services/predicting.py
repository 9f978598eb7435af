"""Adds to a day's jobs when they will end, and which of them the deadlines hang on."""

import asyncio
from contextlib import suppress
from datetime import datetime

import msgspec

from batonflow.engine.deadlines import date_due, next_deadline_ms
from batonflow.engine.prediction import Span, Work, critical_jobs, predict
from batonflow.engine.timestamps import iso
from batonflow.schemas.admission import Ticket
from batonflow.schemas.conditions import JobCondition
from batonflow.schemas.days import DayJob
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import at_field, say
from batonflow.services.app import App
from batonflow.services.history import Usual, day_begins
from batonflow.services.upstream import Upstream
from batonflow.storage.catalog.schedules import job_zone, schedule_in

_JOBS_AT_A_TIME = 500
_MOST_RUNS_LOADED = 200
_EARLY_MS = 6 * 3_600_000  # a supposed time of day may lie this far before the job's own, and else is the next day's


class Prediction:
    """`hopeful` takes a file that has not come to come at once, and not at its usual time."""

    def __init__(self, app: App, tenant: str, day: str, jobs: list[DayJob], *, hopeful: bool = False) -> None:
        self._app, self._tenant, self._day, self._hopeful = app, tenant, day, hopeful
        self._now = app.clock.now()
        self.jobs = {job.job: job for job in jobs}
        self.work: dict[str, Work] = {}
        self.spans: dict[str, Span] = {}

    async def make(self, upstreams: dict[str, Upstream], what_if: str = "") -> None:
        usual = await self._app.history.usual(self._tenant, self._day, self.jobs)
        deadlines = {}
        for count, (name, job) in enumerate(self.jobs.items(), 1):
            self.work[name] = self._work(job, upstreams[name], usual[name])
            if (deadline := self._deadline(name)) is not None:
                deadlines[name] = deadline
            if count % _JOBS_AT_A_TIME == 0:
                await asyncio.sleep(0)
        if what_if:
            self._suppose(what_if, usual)
        checked: set[str] = set()
        while True:
            self.spans = predict(self.work, self._now)
            last = [max(reversed(self.spans), key=lambda name: self.spans[name].end)] if self.spans else []
            critical = critical_jobs(self.spans, deadlines or last)
            if not await self._drop_waived(critical, checked):
                break
        for name in critical:
            self.jobs[name].critical = True
        for name, job in self.jobs.items():
            span = self.spans[name]
            job.held_by, job.expected_start = span.held_by, iso(span.start)
            if job.usual_ms is not None or self.work[name].ended is not None:
                job.expected_end = iso(span.end)
            if name in deadlines:
                job.deadline, job.late = iso(deadlines[name]), span.end > deadlines[name]

    def _work(self, job: DayJob, upstream: Upstream, usual: Usual) -> Work:
        run, due = upstream.runs.get(job.run or ""), self._app.graph.due(self._tenant, job.job, self._day)
        job.usual_ms = usual.duration
        if job.usual_ms is None:  # a redo on a job's first date can still go by that date
            whole = (each for each in upstream.runs.values() if each.status == "succeeded" and not each.rerun_of)
            job.usual_ms = next(
                (each.ended_at - each.started_at for each in whole if each.started_at and each.ended_at), None
            )
        work, fire = Work(job.waits_for, job.usual_ms or 0), max(due.fires.values(), default=0) * 1000
        fires_again = bool(run and run.trigger and (run.scheduled_at or 0) < fire > self._now and not upstream.mark)
        if fires_again and not self._app.graph.job(self._tenant, job.job).once:
            work.earliest = fire
        elif job.state == "succeeded":
            work.ended = (run and run.ended_at) or (upstream.mark.at if upstream.mark else self._now)
            work.started = (run and run.started_at) or work.ended
            work.earliest = min(fire, work.started)
        elif job.state == "running" and run and run.started_at:
            work.started, work.earliest = run.started_at, min(fire, run.started_at)
        elif job.state in ("expected", "pending"):
            own = fire if run is None else 0 if run.trigger else run.scheduled_at or 0
            work.earliest = max(own if own > self._now or fire else 0, 0 if self._hopeful else usual.start or 0)
        return work

    async def _drop_waived(self, critical: list[str], checked: set[str]) -> bool:
        """Only a run's journal tells what it no longer waits for, so that is read only where it decides something."""
        jobs = (self.jobs[name] for name in critical if name not in checked and self.spans[name].held_by)
        pending = [job for job in jobs if job.state == "pending" and job.run][: _MOST_RUNS_LOADED - len(checked)]
        checked.update(job.job for job in pending)
        changed = False
        for run in (await self._app.journals.load_all([job.run or "" for job in pending]) if pending else {}).values():
            ticket, work = msgspec.convert(run.spec.admission or {}, Ticket), self.work[run.spec.job]
            awaited = {
                *ticket.after,
                *(each.job for each in ticket.conditions.values() if isinstance(each, JobCondition)),
            }
            changed |= not awaited.issuperset(work.waits_for)
            work.waits_for = [name for name in work.waits_for if name in awaited]
        return changed

    def _suppose(self, what_if: str, usual: dict[str, Usual]) -> None:
        """A job that has started would have to run again, and so would all after it."""
        again = set()
        for entry in what_if.split(","):
            name, _, time = (part.strip() for part in entry.partition("="))
            if name not in self.jobs:
                cause = say("{day} has no job named {job}", day=self._day, job=name[:100])
                raise BadInput(at_field("what_if", cause))
            self.work[name].earliest = self._instant(name, time, usual[name])
            again.add(name)
        for name, work in self.work.items():
            if name in again or not again.isdisjoint(work.waits_for):
                again.add(name)
                work.started = work.ended = None

    def _instant(self, name: str, time: str, usual: Usual) -> int:
        job, zone = self._app.graph.dated(self._tenant, name), self._app.settings.timezone
        own = usual.start or (self._app.graph.due(self._tenant, name, self._day).last_s or 0) * 1000
        with suppress(BadInput, ValueError):
            if "T" not in time and time:
                since = max(day_begins(job, zone, self._day), own - _EARLY_MS)
                return next_deadline_ms(since - 1, time, job_zone(job, zone))
            if (moment := datetime.fromisoformat(time)).tzinfo and 1970 < moment.year < 9000:
                return int(moment.timestamp() * 1000)
        raise BadInput(at_field("what_if", say("write a job and a time, as in clearing=21:00")))

    def _deadline(self, name: str) -> int | None:
        """The one that the deadline's alert holds this date to."""
        app, tenant, default = self._app, self._tenant, self._app.settings.timezone
        if not (time := app.graph.job(tenant, name).deadline):
            return None
        job, due = app.graph.dated(tenant, name), app.graph.due(tenant, name, self._day)
        if not job.enabled or not due.is_awaited:
            return None
        zone = job_zone(job, default)
        first = next_deadline_ms(day_begins(job, default, self._day), time, zone)
        if due.last_s is None or due.always:
            return first
        if job.triggers and due.last_s * 1000 >= first:  # an earlier fire may still come before it
            schedules = [schedule_in(app.catalog, tenant, job, each, default) for each in job.triggers.values()]
            if date_due(first, schedules, zone, job.day_starts) == self._day:
                return first
        return next_deadline_ms(due.last_s * 1000, time, zone)
