"""A business date as a whole: where each of its jobs stands, and starting them all."""

import asyncio
from collections import Counter
from datetime import date, timedelta
from typing import get_args

from batonflow.engine.causes import fire_cause
from batonflow.engine.dependencies import deciding_outcome, standing_successes
from batonflow.engine.flags import Flags
from batonflow.engine.graphs import in_order
from batonflow.engine.schedules.business_days import business_date_of
from batonflow.engine.starts import parse_business_date
from batonflow.engine.timestamps import iso
from batonflow.schemas.days import Day, DayJob, DayQuery, DayStarted
from batonflow.schemas.errors import BadInput, Conflict, NotFound
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.requests import ReasonRequest
from batonflow.schemas.runs import LIVE, Status
from batonflow.schemas.sentences import at_field, say
from batonflow.schemas.values import decode_json, normalise
from batonflow.services.access import rights
from batonflow.services.access.discretion import discreet
from batonflow.services.app import App
from batonflow.services.context import Context
from batonflow.services.predicting import Prediction
from batonflow.services.runs import seal_secrets
from batonflow.services.upstream import Upstream, read_upstreams
from batonflow.storage import audit
from batonflow.storage.catalog.kinds import JOB, MARKS
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.tables.admission import newest_of_each_job
from batonflow.storage.tables.durations import date_has_run
from batonflow.storage.tables.inputs import flags_of, with_replaced_input
from batonflow.storage.tables.missed_messages import jobs_with_misses

_JOBS_AT_A_TIME = 500


async def _due_jobs(app: App, tenant: str, day: str) -> list[str]:
    due = []
    for count, name in enumerate(app.catalog.names(JOB, tenant)):
        if app.graph.job(tenant, name).enabled and app.graph.due(tenant, name, day).last_s is not None:
            due.append(name)
        if count % _JOBS_AT_A_TIME == 0:
            await asyncio.sleep(0)
    return due


def _date_named(app: App, tenant: str, text: str) -> str:
    """`today` is the date that most jobs with triggers are on."""
    if text != "today":
        return parse_business_date(text)
    now, default, graph = app.clock.now(), app.settings.timezone, app.graph
    jobs = (graph.job(tenant, name) for name in app.catalog.names(JOB, tenant))
    dates = Counter(business_date_of(now, job_zone(job, default), job.day_starts) for job in jobs if job.timed_triggers)
    return dates.most_common(1)[0][0] if dates else business_date_of(now, default, None)


async def _date_at_work(app: App, tenant: str) -> str:
    """Today, or the date before while its night goes on and today's has not begun."""
    day = _date_named(app, tenant, "today")
    before = str(date.fromisoformat(day) - timedelta(days=1))
    has_begun = await date_has_run(app.database, tenant, day, get_args(Status))
    return before if not has_begun and await date_has_run(app.database, tenant, before, LIVE) else day


async def read_day(ctx: Context, business_date: str, query: DayQuery) -> Day:
    """Every job that is due on the date (or `today`, or `current`), has run for it or is awaited, and its end."""
    app, tenant = ctx.app, ctx.who.tenant
    day = await _date_at_work(app, tenant) if business_date == "current" else _date_named(app, tenant, business_date)
    shown = rights.job_filter(ctx)
    for supposed in query.what_if.split(",") if query.what_if else ():
        if not shown(name := supposed.partition("=")[0].strip()):
            raise BadInput(at_field("what_if", say("{day} has no job named {job}", day=day, job=name[:100])))
    jobs = [job for job in (await predict_day(app, tenant, day, query.what_if)).jobs.values() if shown(job.job)]
    for job in () if rights.everywhere(ctx.who, "viewer") else jobs:
        job.waits_for = list(filter(shown, job.waits_for))
        job.held_by = job.held_by if job.held_by and shown(job.held_by) else None
        job.outdated, job.inputs_changed = discreet(ctx, job.outdated), discreet(ctx, job.inputs_changed)
    return Day(day, jobs)


