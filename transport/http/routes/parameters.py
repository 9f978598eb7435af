"""Parameters that a tenant's jobs share."""

from batonflow.schemas.definitions import NamesQuery, ParameterItem
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.requests import Page
from batonflow.services.definitions.secrets import redacted
from batonflow.services.paging import page_of
from batonflow.storage.catalog.kinds import PARAMETER
from batonflow.transport.http.definitions import declare_routes
from batonflow.transport.http.routing import Call, route


@route("GET", "/api/v1/parameters", "viewer")
async def list_parameters(call: Call, query: NamesQuery) -> Page[ParameterItem]:
    """Shared parameters, by name."""
    catalog, tenant = call.app.catalog, call.who.tenant

    def item(name: str) -> ParameterItem:
        stored = catalog.need(PARAMETER, tenant, name)
        return ParameterItem(name, stored.type, redacted(stored).value, stored.description, stored.value is not None)

    return page_of(catalog.names(PARAMETER, tenant), query, item)


declare_routes(
    "parameters",
    Parameter,
    reading="A shared parameter. A secret comes without its value.",
    saving="Create or replace a shared parameter. A secret with no value keeps the one that it has.",
    deleting="Delete a shared parameter that no job lists.",
)
