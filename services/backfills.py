"""Backfills: starting, watching and cancelling them."""

import secrets
from datetime import date
from itertools import islice, takewhile

from batonflow.engine.calendars.spellings import parse_date
from batonflow.engine.schedules.business_days import business_date_of, business_days
from batonflow.engine.schedules.fields import read_field
from batonflow.engine.timestamps import id_prefix
from batonflow.schemas.backfills import Backfill, BackfillRequest, BackfillSummary, BackfillView, Fire
from batonflow.schemas.days import Marks
from batonflow.schemas.errors import BadInput, Conflict
from batonflow.schemas.firing import MOST_LISTED_RUNS
from batonflow.schemas.jobs import Job
from batonflow.schemas.messages.triggers import CancelBackfill, StartBackfill
from batonflow.schemas.requests import Page, PageQuery
from batonflow.schemas.sentences import at_field, say
from batonflow.schemas.values import normalise
from batonflow.services.context import Context
from batonflow.services.paging import first_page
from batonflow.storage.catalog.kinds import JOB, MARKS
from batonflow.storage.catalog.schedules import fires_between, firing_zone, job_zone, schedule_in, switched_off
from batonflow.storage.tables import backfills
from batonflow.storage.tables.admission import successes


def _trigger_names(name: str, job: Job, wanted: str | None) -> list[str]:
    if wanted and wanted not in job.triggers:
        raise BadInput(
            at_field("trigger", say("job {name} has no trigger named {wanted}", name=name, wanted=wanted[:100]))
        )
    names = [wanted] if wanted else [each for each, trigger in job.timed_triggers.items() if not trigger.paused]
    if not job.timed_triggers or (wanted and wanted not in job.timed_triggers):
        raise BadInput(
            say(
                "job {name} has no trigger to say which dates it runs on. Add one, paused if it must not fire",
                name=name,
            )
        )
    if not names:
        raise BadInput(
            at_field(
                "trigger",
                say("every trigger of job {name} is paused in its definition. Name the one to follow", name=name),
            )
        )
    return names


def _past_fires(ctx: Context, job: Job, names: list[str], first: date, last: date) -> list[Fire]:
    now, zone = ctx.app.clock.now(), ctx.app.settings.timezone
    if last < first:
        raise BadInput(at_field("to", say("{last} is before from, {first}", last=last, first=first)))
    today = business_date_of(now, job_zone(job, zone), job.day_starts)
    if last.isoformat() > today:
        raise BadInput(
            at_field("to", say("{last} is in the future. The business date is now {today}", last=last, today=today))
        )
    days = business_days(job_zone(job, zone), job.day_starts)
    schedules = (schedule_in(ctx.app.catalog, ctx.who.tenant, job, job.triggers[name], zone) for name in names)
    if not any(each.is_in_force(days.first_instant(first), days.last_instant(last)) for each in schedules):
        raise BadInput(
            say(
                "{first} to {last} lies outside the `start` and `end` of {names}. Widen them",
                first=first,
                last=last,
                names=", ".join(names),
            )
        )
    fires: list[Fire] = []
    for name in names:
        found = fires_between(ctx.app.catalog, ctx.who.tenant, job, name, first, last, zone)
        fires += islice(takewhile(lambda fire: fire.instant * 1000 <= now, found), MOST_LISTED_RUNS + 1)
        if len(fires) > MOST_LISTED_RUNS:
            raise BadInput(
                say("a backfill may start at most {most} runs. Choose fewer dates", most=format(MOST_LISTED_RUNS, ","))
            )
    return sorted(fires)


async def _dry_run(ctx: Context, planned: backfills.StoredBackfill) -> BackfillView:
    database, key = ctx.app.database, (planned.tenant, planned.job)
    view = await backfills.view_of(database, planned)
    if view.once:
        done = {day for _, day in await successes(database, {(key, run.business_date) for run in view.runs})}
        for run in view.runs:
            run.once_skips = run.status in ("not_started", "skipped") and run.business_date in done
            done.add(run.business_date)
    return view


async def start_backfill(ctx: Context, job: str, body: BackfillRequest) -> BackfillView:
    """Start the runs that the job's triggers would have, in order. A fire that already has a run gets no second."""
    app, tenant, now = ctx.app, ctx.who.tenant, ctx.app.clock.now()
    definition = app.catalog.need(JOB, tenant, job)
    first, last = read_field("from", parse_date, body.first), read_field("to", parse_date, body.last)
    names = _trigger_names(job, definition, body.trigger)
    fires = _past_fires(ctx, definition, names, first, last)
    backfill = Backfill(
        first=first.isoformat(),
        last=last.isoformat(),
        trigger=body.trigger,
        key=body.key,
        parallel=1 if definition.overlap in ("skip", "replace") else body.parallel,  # such a job keeps no queue
        keep_going=body.keep_going,
        variables={name: normalise(definition.triggers[name].variables) for name in names},
        timezones={name: firing_zone(definition, definition.triggers[name], app.settings.timezone) for name in names},
        user=ctx.who.user,
        created_at=now,
        once=definition.once,
        dependants=body.dependants,
        overlap=definition.overlap or "queue",
    )
    planned = backfills.StoredBackfill("", tenant, job, 0, "planned", None, backfill, fires)
    if not body.key:
        others = definition.triggers.keys() - names
        backfill.left_out = await backfills.dates_run_otherwise(app.database, planned, others)
        marks = (app.catalog.get(MARKS, tenant, job) or Marks()).by_date
        backfill.left_out |= {day: str(marks[day]) for day in marks.keys() & {fire.business_date for fire in fires}}
        fires = planned.fires = [fire for fire in fires if fire.business_date not in backfill.left_out]
    if body.dry_run:
        return await _dry_run(ctx, planned)
    if off := switched_off(app.catalog, tenant, job, definition, paused=False):
        raise Conflict(say("job {job} is {off}", job=job, off=say(off[0])))
    id = await app.router.ask(StartBackfill(tenant, job, id_prefix(now) + secrets.token_hex(5), backfill, fires))
    return await read_backfill(ctx, job, id)


async def list_backfills(ctx: Context, job: str, query: PageQuery) -> Page[BackfillSummary]:
    """A job's backfills, newest first."""
    items = await backfills.list_backfills(ctx.app.database, ctx.who.tenant, job, query.cursor, query.limit + 1)
    return first_page(items, query.limit, lambda item: item.id)


async def read_backfill(ctx: Context, job: str, id: str) -> BackfillView:
    """A backfill and its runs."""
    database = ctx.app.database
    return await backfills.view_of(database, await backfills.read_backfill(database, ctx.who.tenant, job, id))


async def cancel_backfill(ctx: Context, job: str, id: str) -> BackfillView:
    """Start no more of its runs. Those that are live carry on."""
    await backfills.read_backfill(ctx.app.database, ctx.who.tenant, job, id)
    await ctx.app.router.ask(CancelBackfill(ctx.who.tenant, job, id))
    return await read_backfill(ctx, job, id)
