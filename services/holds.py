"""Holds that are placed ahead of time, for a business date."""

from batonflow.engine.starts import parse_business_date
from batonflow.schemas.errors import NotFound
from batonflow.schemas.operations import BulkReply, BulkRequest, Holds, ReasonRequest
from batonflow.services.bulk_actions import act_on_many
from batonflow.services.context import Context
from batonflow.storage.catalog.kinds import FLOW, HOLDS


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
