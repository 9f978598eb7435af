"""A business date at a glance, and statistics over many."""

import asyncio
import heapq
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from operator import attrgetter
from typing import get_args

from batonflow.engine.calendars.spellings import parse_date
from batonflow.engine.dependencies import latest_of_each_work
from batonflow.engine.schedules.business_days import business_date_of, business_days
from batonflow.engine.starts import parse_business_date
from batonflow.engine.timestamps import iso
from batonflow.schemas.errors import BadInput
from batonflow.schemas.jobs import Job
from batonflow.schemas.operations import (
    ExpectedJob,
    MissedFire,
    Overview,
    OverviewQuery,
    RunGroup,
    Statistics,
    StatisticsQuery,
)
from batonflow.services.access import rights
from batonflow.services.access.discretion import discreet_alert
from batonflow.services.context import Context
from batonflow.services.flags import add_flags
from batonflow.services.upstream import read_upstreams
from batonflow.storage.catalog.catalog import Unreadable
from batonflow.storage.catalog.kinds import JOB
from batonflow.storage.catalog.schedules import firing_zone, job_zone, schedule_in, switched_off
from batonflow.storage.tables import overview as store
from batonflow.storage.tables.inputs import outdated_on
from batonflow.storage.tables.triggers import paused_triggers


def _first_fire(ctx: Context, job: Job, trigger: str, day: str, from_s: int, to_s: int) -> int | None:
    """The trigger's first fire for the business date within these epoch seconds."""
    default, parsed = ctx.app.settings.timezone, date.fromisoformat(day)
    with suppress(BadInput):  # it is broken or beyond its calendar, and raises alerts of its own
        days = business_days(job_zone(job, default), job.day_starts)
        first_s, last_s = max(days.first_instant(parsed), from_s), min(days.last_instant(parsed), to_s)
        if first_s <= last_s:
            schedule = schedule_in(ctx.app.catalog, ctx.who.tenant, job, job.triggers[trigger], default)
            return next(schedule.instants(first_s, last_s), None)
    return None


def _next_fires(
    ctx: Context, name: str, job: Job, scope: store.Scope, paused: set[tuple[str, str]]
) -> Iterator[ExpectedJob]:
    default, from_s = ctx.app.settings.timezone, ctx.app.clock.now() // 1000 + 1
    for key, trigger in job.triggers.items():
        try:
            if switched_off(ctx.app.catalog, scope.tenant, name, job, trigger.paused or (name, key) in paused):
                continue
        except Unreadable:  # the trigger is then broken, and raises an alert of its own
            continue
        zones = firing_zone(job, trigger, default), job_zone(job, default)
        for day in scope.dates_of(name):
            if at_s := _first_fire(ctx, job, key, day, from_s, sys.maxsize):
                yield ExpectedJob(name, key, iso(at_s * 1000), job.deadline, day, *zones)


async def _expected(ctx: Context, scope: store.Scope) -> list[ExpectedJob]:
    paused = await paused_triggers(ctx.app.database, scope.tenant)
    soonest = attrgetter("scheduled_at", "job", "trigger")
    expected = []
    for name, job in ctx.app.catalog.readable_by_name(JOB, scope.tenant).items():
        if scope.covers(name) and (fire := min(_next_fires(ctx, name, job, scope, paused), key=soonest, default=None)):
            expected.append(fire)
        await asyncio.sleep(0)
    return sorted(expected, key=soonest)


