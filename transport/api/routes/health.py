"""Health checks, metrics and the view of the cluster."""

from aiohttp import web

from schemas.cluster import ClusterView
from schemas.errors import Forbidden
from schemas.names import DEFAULT_TENANT
from schemas.requests import Done
from transport.api.auth import identify
from transport.api.routing import Call, Principal, route
from transport.cluster import describe_cluster
from transport.monitoring import MONITOR, has_metrics_token
from transport.services import Services

_SCRAPER = Principal("metrics", DEFAULT_TENANT, "viewer")


def _of_the_site(request: web.Request, services: Services) -> Principal:
    who = identify(request, services)
    if who.tenant != DEFAULT_TENANT and not who.manages_tenants:
        raise Forbidden("this covers every tenant, so only users of tenant default may see it")
    return who


def _scraper(request: web.Request, services: Services) -> Principal:
    return _SCRAPER if has_metrics_token(request, services.settings) else _of_the_site(request, services)


@route("GET", "/healthz", None)
async def check_alive(call: Call) -> Done:
    """None of the server's loops has died or hangs."""
    call.request.app[MONITOR].check_alive()
    return Done()


@route("GET", "/readyz", None)
async def check_ready(call: Call) -> Done:
    """The server is not stopping, the bus and the database answer, and every partition has an owner."""
    await call.request.app[MONITOR].check_ready()
    return Done()


@route("GET", "/metrics", "viewer", "text/plain", authenticate=_scraper)
async def read_metrics(call: Call) -> web.StreamResponse:
    """This server's metrics, for Prometheus. The metrics token opens this route and no other."""
    return await call.request.app[MONITOR].metrics()


@route("GET", "/api/v1/cluster", "viewer", authenticate=_of_the_site)
async def read_cluster(call: Call) -> ClusterView:
    """Servers, partitions, pools and queue depths."""
    return await describe_cluster(call.services)
