"""Connections to databases, file servers and mail servers."""

from schemas.connections import Connection
from schemas.definitions import ConnectionItem, NamesQuery
from schemas.requests import Page
from transport.api.definitions import declare_routes, page_of
from transport.api.routing import Call, route
from transport.catalog.kinds import CONNECTION


@route("GET", "/api/v1/connections", "viewer")
async def list_connections(call: Call, query: NamesQuery) -> Page[ConnectionItem]:
    """Connections, by name."""
    catalog, tenant = call.services.catalog, call.who.tenant

    def item(name: str) -> ConnectionItem:
        connection = catalog.need(CONNECTION, tenant, name)
        return ConnectionItem(name, connection.url, bool(connection.password), bool(connection.private_key))

    return page_of(catalog.names(CONNECTION, tenant), query, item)


declare_routes(
    "connections",
    Connection,
    reading="A connection, without its password or private key.",
    saving="Create or replace a connection. With no password it keeps the one that it has, unless the server changes.",
    deleting="Delete a connection that nothing uses.",
)
