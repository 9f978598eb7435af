"""A business date at a glance."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import get_args

from engine.business_dates import business_date_of, first_instant, last_instant
from engine.calendars.spellings import parse_date
from engine.machine.view import iso
from schemas.errors import BadInput
from schemas.jobs import Job
from schemas.overview import ExpectedJob, Overview, OverviewQuery, RunGroup
from transport.api.routing import Call, route
from transport.catalog.kinds import JOB
from transport.catalog.schedules import job_zone, schedule_in, switched_off
from transport.store import overview as store
from transport.store.triggers import paused_triggers


def _next_fires(call: Call, name: str, job: Job, day: date, paused: set[tuple[str, str]]) -> Iterator[tuple[int, str]]:
    """For each trigger that has yet to fire for the date: when, and its name."""
    catalog, tenant, default = call.services.catalog, call.who.tenant, call.services.settings.timezone
    for key, trigger in job.triggers.items():
        if switched_off(catalog, tenant, name, job, trigger.paused or (name, key) in paused):
            continue
        with suppress(BadInput):  # it is broken or beyond its calendar, and raises alerts of its own
            zone = job_zone(job, default)
            first = max(first_instant(day, zone, job.day_starts), call.services.clock.now() // 1000 + 1)
            schedule = schedule_in(catalog, tenant, job, trigger, default)
            if instant := next(schedule.instants(first, last_instant(day, zone, job.day_starts)), None):
                yield instant, key


async def _expected(call: Call, day: date) -> list[ExpectedJob]:
    catalog, tenant = call.services.catalog, call.who.tenant
    paused = await paused_triggers(call.services.database, tenant)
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
    database, tenant, limit = call.services.database, call.who.tenant, query.limit
    today = business_date_of(call.services.clock.now(), call.services.settings.timezone, None)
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
