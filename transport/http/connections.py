"""Keeps the number of HTTP connections below what the process can hold, so that runs never lack files of their own."""

import asyncio
import contextlib
import logging
import socket
import sys
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import cast

from aiohttp import web

from batonflow.transport.http.proxies import TrustedProxies
from batonflow.transport.http.tls import Certificate

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 10_000
FIRST_REQUEST_SECONDS = 30
IDLE_SECONDS = 650  # longer than load balancers keep a connection, or they would send into one that is closing
_UNREAD_REPLY_MS = 60_000
_MOST_HEADERS = 64
_BACKLOG = 2048
_TOO_MANY = b"HTTP/1.1 503 Too Many Connections\r\nRetry-After: 1\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def most_connections() -> int:
    """Half of the open files are left for the database, tasks and scripts."""
    if sys.platform == "win32":
        return MOST_CONNECTIONS
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return MOST_CONNECTIONS if files == resource.RLIM_INFINITY else min(MOST_CONNECTIONS, files // 2)


class Connection(web.RequestHandler):
    """One client's connection, which its listener may close to make room."""

    def __init__(self, listener: "Listener", server: web.Server) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            keepalive_timeout=IDLE_SECONDS,
            max_headers=_MOST_HEADERS,
            # aiohttp would hand over the first part of a gzip body that was cut short, as if it were all.
            auto_decompress=False,
        )
        self.listener = listener
        self.first_request_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.first_request_timer = asyncio.get_running_loop().call_later(FIRST_REQUEST_SECONDS, self.force_close)
        self.listener.add(self)

    def connection_lost(self, error: BaseException | None) -> None:
        super().connection_lost(error)
        self.stop_timer()
        self.listener.forget(self)

    def stop_timer(self) -> None:
        if self.first_request_timer:
            self.first_request_timer.cancel()
            self.first_request_timer = None


class Listener:
    """At its limit, a new connection takes the place of the one that has been silent longest.

    If none is, it takes that of the oldest GET, which is safe to send again. A change under way is never cut off.
    """

    def __init__(self, server: web.Server, proxies: TrustedProxies | None = None) -> None:
        self._server, self._proxies = server, proxies
        self._handshakes: OrderedDict[asyncio.Task[None], None] = OrderedDict()
        self._open: set[Connection] = set()
        self._silent: OrderedDict[Connection, None] = OrderedDict()  # it is the client's turn to speak
        self._reading: OrderedDict[Connection, None] = OrderedDict()
        self._handle: Handler = server.request_handler
        server.request_handler = self._handle_request

    @contextlib.asynccontextmanager
    async def listening(self, host: str, port: int, certificate: Certificate | None) -> AsyncIterator[int]:
        """Gives the port."""
        loop = asyncio.get_running_loop()
        bound = await loop.create_server(self._connect, host, port, backlog=_BACKLOG, start_serving=not certificate)
        async with contextlib.AsyncExitStack() as opened:
            opened.callback(bound.close)
            for each in bound.sockets:
                if sys.platform == "linux":  # connections inherit it
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_REPLY_MS)
                if certificate:
                    listening = opened.enter_context(each.dup())
                    listening.setblocking(False)
                    listening.listen(_BACKLOG)
                    accepting = asyncio.create_task(self._accept_with_tls(listening, certificate))
                    opened.push_async_callback(self._stop_accepting, accepting)
            yield bound.sockets[0].getsockname()[1]

    def _connect(self) -> Connection:
        return Connection(self, self._server)

    async def _accept_with_tls(self, listening: socket.socket, certificate: Certificate) -> None:
        """The event loop's own TLS server shows a connection only after its handshake, too late to count it."""
        loop = asyncio.get_running_loop()
        while True:
            try:
                accepted, _ = await loop.sock_accept(listening)
            except OSError as error:
                log.warning("cannot accept a connection: %s", error)
                await asyncio.sleep(0.1)
                continue
            if len(self._handshakes) >= most_connections() // 4:
                oldest = next(iter(self._handshakes))
                oldest.cancel()
                await asyncio.wait([oldest])
            handshake = asyncio.create_task(self._shake_hands(accepted, certificate))
            self._handshakes[handshake] = None
            handshake.add_done_callback(self._handshakes.pop)
            await asyncio.sleep(0)  # so that the handshake has taken charge of its socket before it can be cancelled

    async def _shake_hands(self, accepted: socket.socket, certificate: Certificate) -> None:
        with contextlib.suppress(OSError):  # the client has gone, or speaks no TLS
            await asyncio.get_running_loop().connect_accepted_socket(
                self._connect, accepted, ssl=certificate.context(), ssl_handshake_timeout=FIRST_REQUEST_SECONDS
            )

    async def _stop_accepting(self, accepting: asyncio.Task[None]) -> None:
        tasks = [accepting, *self._handshakes]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    def add(self, connection: Connection) -> None:
        self._open.add(connection)
        if len(self._open) > most_connections():
            self._close(next(iter(self._silent or self._reading), connection))
        self.note_silent(connection)

    def _close(self, connection: Connection) -> None:
        self.forget(connection)
        if transport := connection.transport:
            if connection.first_request_timer:
                transport.write(_TOO_MANY)
            transport.abort()

    def forget(self, connection: Connection) -> None:
        self._open.discard(connection)
        self._silent.pop(connection, None)
        self._reading.pop(connection, None)

    def note_silent(self, connection: Connection) -> None:
        if connection in self._open:
            self._silent[connection] = None

    def note_heard(self, connection: Connection) -> None:
        self._silent.pop(connection, None)

    async def _handle_request(self, request: web.BaseRequest) -> web.StreamResponse:
        connection = cast(Connection, request.protocol)
        connection.stop_timer()
        self.note_heard(connection)
        if request.method == "GET" and connection in self._open:
            self._reading[connection] = None
        try:
            return await self._handle(self._proxies.from_real_address(request) if self._proxies else request)
        finally:
            self._reading.pop(connection, None)
            self.note_silent(connection)
