"""Connections to databases, file servers and mail servers."""

from aiohttp import web

from schemas.connections import Connection
from schemas.definitions import ConnectionItem, NamesQuery
from schemas.requests import Done, Page
from transport.api.definitions import PRECONDITIONS, delete, page_of, reply_with, save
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


@route("GET", "/api/v1/connections/{name}", "viewer", Connection)
async def read_connection(call: Call, name: str) -> web.Response:
    """A connection, without its password or private key."""
    return reply_with(call.services.catalog.need(CONNECTION, call.who.tenant, name))


@route("PUT", "/api/v1/connections/{name}", "author", Connection, headers=PRECONDITIONS)
async def save_connection(call: Call, name: str, body: Connection) -> web.Response:
    """Create or replace a connection. With no password it keeps the one that it has, unless the server changes."""
    return reply_with(await save(call, "connections", name, body))


@route("DELETE", "/api/v1/connections/{name}", "author", headers=PRECONDITIONS)
async def delete_connection(call: Call, name: str) -> Done:
    """Delete a connection that nothing uses."""
    await delete(call, CONNECTION, name)
    return Done()
