"""Previews and advice for a job's settings that are not saved yet."""

import asyncio
from calendar import monthrange
from datetime import date, datetime
from itertools import islice

from batonflow.engine.calendars import BeyondCalendar
from batonflow.engine.schedules import Schedule
from batonflow.engine.schedules.business_days import BusinessDays
from batonflow.schemas.errors import BadInput
from batonflow.schemas.firing import MOST_COUNTED
from batonflow.schemas.job_editing import ConditionAdvice, ConditionRequest, FiringDay, FlowNode, MonthRequest
from batonflow.schemas.requests import Page
from batonflow.services.access import rights
from batonflow.services.conditions import check_condition
from batonflow.services.context import Context
from batonflow.services.definitions.references import References
from batonflow.storage.catalog.kinds import FLOW, JOB
from batonflow.storage.catalog.schedules import schedule_in


def _firing_day(schedule: Schedule, day: date, now_s: int) -> FiringDay:
    found, days = FiringDay(day, None), BusinessDays(schedule.timezone)
    try:
        found.open = schedule.rule.calendar.includes(day)
        first_s, last_s = max(days.first_instant(day), now_s + 1), days.last_instant(day)
        fires = list(islice(schedule.instants(first_s, last_s), MOST_COUNTED))
    except BeyondCalendar:
        return found
    if fires:
        found.count, found.first = len(fires), datetime.fromtimestamp(fires[0], schedule.timezone).time().isoformat()
    return found


async def preview_month(ctx: Context, body: MonthRequest) -> Page[FiringDay]:
    """Each day of a month in the trigger's zone: whether its calendar is open, and the fires still to come."""
    app = ctx.app
    now_s = app.clock.now() // 1000
    schedule = schedule_in(app.catalog, ctx.who.tenant, body.job, body.trigger, app.settings.timezone)
    days = [date(body.year, body.month, day + 1) for day in range(monthrange(body.year, body.month)[1])]
    return Page(await asyncio.to_thread(lambda: [_firing_day(schedule, day, now_s) for day in days]))


async def preview_condition(ctx: Context, body: ConditionRequest) -> ConditionAdvice:
    """What is allowed in a condition but probably not meant. Nothing is checked or run."""
    catalog, tenant = ctx.app.catalog, ctx.who.tenant
    try:
        check_condition(body.condition)
    except BadInput:  # it is still being typed
        return ConditionAdvice([])
    job = catalog.get(JOB, tenant, body.job) if body.job and rights.on_job(ctx, "viewer", body.job) else None
    return ConditionAdvice(list(References(catalog, tenant).of_condition(body.condition, job)))


async def list_nodes(ctx: Context, job: str) -> Page[FlowNode]:
    """The nodes of the job's published flow, at every depth."""
    app, tenant = ctx.app, ctx.who.tenant
    plan = await app.plans.get(tenant, job, app.catalog.need(FLOW, tenant, job).version)
    return Page([FlowNode(node.id, node.name, node.tag) for node in plan.nodes.values()])
