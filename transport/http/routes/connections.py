"""Connections to databases, file servers and mail servers."""

from batonflow.schemas.connections import Connection
from batonflow.schemas.definitions import ConnectionItem, NamesQuery
from batonflow.schemas.requests import Page
from batonflow.services.paging import page_of
from batonflow.storage.catalog.kinds import CONNECTION
from batonflow.transport.http.definitions import declare_routes
from batonflow.transport.http.routing import Call, route


@route("GET", "/api/v1/connections", "viewer")
async def list_connections(call: Call, query: NamesQuery) -> Page[ConnectionItem]:
    """Connections, by name."""
    catalog, tenant = call.app.catalog, call.who.tenant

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
