"""A business date at a glance, and statistics over many."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import get_args

from batonflow.engine.calendars.spellings import parse_date
from batonflow.engine.schedules.business_days import business_date_of, business_days
from batonflow.engine.starts import parse_business_date
from batonflow.engine.timestamps import iso
from batonflow.schemas.errors import BadInput
from batonflow.schemas.jobs import Job
from batonflow.schemas.operations import ExpectedJob, Overview, OverviewQuery, RunGroup, Statistics, StatisticsQuery
from batonflow.services.context import Context
from batonflow.storage.catalog.kinds import JOB
from batonflow.storage.catalog.schedules import job_zone, schedule_in, switched_off
from batonflow.storage.tables import overview as store
from batonflow.storage.tables.triggers import paused_triggers


def _next_fires(
    ctx: Context, name: str, job: Job, day: date, paused: set[tuple[str, str]]
) -> Iterator[tuple[int, str]]:
    """For each trigger that has yet to fire for the date: when, in epoch seconds, and its name."""
    catalog, tenant, default = ctx.app.catalog, ctx.who.tenant, ctx.app.settings.timezone
    for key, trigger in job.triggers.items():
        if switched_off(catalog, tenant, name, job, trigger.paused or (name, key) in paused):
            continue
        with suppress(BadInput):  # it is broken or beyond its calendar, and raises alerts of its own
            days = business_days(job_zone(job, default), job.day_starts)
            first_s = max(days.first_instant(day), ctx.app.clock.now() // 1000 + 1)
            schedule = schedule_in(catalog, tenant, job, trigger, default)
            if at_s := next(schedule.instants(first_s, days.last_instant(day)), None):
                yield at_s, key


async def _expected(ctx: Context, day: date) -> list[ExpectedJob]:
    catalog, tenant = ctx.app.catalog, ctx.who.tenant
    paused = await paused_triggers(ctx.app.database, tenant)
    expected = []
    for name, job in catalog.by_name(JOB, tenant).items():
        if fire := min(_next_fires(ctx, name, job, day, paused), default=None):
            expected.append(ExpectedJob(name, fire[1], iso(fire[0] * 1000), job.deadline))
        await asyncio.sleep(0)
    return sorted(expected, key=lambda each: (each.scheduled_at, each.job))


async def read_overview(ctx: Context, query: OverviewQuery) -> Overview:
    """What is expected, waiting, running, late, failed or in need of a decision on a business date."""
    database, tenant, limit = ctx.app.database, ctx.who.tenant, query.limit
    today = business_date_of(ctx.app.clock.now(), ctx.app.settings.timezone, None)
    parsed = parse_date(query.business_date or today)
    day = parsed.isoformat()
    expected, late = await _expected(ctx, parsed), await store.late_jobs(database, tenant, day)
    found = await store.count_groups(database, tenant, day)
    counts = {group: found.get(group, 0) for group in get_args(RunGroup)}
    runs = {
        group: await store.list_group(database, tenant, day, group, limit) if count else []
        for group, count in counts.items()
    }
    counts |= {"expected": len(expected), "late": len(late)}
    earlier = await store.unfinished_before(database, tenant, day)
    return Overview(day, today, counts, runs, expected[:limit], late[:limit], earlier)


async def read_statistics(ctx: Context, query: StatisticsQuery) -> Statistics:
    """Outcomes and durations by business date, for one job or for all."""
    app = ctx.app
    today = business_date_of(app.clock.now(), app.settings.timezone, None)
    last = date.fromisoformat(parse_business_date(query.until or today))
    first = last - timedelta(days=min(query.days, last.toordinal()) - 1)
    return Statistics(await store.daily_statistics(app.database, ctx.who.tenant, query.job, str(first), str(last)))
