"""Warns of a job's message condition whose message its published flow receives too."""

from msgspec.structs import replace

from batonflow.schemas.conditions import MessageCondition
from batonflow.schemas.errors import Problem
from batonflow.schemas.jobs import Job
from batonflow.services.access import rights
from batonflow.services.context import Context
from batonflow.services.definitions.references import received_twice
from batonflow.storage.catalog.kinds import FLOW


async def stored_receivers(ctx: Context, name: str, job: Job) -> list[Problem]:
    """Call it outside a change of the catalog, since it may read the flow."""
    if not any(isinstance(each, MessageCondition) for each in job.conditions.values()):
        return []
    flow = ctx.app.catalog.get_if_readable(FLOW, ctx.who.tenant, name)
    if not (flow and rights.on_job(ctx, "viewer", name)):
        return []
    plan = await ctx.app.plans.get(ctx.who.tenant, name, flow.version)
    return [replace(each, element=f"jobs.{name}.conditions", line=None) for each in received_twice(job, plan)]
