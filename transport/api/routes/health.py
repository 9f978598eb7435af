"""Health checks."""

from schemas.errors import Unavailable
from schemas.requests import Done
from transport.api.routing import Call, route


@route("GET", "/healthz", None)
async def check_alive(call: Call) -> Done:
    """The server is alive. If one of its loops dies, the whole server stops."""
    return Done()


@route("GET", "/readyz", None)
async def check_ready(call: Call) -> Done:
    """The bus and the database answer, and every partition has an owner."""
    router = call.services.router
    if not router.bus.connected:
        raise Unavailable("NATS is not connected")
    await call.services.database.fetch("SELECT 1")
    if len({*router.me.partitions, *router.peers.owners}) < call.services.partitions:
        raise Unavailable("some partitions have no engine server yet")
    return Done()
