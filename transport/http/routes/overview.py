"""A business date at a glance."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import get_args

from batonflow.engine.business_dates import business_date_of, first_instant, last_instant
from batonflow.engine.calendars.spellings import parse_date
from batonflow.engine.timestamps import iso
from batonflow.schemas.errors import BadInput
from batonflow.schemas.jobs import Job
from batonflow.schemas.overview import ExpectedJob, Overview, OverviewQuery, RunGroup
from batonflow.storage.catalog.kinds import JOB
from batonflow.storage.catalog.schedules import job_zone, schedule_in, switched_off
from batonflow.storage.tables import overview as store
from batonflow.storage.tables.triggers import paused_triggers
from batonflow.transport.http.routing import Call, route


def _next_fires(call: Call, name: str, job: Job, day: date, paused: set[tuple[str, str]]) -> Iterator[tuple[int, str]]:
    """For each trigger that has yet to fire for the date: when, and its name."""
    catalog, tenant, default = call.app.catalog, call.who.tenant, call.app.settings.timezone
    for key, trigger in job.triggers.items():
        if switched_off(catalog, tenant, name, job, trigger.paused or (name, key) in paused):
            continue
        with suppress(BadInput):  # it is broken or beyond its calendar, and raises alerts of its own
            zone = job_zone(job, default)
            first = max(first_instant(day, zone, job.day_starts), call.app.clock.now() // 1000 + 1)
            schedule = schedule_in(catalog, tenant, job, trigger, default)
            if instant := next(schedule.instants(first, last_instant(day, zone, job.day_starts)), None):
                yield instant, key


async def _expected(call: Call, day: date) -> list[ExpectedJob]:
    catalog, tenant = call.app.catalog, call.who.tenant
    paused = await paused_triggers(call.app.database, tenant)
    expected = []
    for name in catalog.names_holding(JOB, tenant, "triggers"):
        job = catalog.get(JOB, tenant, name) or Job()
        if fire := min(_next_fires(call, name, job, day, paused), default=None):
            expected.append(ExpectedJob(name, fire[1], iso(fire[0] * 1000), job.deadline))
        await asyncio.sleep(0)
    return sorted(expected, key=lambda each: (each.scheduled_at, each.job))


@route("GET", "/api/v1/overview", "viewer")
async def read_overview(call: Call, query: OverviewQuery) -> Overview:
    """What is expected, waiting, running, late, failed or in need of a decision on a business date."""
    database, tenant, limit = call.app.database, call.who.tenant, query.limit
    today = business_date_of(call.app.clock.now(), call.app.settings.timezone, None)
    parsed = parse_date(query.business_date or today)
    day = parsed.isoformat()
    expected, late = await _expected(call, parsed), await store.late_jobs(database, tenant, day)
    found = await store.count_groups(database, tenant, day)
    counts = {group: found.get(group, 0) for group in get_args(RunGroup)}
    runs = {
        group: await store.list_group(database, tenant, day, group, limit) if count else []
        for group, count in counts.items()
    }
    counts |= {"expected": len(expected), "late": len(late)}
    earlier = await store.unfinished_before(database, tenant, day)
    return Overview(day, today, counts, runs, expected[:limit], late[:limit], earlier)
