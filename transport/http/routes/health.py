"""Health checks, metrics and the view of the cluster."""

from aiohttp import web

from batonflow.schemas.errors import Forbidden
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.requests import Done
from batonflow.schemas.sentences import say
from batonflow.services.app import App
from batonflow.services.cluster import drain_server, read_cluster
from batonflow.transport.http.auth import identify
from batonflow.transport.http.monitoring import MONITOR, has_metrics_token
from batonflow.transport.http.routing import Call, Principal, route

_SCRAPER = Principal("metrics", DEFAULT_TENANT, "viewer")


def _of_the_site(request: web.Request, app: App) -> Principal:
    who = identify(request, app)
    if who.tenant != DEFAULT_TENANT and not who.manages_tenants:
        raise Forbidden(say("this covers every tenant, so only users of tenant default may see it"))
    return who


def _scraper(request: web.Request, app: App) -> Principal:
    return _SCRAPER if has_metrics_token(request, app.settings) else _of_the_site(request, app)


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


route("GET", "/api/v1/cluster", "viewer", authenticate=_of_the_site, tag="health")(read_cluster)
route("POST", "/api/v1/cluster/servers/{server}/drain", "admin", site_wide=True, tag="health")(drain_server)