async def _missed(ctx: Context, scope: store.Scope) -> list[MissedFire]:
    database, missed = ctx.app.database, []
    for name, trigger, first_ms, last_ms, reason in await store.misses_around(database, scope):
        job = ctx.app.catalog.get_if_readable(JOB, scope.tenant, name)
        if job is None or not scope.covers(name) or trigger not in job.triggers:
            continue
        zone = firing_zone(job, job.triggers[trigger], ctx.app.settings.timezone)
        for day in scope.dates_of(name):
            at_s = _first_fire(ctx, job, trigger, day, first_ms // 1000, last_ms // 1000)
            if at_s and not await store.is_made_up_for(database, scope.tenant, name, day, trigger, first_ms, last_ms):
                missed.append(MissedFire(name, trigger, iso(at_s * 1000), day, zone, reason))
    return missed


def _present(ctx: Context, today: str) -> store.Scope:
    scope, now = store.Scope(ctx.who.tenant, today, is_now=True), ctx.app.clock.now()
    for name, job in ctx.app.catalog.readable_by_name(JOB, scope.tenant).items():
        with suppress(BadInput):  # a stored zone that this server does not know
            if (own := business_date_of(now, job_zone(job, ctx.app.settings.timezone), job.day_starts)) != today:
                scope.own_dates[name] = own
    return scope


async def _successes_by_group(ctx: Context, scope: store.Scope) -> dict[RunGroup, list[str]]:
    """Empty if none is outdated. An outdated one needs attention only until a later run has taken its place."""
    app, groups = ctx.app, defaultdict[RunGroup, list[str]](list)
    if not (outdated := await outdated_on(app.database, scope.tenant, {scope.day, *scope.own_dates.values()})):
        return {}
    rows, jobs, latest = await store.successes(app.database, scope), defaultdict(set), set[str]()
    for id, job, day in rows:
        if id in outdated:
            jobs[day].add(job)
    for day, names in jobs.items():
        for upstream in (await read_upstreams(app, scope.tenant, day, names)).values():
            latest.update(each.run_id for each in latest_of_each_work(await upstream.outcomes(calls=False)))
    for id, _, _ in rows:
        groups["succeeded" if id not in outdated else "outdated" if id in latest else "rerun"].append(id)
    return groups


async def read_overview(ctx: Context, query: OverviewQuery) -> Overview:
    """What is expected, waiting, running, late, missed, failed or in need of a decision, now or on a business date."""
    database, limit = ctx.app.database, query.limit
    today = business_date_of(ctx.app.clock.now(), ctx.app.settings.timezone, None)
    asked = query.business_date
    scope = store.Scope(ctx.who.tenant, parse_date(asked).isoformat()) if asked else _present(ctx, today)
    scope.jobs = rights.jobs_with(ctx)
    expected, missed = await _expected(ctx, scope), await _missed(ctx, scope)
    late, found = await store.late_jobs(database, scope), await store.count_groups(database, scope)
    late = [discreet_alert(ctx, alert) for alert in late]
    counts = {group: found[group] for group in get_args(RunGroup)}
    runs = {group: await store.list_group(database, scope, group, limit) if found[group] else [] for group in counts}
    if regrouped := await _successes_by_group(ctx, scope):
        counts["succeeded"], runs["succeeded"] = 0, []
    for group, ids in regrouped.items():
        counts[group] += len(ids)
        listed = runs[group] + await store.list_runs(database, heapq.nlargest(limit, ids))
        runs[group] = heapq.nlargest(limit, listed, key=attrgetter("id"))
    await add_flags(ctx, runs["outdated"])
    counts |= {"expected": len(expected), "late": len(late), "missed": len(missed)}
    earlier = await store.unfinished_before(database, scope)
    return Overview(scope.day, today, counts, runs, expected[:limit], late[:limit], earlier, missed[:limit])


async def read_statistics(ctx: Context, query: StatisticsQuery) -> Statistics:
    """Outcomes and durations by business date, for one job or for all."""
    app = ctx.app
    today = business_date_of(app.clock.now(), app.settings.timezone, None)
    last = date.fromisoformat(parse_business_date(query.until or today))
    first = last - timedelta(days=min(query.days, last.toordinal()) - 1)
    jobs = list(filter(rights.job_filter(ctx), [query.job])) if query.job else rights.jobs_with(ctx)
    return Statistics(await store.daily_statistics(app.database, ctx.who.tenant, jobs, str(first), str(last)))
