"""Acting on many runs at once, holds ahead of time, and statistics."""

import asyncio
import secrets
from datetime import date, timedelta

from engine.business_dates import business_date_of
from engine.starts import parse_business_date
from schemas.errors import BadInput, NotFound, Refusal
from schemas.messages.runs import Act
from schemas.operations import (
    MAX_RUNS_AT_ONCE,
    BulkOutcome,
    BulkReply,
    BulkRequest,
    Holds,
    ReasonRequest,
    Statistics,
    StatisticsQuery,
)
from schemas.runs import RunSummary
from transport.api.routing import Call, route
from transport.api.steering import steer
from transport.catalog.holds import HOLDS
from transport.catalog.kinds import FLOW
from transport.store import runs
from transport.store.statistics import daily_statistics

_ACTIONS_IN_FLIGHT = 100


async def _matching(call: Call, bulk: BulkRequest) -> list[RunSummary]:
    """Final runs can take no action, so they match only when asked for by status."""
    day = bulk.business_date and parse_business_date(bulk.business_date)
    found: list[RunSummary] = []
    for status in [bulk.status] if bulk.status else ["pending", "running", "failed"]:
        filters = {"tenant": call.who.tenant, "job": bulk.job, "status": status, "business_date": day}
        equal = {column: value for column, value in filters.items() if value}
        found += await runs.list_runs(call.services.database, equal, None, MAX_RUNS_AT_ONCE + 1)
    if len(found) > MAX_RUNS_AT_ONCE:
        raise BadInput(f"more than {MAX_RUNS_AT_ONCE:,} runs match. Narrow the filter")
    return sorted(found, key=lambda run: run.id)


@route("POST", "/api/v1/runs/actions", "operator")
async def act_on_many(call: Call, body: BulkRequest) -> BulkReply:
    """Take one action on every run that matches, oldest first. A run that it does not apply to is left alone."""
    if not (body.job or body.status or body.business_date):
        raise BadInput("give at least one of job, status and business_date")
    if not f"{body.job}".isprintable():
        raise BadInput("job: it holds a control character")
    if (body.node is None) != (body.action in ("terminate", "resume")):
        raise BadInput(f"{body.action} {'needs a' if body.node is None else 'takes no'} node")
    outcomes = [BulkOutcome(run.id, run.job, run.business_date, run.status) for run in await _matching(call, body)]
    request, who = secrets.token_hex(8), call.who

    async def act(outcome: BulkOutcome) -> None:
        try:
            await steer(
                call.services, Act(outcome.id, who.tenant, request, body.action, body.node, {}, who.user, body.reason)
            )
        except Refusal as refusal:
            outcome.refusal = str(refusal)

    for start in range(0, 0 if body.dry_run else len(outcomes), _ACTIONS_IN_FLIGHT):
        await asyncio.gather(*map(act, outcomes[start : start + _ACTIONS_IN_FLIGHT]))
    return BulkReply(outcomes)


@route("GET", "/api/v1/jobs/{job}/holds", "viewer")
async def list_holds(call: Call, job: str) -> Holds:
    """The nodes that are held for coming business dates."""
    call.services.catalog.need(FLOW, call.who.tenant, job)
    return call.services.catalog.get(HOLDS, call.who.tenant, job) or Holds()


async def _change_hold(call: Call, job: str, day: str, node: str, reason: str, *, held: bool) -> BulkReply:
    tenant, day = call.who.tenant, parse_business_date(day)
    async with call.services.catalog.change() as change:
        by_date = (change.get(HOLDS, tenant, job) or Holds()).by_date
        nodes = set(by_date.get(day, ()))
        plan = await call.services.plans.get(tenant, job, change.need(FLOW, tenant, job).version)
        if node not in (plan.nodes if held else nodes):
            raise NotFound(f"the flow has no node {node}" if held else f"{node} is not held for {day}")
        by_date = {**by_date, day: sorted(nodes | {node} if held else nodes - {node})}
        change.put(HOLDS, tenant, job, Holds({each: names for each, names in sorted(by_date.items()) if names}))
    bulk = BulkRequest(action="hold" if held else "release", node=node, job=job, business_date=day, reason=reason)
    return await act_on_many(call, bulk)


@route("PUT", "/api/v1/jobs/{job}/holds/{day}/{node}", "operator")
async def hold_for_date(call: Call, job: str, day: str, node: str, body: ReasonRequest) -> BulkReply:
    """Hold a node in every run for a business date: those to come, and those that the reply lists."""
    return await _change_hold(call, job, day, node, body.reason, held=True)


@route("DELETE", "/api/v1/jobs/{job}/holds/{day}/{node}", "operator")
async def release_for_date(call: Call, job: str, day: str, node: str, body: ReasonRequest) -> BulkReply:
    """Release a node that was held for a business date, in the runs that have started too."""
    return await _change_hold(call, job, day, node, body.reason, held=False)


@route("GET", "/api/v1/statistics", "viewer")
async def read_statistics(call: Call, query: StatisticsQuery) -> Statistics:
    """Outcomes and durations by business date, for one job or for all."""
    services = call.services
    today = business_date_of(services.clock.now(), services.settings.timezone, None)
    last = date.fromisoformat(parse_business_date(query.until or today))
    first = last - timedelta(days=min(query.days, last.toordinal()) - 1)
    return Statistics(await daily_statistics(services.database, call.who.tenant, query.job, str(first), str(last)))
