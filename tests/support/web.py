"""A web service on loopback that records what it is sent."""

import asyncio
import contextlib
import socket
from types import SimpleNamespace

from aiohttp import web


class Service:
    def __init__(self, tls=None):
        self._tls = tls
        self.requests = []
        self.answer(text="{}", content_type="application/json")

    def answer(self, **response):
        async def handler(request):
            return web.Response(**response)

        self.handler = handler

    async def received(self, count):
        async with asyncio.timeout(30):
            while len(self.requests) < count:
                await asyncio.sleep(0.01)

    async def _handle(self, request):
        fields = {name: getattr(request, name) for name in ("method", "path", "raw_path", "query", "headers")}
        peer = request.transport.get_extra_info("peername")
        self.requests.append(
            SimpleNamespace(**fields, transport=request.transport, peer=peer, body=await request.read())
        )
        return await self.handler(request)

    async def __aenter__(self):
        self._runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._tls).start()
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()


@contextlib.contextmanager
def closed_port():
    """The URL of a port that refuses connections, held so that nothing else can take it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def give_tokens(service, life_s=3600):
    """Make it an OAuth server, whose tokens are access-token-1 and so on."""

    async def handler(request):
        number = len(service.requests)
        tokens = {"access_token": f"access-token-{number}", "refresh_token": f"refresh-token-{number}"}
        return web.json_response(tokens | {"expires_in": life_s})

    service.handler = handler
    return {"token_url": f"{service.url}/token", "client_id": "batch"}
