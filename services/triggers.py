"""Triggers: their state, next fires and misses; pausing and resuming; and previews."""

import asyncio
import bisect
import dataclasses
from datetime import datetime
from itertools import islice

from msgspec.structs import replace

from batonflow.engine.calendars import BeyondCalendar
from batonflow.engine.schedules import Schedule, compile_schedule, describe
from batonflow.engine.schedules.closed_weekdays import closed_weekday_warning
from batonflow.engine.schedules.coverage import coverage_warning
from batonflow.engine.schedules.fields import parse_moment, read_field
from batonflow.schemas import firing
from batonflow.schemas.errors import BadInput, NotFound
from batonflow.schemas.messages.triggers import ReadTriggers, SwitchTrigger
from batonflow.schemas.requests import Page, PageQuery
from batonflow.schemas.sentences import at_field, say
from batonflow.schemas.triggers import Trigger
from batonflow.services import missed_messages
from batonflow.services.access import rights
from batonflow.services.context import Context
from batonflow.services.four_eyes import MustWait
from batonflow.services.paging import first_page, readable_page
from batonflow.storage.catalog.kinds import CALENDAR, JOB
from batonflow.storage.catalog.schedules import recorded_schedule, schedule_in
from batonflow.storage.tables.triggers import list_misses

_MISSES_SHOWN = 10


def _description(trigger: Trigger) -> firing.Description:
    return firing.Description(describe(trigger, "en"), describe(trigger, "zh"))


def _next_fires(schedule: Schedule, after_s: int, count: int) -> tuple[list[str], str | None]:
    """The fires, and why they stop short if the calendar does."""
    times: list[str] = []
    try:
        for instant in islice(schedule.instants(after_s + 1), count):
            times.append(datetime.fromtimestamp(instant, schedule.timezone).isoformat())
    except BeyondCalendar as error:
        return times, str(error)
    return times, None


async def _view(ctx: Context, job: str, name: str, record: firing.TriggerRecord, count: int) -> firing.TriggerView:
    app, tenant = ctx.app, ctx.who.tenant
    misses = [miss for _, miss in await list_misses(app.database, tenant, job, name, None, _MISSES_SHOWN)]
    view = firing.TriggerView(job, name, record.trigger, record.status, record.reason or None, None, None, [], misses)
    if record.status != "broken":
        view.description = _description(record.trigger)
    if record.status == "active":
        now_s = app.clock.now() // 1000
        schedule, calendar = recorded_schedule(app.catalog, tenant, record)
        view.next, _ = _next_fires(schedule, max(now_s, record.cursor), count)
        view.warning = coverage_warning(schedule, calendar, now_s) or closed_weekday_warning(schedule)
    return view


async def _records(ctx: Context, job: str) -> dict[str, firing.TriggerRecord]:
    records: dict[str, firing.TriggerRecord] = await ctx.app.router.ask(ReadTriggers(ctx.who.tenant, job))
    return records


async def _views(ctx: Context, job: str, count: int) -> list[firing.TriggerView]:
    records = await _records(ctx, job)
    return [await _view(ctx, job, name, records[name], count) for name in sorted(records)]


async def _one_view(ctx: Context, job: str, name: str) -> firing.TriggerView:
    record = (await _records(ctx, job)).get(name)
    if record is None:
        raise NotFound(say("job {job} has no trigger named {name}", job=job, name=name))
    return await _view(ctx, job, name, record, firing.TriggersQuery().count)


async def list_all_triggers(ctx: Context, query: firing.AllTriggersQuery) -> Page[firing.TriggerView]:
    """Every job's triggers, by job. `limit` counts jobs."""
    catalog, tenant = ctx.app.catalog, ctx.who.tenant
    names = list(filter(rights.job_filter(ctx), catalog.names(JOB, tenant)))
    later = names[bisect.bisect_right(names, query.cursor or "") :]
    page = readable_page(later, lambda name: name if catalog.need(JOB, tenant, name).triggers else None, query.limit)
    views = await asyncio.gather(*(_views(ctx, job, query.count) for job in page.items))
    return Page([view for some in views for view in some], page.next, page.unreadable)


