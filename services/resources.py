"""Who holds and who waits for each resource."""

from msgspec.structs import replace

from batonflow.schemas.definitions import NamesQuery
from batonflow.schemas.errors import NotFound
from batonflow.schemas.messages.resources import ReadResources
from batonflow.schemas.requests import Page
from batonflow.schemas.resources import ClaimsQuery, ResourceItem, ResourceUse
from batonflow.schemas.sentences import say
from batonflow.services.access import rights
from batonflow.services.context import Context
from batonflow.services.paging import page_of
from batonflow.storage.catalog.kinds import RESOURCE


async def list_resources(ctx: Context, query: NamesQuery) -> Page[ResourceItem]:
    """Resources by name, each with how many tasks hold it and wait for it."""
    names = ctx.app.catalog.names(RESOURCE, ctx.who.tenant)
    uses: list[ResourceUse] = await ctx.app.router.ask(ReadResources(ctx.who.tenant, names)) if names else []
    items = {use.name: ResourceItem(use.name, use.description, use.capacity, use.held, use.waiting) for use in uses}

    def item(name: str) -> ResourceItem | None:
        ctx.app.catalog.get(RESOURCE, ctx.who.tenant, name)  # it raises for one that the page must name as unreadable
        return items.get(name)

    return page_of(names, query, item)


async def list_resource_claims(ctx: Context, name: str, query: ClaimsQuery) -> ResourceUse:
    """The tasks that hold a resource, and then those that wait for it, by priority and age."""
    uses: list[ResourceUse] = await ctx.app.router.ask(ReadResources(ctx.who.tenant, [name], query.limit, True))
    if not uses:
        raise NotFound(say("there is no resource named {name}", name=name))
    shown = rights.job_filter(ctx)
    return replace(uses[0], claims=[claim for claim in uses[0].claims if shown(claim.job)])
