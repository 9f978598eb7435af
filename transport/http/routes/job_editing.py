"""What an editor of a job's settings asks as the user types."""

import asyncio
from calendar import monthrange
from datetime import date, datetime
from itertools import islice
from typing import Annotated

import msgspec
from msgspec import Meta

from batonflow.engine.business_dates import first_instant, last_instant
from batonflow.engine.calendars import BeyondCalendar
from batonflow.engine.calendars.spellings import FIRST_YEAR, LAST_YEAR
from batonflow.engine.conditions import check_condition
from batonflow.engine.schedules import Schedule
from batonflow.schemas.conditions import Condition
from batonflow.schemas.errors import BadInput
from batonflow.schemas.firing import MOST_COUNTED, TriggerInJob
from batonflow.schemas.requests import Page, Request
from batonflow.services.definitions.references import References
from batonflow.storage.catalog.kinds import FLOW, JOB
from batonflow.storage.catalog.schedules import schedule_in
from batonflow.transport.http.routing import Call, route


class MonthRequest(TriggerInJob):
    year: Annotated[int, Meta(ge=FIRST_YEAR, le=LAST_YEAR)]
    month: Annotated[int, Meta(ge=1, le=12)]


class FiringDay(msgspec.Struct):
    day: date
    open: Annotated[bool | None, Meta(description="Null if the calendar does not cover it")]
    count: Annotated[int, Meta(description=f"Of the fires still to come. Counting stops at {MOST_COUNTED}")] = 0
    first: Annotated[str | None, Meta(description="The time of day of the first of them")] = None


class ConditionRequest(Request):
    condition: Condition
    job: Annotated[str | None, Meta(description="The job that it is for, whose variables it may use")] = None


class ConditionAdvice(msgspec.Struct):
    warnings: list[str]


class FlowNode(msgspec.Struct):
    id: str
    name: str
    type: str


def _firing_day(schedule: Schedule, day: date, now: int) -> FiringDay:
    found, zone = FiringDay(day, None), schedule.timezone.key
    try:
        found.open = schedule.rule.calendar.includes(day)
        first, last = max(first_instant(day, zone), now + 1), last_instant(day, zone)
        fires = list(islice(schedule.instants(first, last), MOST_COUNTED))
    except BeyondCalendar:
        return found
    if fires:
        found.count, found.first = len(fires), datetime.fromtimestamp(fires[0], schedule.timezone).time().isoformat()
    return found


@route("POST", "/api/v1/preview/trigger/month", "viewer")
async def preview_month(call: Call, body: MonthRequest) -> Page[FiringDay]:
    """Each day of a month in the trigger's zone: whether its calendar is open, and the fires still to come."""
    app = call.app
    now = app.clock.now() // 1000
    schedule = schedule_in(app.catalog, call.who.tenant, body.job, body.trigger, app.settings.timezone)
    days = [date(body.year, body.month, day + 1) for day in range(monthrange(body.year, body.month)[1])]
    return Page(await asyncio.to_thread(lambda: [_firing_day(schedule, day, now) for day in days]))


@route("POST", "/api/v1/preview/condition", "viewer")
async def preview_condition(call: Call, body: ConditionRequest) -> ConditionAdvice:
    """What is allowed in a condition but probably not meant. Nothing is checked or run."""
    catalog, tenant = call.app.catalog, call.who.tenant
    try:
        check_condition(body.condition)
    except BadInput:  # it is still being typed
        return ConditionAdvice([])
    job = catalog.get(JOB, tenant, body.job or "")
    return ConditionAdvice(list(References(catalog, tenant).of_condition(body.condition, job)))


@route("GET", "/api/v1/jobs/{job}/nodes", "viewer")
async def list_nodes(call: Call, job: str) -> Page[FlowNode]:
    """The nodes of the job's published flow, at every depth."""
    app, tenant = call.app, call.who.tenant
    plan = await app.plans.get(tenant, job, app.catalog.need(FLOW, tenant, job).version)
    return Page([FlowNode(node.id, node.name, node.tag) for node in plan.nodes.values()])
