"""Acting on many runs at once, including those to come: a hold may be placed ahead of time, for a business date."""

import asyncio
import secrets

from batonflow.engine.starts import parse_business_date
from batonflow.schemas.errors import BadInput, NotFound, Refusal
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.operations import MAX_RUNS_AT_ONCE, BulkOutcome, BulkReply, BulkRequest, Holds, ReasonRequest
from batonflow.schemas.requests import RunsQuery
from batonflow.schemas.runs import RunSummary, Status
from batonflow.services.context import Context
from batonflow.services.runs import matching_runs, steer
from batonflow.storage import audit
from batonflow.storage.catalog.kinds import FLOW, HOLDS

_ACTIONS_IN_FLIGHT = 100


async def _matching(ctx: Context, bulk: BulkRequest) -> list[RunSummary]:
    """Final runs can take no action, so they match only when asked for by status."""
    found: list[RunSummary] = []
    statuses: list[Status] = [bulk.status] if bulk.status else ["pending", "running", "failed"]
    for status in statuses:
        query = RunsQuery(job=bulk.job, status=status, business_date=bulk.business_date)
        found += await matching_runs(ctx, query, MAX_RUNS_AT_ONCE + 1)
    if len(found) > MAX_RUNS_AT_ONCE:
        raise BadInput(f"more than {MAX_RUNS_AT_ONCE:,} runs match. Narrow the filter")
    return sorted(found, key=lambda run: run.id)


async def act_on_many(ctx: Context, body: BulkRequest, *, for_date: bool = False) -> BulkReply:
    """Take one action on every run that matches, oldest first. A run that it does not apply to is left alone."""
    if not (body.job or body.status or body.business_date):
        raise BadInput("give at least one of job, status and business_date")
    if not f"{body.job}".isprintable():
        raise BadInput("job: it holds a control character")
    if (body.node is None) != (body.action in ("terminate", "resume")):
        raise BadInput(f"{body.action} {'needs a' if body.node is None else 'takes no'} node")
    outcomes = [BulkOutcome(run.id, run.job, run.business_date, run.status) for run in await _matching(ctx, body)]
    request, who = secrets.token_hex(8), ctx.who

    async def act(outcome: BulkOutcome) -> None:
        asked = Act(outcome.id, who.tenant, request, body.action, body.node, {}, who.user, body.reason)
        asked.for_date = for_date
        try:
            await steer(ctx.app, asked)
        except Refusal as refusal:
            outcome.refusal = str(refusal)

    for start in range(0, 0 if body.dry_run else len(outcomes), _ACTIONS_IN_FLIGHT):
        await asyncio.gather(*map(act, outcomes[start : start + _ACTIONS_IN_FLIGHT]))
    asked = {field: getattr(body, field) for field in ("action", "node", "job", "status", "business_date")}
    audit.note(", ".join(f"{field}: {value}" for field, value in asked.items() if value))
    audit.note(f"runs changed: {sum(not outcome.refusal for outcome in outcomes)}")
    return BulkReply(outcomes)


async def list_holds(ctx: Context, job: str) -> Holds:
    """The nodes that are held for coming business dates."""
    ctx.app.catalog.need(FLOW, ctx.who.tenant, job)
    return ctx.app.catalog.get(HOLDS, ctx.who.tenant, job) or Holds()


async def _change_hold(ctx: Context, job: str, day: str, node: str, reason: str, *, held: bool) -> BulkReply:
    tenant, day = ctx.who.tenant, parse_business_date(day)
    async with ctx.app.catalog.change() as change:
        by_date = (change.get(HOLDS, tenant, job) or Holds()).by_date
        nodes = set(by_date.get(day, ()))
        plan = await ctx.app.plans.get(tenant, job, change.need(FLOW, tenant, job).version)
        if node not in (plan.nodes if held else nodes):
            raise NotFound(f"the flow has no node {node}" if held else f"{node} is not held for {day}")
        by_date = {**by_date, day: sorted(nodes | {node} if held else nodes - {node})}
        change.put(HOLDS, tenant, job, Holds({each: names for each, names in sorted(by_date.items()) if names}))
    bulk = BulkRequest(action="hold" if held else "release", node=node, job=job, business_date=day, reason=reason)
    return await act_on_many(ctx, bulk, for_date=True)


async def hold_for_date(ctx: Context, job: str, day: str, node: str, body: ReasonRequest) -> BulkReply:
    """Hold a node in every run for a business date: those to come, and those that the reply lists."""
    return await _change_hold(ctx, job, day, node, body.reason, held=True)


async def release_for_date(ctx: Context, job: str, day: str, node: str, body: ReasonRequest) -> BulkReply:
    """Release a node that was held for a business date, in the runs that have started too."""
    return await _change_hold(ctx, job, day, node, body.reason, held=False)