async def list_triggers(ctx: Context, job: str, query: firing.TriggersQuery) -> Page[firing.TriggerView]:
    """A job's triggers, each with its state, next fires and latest misses."""
    ctx.app.catalog.need(JOB, ctx.who.tenant, job)
    return Page(await _views(ctx, job, query.count))


async def list_trigger_misses(ctx: Context, job: str, name: str, query: PageQuery) -> Page[firing.Miss]:
    """A trigger's misses, newest first."""
    if query.cursor and not (query.cursor.isdecimal() and len(query.cursor) < 18):
        raise BadInput(at_field("cursor", say("pass the `next` of the previous page")))
    before = int(query.cursor) if query.cursor else None
    found = await list_misses(ctx.app.database, ctx.who.tenant, job, name, before, query.limit + 1)
    if not found:
        await _one_view(ctx, job, name)
    page = first_page(found, query.limit, lambda row: row[0])
    return Page([miss for _, miss in page.items], page.next)


async def pause_trigger(ctx: Context, job: str, name: str) -> firing.TriggerView:
    """Pause a trigger. It stays paused when its job is saved again."""
    await ctx.app.router.ask(SwitchTrigger(ctx.who.tenant, job, name, held=True))
    return await _one_view(ctx, job, name)


async def resume_trigger(ctx: Context, job: str, name: str, body: firing.ResumeRequest) -> firing.TriggerView:
    """Resume a trigger, clearing `paused` in its definition too. By default the fires of the pause are skipped."""
    catalog, router, tenant = ctx.app.catalog, ctx.app.router, ctx.who.tenant
    trigger = catalog.need(JOB, tenant, job).triggers.get(name)
    if trigger and trigger.paused:
        await router.ask(SwitchTrigger(tenant, job, name, held=True))  # so that the edit alone does not resume it
        try:
            async with catalog.change() as change:
                stored = change.need(JOB, tenant, job)
                triggers = {
                    key: replace(each, paused=False) if key == name else each for key, each in stored.triggers.items()
                }
                change.put(JOB, tenant, job, replace(stored, triggers=triggers))
        except MustWait:  # its definition keeps it paused until the change is approved
            await router.ask(SwitchTrigger(tenant, job, name, held=False))
            raise
    await router.ask(SwitchTrigger(tenant, job, name, held=False, catch_up=body.catch_up))
    if record := (await _records(ctx, job)).get(name):
        await missed_messages.catch_up(ctx.app, tenant, job, name, record, body.catch_up)
    return await _one_view(ctx, job, name)


async def preview_trigger(ctx: Context, body: firing.PreviewRequest) -> firing.Preview:
    """A trigger's next fires, and its description in English and Chinese."""
    app = ctx.app
    schedule = schedule_in(app.catalog, ctx.who.tenant, body.job, body.trigger, app.settings.timezone)
    calendar = schedule.rule.calendar
    after_s = app.clock.now() // 1000
    if body.after:
        after_s = read_field("after", parse_moment, body.after, schedule.timezone).instant
    times, stopped = await asyncio.to_thread(_next_fires, schedule, after_s, body.count)
    own = app.catalog.get(CALENDAR, ctx.who.tenant, calendar.name) if body.trigger.calendar else None
    if stopped and own and not (own.covers_from and own.covers_until):
        # A bound is only inferred, so show what the calendar gives as written. `stopped` still names that bound.
        stated = dataclasses.replace(calendar, covers_from=own.covers_from, covers_until=own.covers_until)
        as_written = compile_schedule(body.trigger, stated, schedule.timezone.key, schedule.rule.days)
        times, _ = await asyncio.to_thread(_next_fires, as_written, after_s, body.count)
    return firing.Preview(times, _description(body.trigger), stopped, closed_weekday_warning(schedule))
