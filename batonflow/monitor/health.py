"""Tells a server that hangs from one that only waits for PostgreSQL or NATS."""

import asyncio
import functools
from typing import Any

from aiohttp import web

from batonflow.actors.partitions.lease_session import LeaseSession
from batonflow.actors.runs.service import Runs
from batonflow.monitor.stalls import Stalls
from batonflow.parts import ServerParts
from batonflow.schemas.cluster import Load
from batonflow.schemas.errors import Refusal, Unauthorized, Unavailable
from batonflow.schemas.messages.runs import ReadRun
from batonflow.schemas.messages.servers import MeasureLoad
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.databases.database import StoreDown, ping
from batonflow.transport.http.monitoring import has_metrics_token

HUNG_SECONDS = 150.0  # longer than any wait on a silent database can last
PROBE_SECONDS = 5.0
_READY_SECONDS = 2


class Monitor:
    """Answers a server's liveness, readiness and metrics requests."""

    def __init__(self, server: ServerParts) -> None:
        self._server = server
        self._pulsed_at_s: dict[str, float] = {}
        self.stalls = Stalls(server)

    def pulse(self, loop: str) -> None:
        """From its first pulse on, a loop must keep them coming."""
        self._pulsed_at_s[loop] = asyncio.get_running_loop().time()

    def check_alive(self) -> None:
        too_old_s = asyncio.get_running_loop().time() - HUNG_SECONDS
        if hung := sorted(loop for loop, at in self._pulsed_at_s.items() if at < too_old_s):
            raise Unavailable(f"no progress for {HUNG_SECONDS:g} seconds in: {', '.join(hung)}")

    async def check_ready(self) -> None:
        server = self._server
        self.check_alive()
        if server.stopping:
            raise Unavailable("the server is stopping")
        if not server.router.bus.connected:
            raise Unavailable("NATS is not connected")
        if server.app:
            try:
                async with asyncio.timeout(_READY_SECONDS):
                    await ping(server.app.database)
            except (StoreDown, TimeoutError):
                raise Unavailable("the database is not answering") from None
            if len({*server.router.me.partitions, *server.router.peers.owners}) < server.app.partitions:
                raise Unavailable("some partitions have no engine server yet")

    async def metrics(self) -> web.Response:
        from batonflow.monitor.metrics import exposition

        text = exposition(self._server, await self.measure_load(MeasureLoad()), self.stalls.counts())
        return web.Response(body=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    async def measure_load(self, message: MeasureLoad) -> Load:
        if lease_session := self._lease_session():
            return lease_session.service(Runs).measure_load()
        return Load(0, [])

    def _lease_session(self) -> LeaseSession | None:
        return self._server.engine.lease_session if self._server.engine else None

    async def probe_engine(self) -> None:
        """Any answer is progress, as is the end of the lease: an engine without one waits for its database."""
        asked: dict[str, LeaseSession] = {}

        def answered(loop: str, answer: Any) -> None:
            asked.pop(loop, None)

        while True:
            lease_session = self._lease_session()
            for loop, probe in (("commits", _probe_commits), ("loading runs", _probe_loading)):
                if lease_session is None or asked.get(loop) is not lease_session:
                    self.pulse(loop)
                    if lease_session and lease_session.owned:
                        asked[loop] = lease_session
                        probe(lease_session, functools.partial(answered, loop))
            await asyncio.sleep(PROBE_SECONDS)

    def application(self) -> web.Application:
        """Health and metrics alone, for a server without the api role."""

        async def answer(request: web.Request) -> web.Response:
            try:
                if request.path == "/healthz":
                    self.check_alive()
                elif request.path == "/readyz":
                    await self.check_ready()
                elif has_metrics_token(request, self._server.settings):
                    return await self.metrics()
                else:
                    raise Unauthorized("send this server's BATONFLOW_METRICS_TOKEN, as Authorization: Bearer TOKEN")
            except Refusal as refusal:
                problem = {"status": refusal.status, "detail": str(refusal)}
                return web.json_response(problem, status=refusal.status, content_type="application/problem+json")
            return web.json_response({"ok": True})

        web_app = web.Application()
        web_app.add_routes([web.get(path, answer) for path in ("/healthz", "/readyz", "/metrics")])
        return web_app


def _probe_commits(lease_session: LeaseSession, answered: ReplyTo) -> None:
    lease_session.context.committer.reply_after(answered)


def _probe_loading(lease_session: LeaseSession, answered: ReplyTo) -> None:
    lease_session.receive(ReadRun(f"{min(lease_session.owned):024x}", DEFAULT_TENANT), answered)  # no run has this id
