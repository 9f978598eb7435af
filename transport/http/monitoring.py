"""What the health and metrics routes ask of their server."""

import hmac
from typing import Protocol

from aiohttp import web

from batonflow.schemas.settings import Settings


class Monitored(Protocol):
    """A server that can report its own health and metrics."""

    def check_alive(self) -> None:
        """Raise Unavailable if only a restart will help."""

    async def check_ready(self) -> None:
        """Raise Unavailable if work should go elsewhere for now."""

    async def metrics(self) -> web.Response: ...


MONITOR = web.AppKey("monitor", Monitored)


def has_metrics_token(request: web.Request, settings: Settings) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and any(
        hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())
        for token in (settings.metrics_token, settings.token)
        if token
    )
