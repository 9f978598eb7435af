"""Parameters that a tenant's jobs share."""

from aiohttp import web

from schemas.definitions import NamesQuery, ParameterItem
from schemas.parameters import Parameter
from schemas.requests import Done, Page
from transport.api.definitions import PRECONDITIONS, delete, page_of, reply_with, save
from transport.api.routing import Call, route
from transport.catalog.kinds import PARAMETER
from transport.definitions.secrets import redacted


@route("GET", "/api/v1/parameters", "viewer")
async def list_parameters(call: Call, query: NamesQuery) -> Page[ParameterItem]:
    """Shared parameters, by name."""
    catalog, tenant = call.services.catalog, call.who.tenant

    def item(name: str) -> ParameterItem:
        stored = catalog.need(PARAMETER, tenant, name)
        return ParameterItem(name, stored.type, redacted(stored).value, stored.description, stored.value is not None)

    return page_of(catalog.names(PARAMETER, tenant), query, item)


@route("GET", "/api/v1/parameters/{name}", "viewer", Parameter)
async def read_parameter(call: Call, name: str) -> web.Response:
    """A shared parameter. A secret comes without its value."""
    return reply_with(call.services.catalog.need(PARAMETER, call.who.tenant, name))


@route("PUT", "/api/v1/parameters/{name}", "author", Parameter, headers=PRECONDITIONS)
async def save_parameter(call: Call, name: str, body: Parameter) -> web.Response:
    """Create or replace a shared parameter. A secret with no value keeps the one that it has."""
    return reply_with(await save(call, "parameters", name, body))


@route("DELETE", "/api/v1/parameters/{name}", "author", headers=PRECONDITIONS)
async def delete_parameter(call: Call, name: str) -> Done:
    """Delete a shared parameter that no job lists."""
    await delete(call, PARAMETER, name)
    return Done()
