"""What a business date will bring."""

import asyncio
from datetime import date
from itertools import islice

import msgspec

from batonflow.engine.calendars.spellings import parse_date
from batonflow.engine.run_facts import run_facts
from batonflow.engine.timestamps import iso
from batonflow.schemas.admission import Ticket
from batonflow.schemas.conditions import with_after
from batonflow.schemas.errors import BadInput
from batonflow.schemas.firing import MOST_LISTED_RUNS, Forecast, ForecastGap, ForecastQuery, ForecastRun
from batonflow.schemas.jobs import Job
from batonflow.schemas.sentences import say
from batonflow.schemas.values import normalise
from batonflow.services.access import rights
from batonflow.services.conditions import kind_of
from batonflow.services.conditions.pinning import left_to_messages
from batonflow.services.context import Context
from batonflow.storage.catalog.catalog import Unreadable
from batonflow.storage.catalog.kinds import FLOW, JOB
from batonflow.storage.catalog.parameters import resolve_parameters
from batonflow.storage.catalog.schedules import fires_between, firing_zone, job_zone, switched_off
from batonflow.storage.tables.triggers import delayed_starts, paused_triggers


def _runs_of(ctx: Context, job_name: str, job: Job, name: str, day: date) -> list[ForecastRun]:
    catalog, tenant, zone = ctx.app.catalog, ctx.who.tenant, ctx.app.settings.timezone
    fires = list(islice(fires_between(catalog, tenant, job, name, day, day, zone), MOST_LISTED_RUNS + 1))
    if not fires:
        return []
    try:
        given = normalise(job.triggers[name].variables)
        later, error = left_to_messages(ctx.app, tenant, job, given), None
        parameters = resolve_parameters(catalog, tenant, job, day.isoformat(), given, job_zone(job, zone), later)
    except BadInput as refusal:
        parameters, error = {}, str(refusal)
    published = catalog.get(FLOW, tenant, job_name)
    version = published.version if published else None
    run = run_facts(tenant, job_name, version, day.isoformat(), job_zone(job, zone), name)
    conditions = with_after(job.after, job.conditions)
    awaits = {key: kind_of(each).describe({**parameters, "run": run}) for key, each in conditions.items()}
    fired_in = firing_zone(job, job.triggers[name], zone)
    return [
        ForecastRun(job_name, name, iso(fire.instant * 1000), parameters, awaits, error, fired_in) for fire in fires
    ]


async def _delayed_runs(ctx: Context, day: date, job: str | None) -> list[ForecastRun]:
    """As they were pinned when they were asked for."""
    database, found = ctx.app.database, []
    ids = await delayed_starts(database, ctx.who.tenant, day.isoformat(), job or "", MOST_LISTED_RUNS + 1)
    for id, run in (await ctx.app.journals.load_all(ids)).items():
        if not rights.on_job(ctx, "viewer", run.spec.job):
            continue
        names = {**run.variables, "run": run.facts()}
        ticket = msgspec.convert(run.spec.admission or {}, Ticket)
        conditions = with_after(ticket.after, ticket.conditions)
        awaits = {key: kind_of(each).describe(names) for key, each in conditions.items()}
        at = iso(run.spec.scheduled_at or 0)
        found.append(ForecastRun(run.spec.job, "", at, run.variables, awaits, None, run.spec.timezone, id))
        await asyncio.sleep(0)
    return found


def _check_size(forecast: Forecast) -> None:
    if len(forecast.runs) > MOST_LISTED_RUNS:
        raise BadInput(
            say("the date brings more than {most} runs. Ask for one job at a time", most=format(MOST_LISTED_RUNS, ","))
        )


async def read_forecast(ctx: Context, business_date: str, query: ForecastQuery) -> Forecast:
    """What triggers and delayed starts would run for a business date, with parameters and what each waits for."""
    catalog, tenant, day = ctx.app.catalog, ctx.who.tenant, parse_date(business_date)
    paused = await paused_triggers(ctx.app.database, tenant)
    forecast = Forecast(day.isoformat(), [], [])
    if query.job:
        rights.need_job(ctx, "viewer", query.job)
        catalog.need(JOB, tenant, query.job)
    forecast.runs += await _delayed_runs(ctx, day, query.job)
    _check_size(forecast)
    for job_name in [query.job] if query.job else filter(rights.job_filter(ctx), catalog.names(JOB, tenant)):
        try:
            job = catalog.get(JOB, tenant, job_name) or Job()
        except Unreadable as error:
            forecast.left_out.append(ForecastGap(job_name, "*", str(error)))
            continue
        for name, trigger in job.triggers.items():
            try:
                off = switched_off(catalog, tenant, job_name, job, trigger.paused or (job_name, name) in paused)
                runs = _runs_of(ctx, job_name, job, name, day)
            except BadInput as error:
                forecast.left_out.append(ForecastGap(job_name, name, str(error)))
                continue
            if off and runs:
                forecast.left_out.append(ForecastGap(job_name, name, off[1]))
            else:
                forecast.runs += runs
            _check_size(forecast)
        await asyncio.sleep(0)
    forecast.runs.sort(key=lambda run: (run.scheduled_at, run.job, run.trigger))
    return forecast
