"""Holds that are placed ahead of time, for a business date."""

from batonflow.engine.starts import parse_business_date
from batonflow.schemas.errors import NotFound
from batonflow.schemas.operations import (
    BulkReply,
    BulkRequest,
    Holds,
    ReasonRequest,
)
from batonflow.storage.catalog.holds import HOLDS
from batonflow.storage.catalog.kinds import FLOW
from batonflow.transport.http.routes.operations import act_on_matching
from batonflow.transport.http.routing import Call, route


@route("GET", "/api/v1/jobs/{job}/holds", "viewer")
async def list_holds(call: Call, job: str) -> Holds:
    """The nodes that are held for coming business dates."""
    call.app.catalog.need(FLOW, call.who.tenant, job)
    return call.app.catalog.get(HOLDS, call.who.tenant, job) or Holds()


async def _change_hold(call: Call, job: str, day: str, node: str, reason: str, *, held: bool) -> BulkReply:
    tenant, day = call.who.tenant, parse_business_date(day)
    async with call.app.catalog.change() as change:
        by_date = (change.get(HOLDS, tenant, job) or Holds()).by_date
        nodes = set(by_date.get(day, ()))
        plan = await call.app.plans.get(tenant, job, change.need(FLOW, tenant, job).version)
        if node not in (plan.nodes if held else nodes):
            raise NotFound(f"the flow has no node {node}" if held else f"{node} is not held for {day}")
        by_date = {**by_date, day: sorted(nodes | {node} if held else nodes - {node})}
        change.put(HOLDS, tenant, job, Holds({each: names for each, names in sorted(by_date.items()) if names}))
    bulk = BulkRequest(action="hold" if held else "release", node=node, job=job, business_date=day, reason=reason)
    return await act_on_matching(call, bulk, for_date=True)


@route("PUT", "/api/v1/jobs/{job}/holds/{day}/{node}", "operator")
async def hold_for_date(call: Call, job: str, day: str, node: str, body: ReasonRequest) -> BulkReply:
    """Hold a node in every run for a business date: those to come, and those that the reply lists."""
    return await _change_hold(call, job, day, node, body.reason, held=True)


@route("DELETE", "/api/v1/jobs/{job}/holds/{day}/{node}", "operator")
async def release_for_date(call: Call, job: str, day: str, node: str, body: ReasonRequest) -> BulkReply:
    """Release a node that was held for a business date, in the runs that have started too."""
    return await _change_hold(call, job, day, node, body.reason, held=False)
