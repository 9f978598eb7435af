"""Keeps a run that a person asks for newer than all that it supersedes, whatever the servers' clocks say.

Which run is the newer goes by their ids, which begin with a time. Such a run's id therefore takes a later time than the
clock's if an earlier run, mark or acceptance was made by a clock that was ahead.
"""

from collections import defaultdict
from collections.abc import Iterable

from batonflow.engine.schedules.business_days import business_date_of
from batonflow.engine.timestamps import id_prefix, time_of_id
from batonflow.schemas.messages.runs import StartRun
from batonflow.services.app import App
from batonflow.storage.catalog.kinds import MARKS
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.tables.admission import latest_of_each_job
from batonflow.storage.tables.inputs import newest_accepted

EarliestTimes = dict[tuple[str, str, str], int]
"""By tenant, job and business date."""


async def earliest_id_times(app: App, starts: Iterable[StartRun]) -> EarliestTimes:
    """A job that has neither inputs nor dependants costs no query."""
    now, graph = app.clock.now(), app.graph
    jobs: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    times: EarliestTimes = {}
    for start in starts:
        if start.message_key and (marks := app.catalog.get(MARKS, start.tenant, start.job)):
            day = start.business_date or _date_at(app, start, now)
            if mark := marks.by_date.get(day):  # which would cover a run with a lower id
                times[start.tenant, start.job, day] = 1 + time_of_id(mark.id)
        if start.started_by is None or start.caller:
            continue
        if graph.job(start.tenant, start.job).has_inputs or graph.dependants(start.tenant, start.job):
            jobs[start.tenant, start.business_date or _date_at(app, start, now)].add(start.job)
    for (tenant, day), names in jobs.items():
        accepted = time_of_id(await newest_accepted(app.database, tenant, day, id_prefix(now)) or "0")
        rows = await latest_of_each_job(app.database, tenant, names, day)
        latest = {job: max(time_of_id(newest), ended_at or 0) for job, newest, ended_at in rows}
        for name in names:
            marks = app.catalog.get(MARKS, tenant, name)
            mark = marks.by_date.get(day) if marks else None
            times[tenant, name, day] = 1 + max(accepted, latest.get(name, 0), time_of_id(mark.id) if mark else 0)
    return times


def _date_at(app: App, start: StartRun, now: int) -> str:
    job = app.graph.dated(start.tenant, start.job)
    return business_date_of(start.scheduled_at or now, job_zone(job, app.settings.timezone), job.day_starts)