async def predict_day(app: App, tenant: str, day: str, what_if: str = "", *, hopeful: bool = False) -> Prediction:
    graph, newest = app.graph, await newest_of_each_job(app.database, tenant, day)
    marked = [name for name, marks in app.catalog.by_name(MARKS, tenant).items() if day in marks.by_date]
    present = {*await _due_jobs(app, tenant, day), *newest, *marked}
    if triggered := app.message_uses.triggered_jobs(tenant):
        present |= triggered.intersection(await jobs_with_misses(app.database, tenant, day))
    waits_for: dict[str, list[str]] = {}

    def awaited_by(name: str) -> list[str]:
        job = graph.job(tenant, name)
        after = [each for each in job.after if each in present or graph.due(tenant, each, day).is_awaited]
        waits_for[name] = list(dict.fromkeys(after + job.jobs_in_conditions()))
        return waits_for[name]

    names = list(in_order(sorted(present), awaited_by))
    upstreams = await read_upstreams(app, tenant, day, names)
    runs = await with_replaced_input(app.database, tenant, day)
    for name in names:
        may_be_flagged = graph.job(tenant, name).may_be_flagged
        runs += (id for id, run in upstreams[name].runs.items() if may_be_flagged(is_rerun=bool(run.rerun_of)))
    flags, jobs = await flags_of(app.database, tenant, runs), []
    for count, name in enumerate(names):
        last_s = graph.due(tenant, name, day).last_s
        job = DayJob(name, "expected", None, waits_for[name], None if last_s is None else iso(last_s * 1000))
        job.project = graph.job(tenant, name).project
        await _add_state(job, upstreams[name], newest.get(name), flags)
        jobs.append(job)
        if count % _JOBS_AT_A_TIME == 0:
            await asyncio.sleep(0)
    prediction = Prediction(app, tenant, day, jobs, hopeful=hopeful)
    await prediction.make(upstreams, what_if)
    return prediction


async def _add_state(job: DayJob, upstream: Upstream, newest: str | None, flags: Flags) -> None:
    """Called runs stand for the job only if it has none of its own."""
    has_own = not upstream.is_only_called or upstream.mark or upstream.missed
    outcomes = await upstream.outcomes(calls=False) if has_own else []
    outcome = deciding_outcome(outcomes)
    job.marked_done = str(upstream.mark) if upstream.mark else None
    job.advice = await upstream.advice_on_superseded(outcomes, outcome) or (outcome.advice if outcome else None)
    if outcome and outcome.succeeded:
        used = [each.run_id for each in standing_successes(outcomes) if each.run_id in upstream.runs]
        job.run = next((id for id in used if id in flags.outdated), used[0] if used else None)
        job.outdated = flags.outdated.get(job.run or "")
        job.state = "outdated" if job.outdated else "succeeded"
        job.inputs_changed = next(filter(None, map(flags.inputs_changed.get, used)), None)
    elif outcome and outcome.run_id not in upstream.runs:
        job.state, job.run = "skipped", None if outcome.missed else outcome.run_id
    elif upstream.runs.keys() - upstream.void:
        repeated = {run.rerun_of for run in upstream.runs.values()}
        shown = [run.id for run in upstream.runs.values() if run.status != "succeeded" and run.id not in repeated]
        if shown and not outcome and (of_calls := await upstream.deciding_outcome()) and of_calls.succeeded:
            shown = upstream.successes  # the calls that failed have been made good
        job.run = outcome.run_id if outcome else max(shown or upstream.runs)
        job.state, job.inputs_changed = upstream.runs[job.run].status, flags.inputs_changed.get(job.run)
        if job.state == "succeeded" and job.run in flags.outdated:  # a child's rerun has inputs of its own
            job.state, job.outdated = "outdated", flags.outdated[job.run]
    elif newest or upstream.missed:
        job.state, job.run = "skipped", newest


async def start_day(ctx: Context, business_date: str, body: ReasonRequest) -> DayStarted:
    """Start now each trigger's last fire for the date, even if it is paused or still to come. None runs twice."""
    app, tenant, day = ctx.app, ctx.who.tenant, _date_named(ctx.app, ctx.who.tenant, business_date)
    due = filter(rights.job_filter(ctx, "operator"), await _due_jobs(app, tenant, day))
    triggered = [name for name in due if app.graph.job(tenant, name).triggers]
    upstreams, started = await read_upstreams(app, tenant, day, triggered), DayStarted({}, {})

    async def start(name: str) -> None:
        triggers, own = app.graph.job(tenant, name).triggers, await upstreams[name].outcomes(calls=False)
        for key, fire_s in app.graph.due(tenant, name, day).fires.items():
            variables, at = triggers[key].variables, fire_s * 1000
            if upstreams[name].mark or any(each.stands_for_fire(variables, at) for each in own):
                continue
            message = StartRun(tenant, name, fire_cause(key, fire_s), normalise(variables), day, at, key, ctx.who.user)
            message.brief = message.at_once = True
            seal_secrets(app, message)
            try:
                run = decode_json(bytes(await app.router.ask(message)))
            except (BadInput, Conflict, NotFound) as refusal:
                started.refused[name] = str(refusal)
            else:
                started.runs.setdefault(name, []).append(run["id"])

    for begin in range(0, len(triggered), _JOBS_AT_A_TIME):
        await asyncio.gather(*map(start, triggered[begin : begin + _JOBS_AT_A_TIME]))
    audit.note(f"jobs started for {day}: {len(started.runs)}")
    return started
