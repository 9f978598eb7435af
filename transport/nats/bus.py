"""The connection to NATS, whose core subjects carry the messages between servers."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import APIError

from batonflow.actors.background import stop_if_cancelled
from batonflow.schemas.errors import BadInput, Unavailable
from batonflow.schemas.limits import MIB
from batonflow.schemas.settings import Settings
from batonflow.transport.nats import streams
from batonflow.transport.nats.client import RawClient, security_options
from batonflow.transport.nats.streams import NATS_ERRORS

log = logging.getLogger(__name__)

_LONGEST_BACKLOG_BYTES = 64 * MIB
_OPENING_SECONDS = 3
_LEAST_MAX_PAYLOAD = 16 * 1024  # a presence or a status event is never cut into frames
_HOPELESS = ("authorization violation", "certificate", "secure connection", "non-clustered")


class NatsBus:
    """The bus of a cluster."""

    def __init__(self, settings: Settings) -> None:
        assert settings.nats
        self._urls = settings.nats.replace(",", " ").split()
        self._security = security_options(settings)
        self._replicas = settings.nats_replicas
        self.client = RawClient()
        self._handlers: dict[str, Callable[[bytes], None]] = {}
        self._handlers_under: dict[str, Callable[[str, bytes], None]] = {}
        self._outgoing: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue()
        self._outgoing_bytes = 0
        self._last_error = ""
        self._opened = False

    @classmethod
    async def open(cls, settings: Settings) -> "NatsBus":
        """Raise Unavailable if waiting may help, and BadInput if it cannot."""
        bus = cls(settings)
        try:
            async with asyncio.timeout(min(_OPENING_SECONDS, settings.startup_wait + 1)):
                await bus._connect()
            bus._last_error = ""
            if bus.largest_message_bytes < _LEAST_MAX_PAYLOAD:
                raise ValueError(f"its max_payload is {bus.largest_message_bytes} bytes. Set it to 16KB or more")
            public = () if settings.roles == ("executor",) else (streams.INCOMING, streams.EVENTS, streams.DEAD)
            for stream in public:
                await bus.ensure(stream)
        except (*NATS_ERRORS, ValueError) as error:
            reason = bus._last_error or _describe(error)
            hopeless = isinstance(error, ValueError) or _is_hopeless(reason)
            await bus.close()
            raise (BadInput if hopeless else Unavailable)(f"cannot use NATS: {reason}") from error
        bus._opened = True
        return bus

    async def _connect(self) -> None:
        self.client = RawClient()
        await self.client.connect(
            self._urls,
            name="batonflow",
            max_reconnect_attempts=-1,
            reconnect_time_wait=0.25,  # type: ignore[arg-type]
            ping_interval=2,
            no_echo=True,
            error_cb=self._note_error,
            reconnected_cb=self._note_return,
            **self._security,
        )
        for subject, handle in self._handlers.items():
            await self.subscribe(subject, handle)
        for prefix, handle_under in self._handlers_under.items():
            await self.subscribe_under(prefix, handle_under)

    async def _note_error(self, error: Exception) -> None:
        reason = _describe(error)
        if reason != self._last_error and self._opened:
            log.warning("NATS: %s", reason)
        if self._opened or not _is_hopeless(self._last_error):  # a later try that is cut short must not hide the cause
            self._last_error = reason
        if not self._opened:
            stop_if_cancelled()  # the first connect() retries for ever

    async def _note_return(self) -> None:
        self._last_error = ""
        log.info("NATS is connected again")

    async def ensure(self, stream: api.StreamConfig) -> None:
        await streams.ensure_stream(self.client.jetstream(timeout=3), stream, self._replicas)

    @property
    def connected(self) -> bool:
        return self.client.is_connected

    @property
    def largest_message_bytes(self) -> int:
        return self.client.max_payload

    def publish(self, subject: str, data: bytes) -> None:
        if self.connected and self._outgoing_bytes < _LONGEST_BACKLOG_BYTES:
            self._outgoing_bytes += len(data)
            self._outgoing.put_nowait((subject, data))

    async def subscribe(self, subject: str, handle: Callable[[bytes], None]) -> None:
        async def deliver(message: Msg) -> None:
            handle(message.data)

        self._handlers[subject] = handle
        await self.client.subscribe(subject, cb=deliver)

    async def subscribe_under(self, prefix: str, handle: Callable[[str, bytes], None]) -> None:
        def deliver(subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
            asyncio.get_running_loop().call_soon(handle, subject.rpartition(b".")[2].decode(errors="replace"), data)

        self._handlers_under[prefix] = handle
        await self.client.subscribe_raw(f"{prefix}.*", deliver)

    async def run(self) -> None:
        await asyncio.gather(self._send(), self._replace_closed_client())

    async def _send(self) -> None:
        while True:
            subject, data = await self._outgoing.get()
            self._outgoing_bytes -= len(data)
            try:
                await self.client.publish(subject, data)
            except NATS_ERRORS as error:
                await self._note_error(error)

    async def _replace_closed_client(self) -> None:
        """Some errors close the client for good, even with unlimited reconnects."""
        while True:
            await asyncio.sleep(1)
            if self.client.is_closed:
                with contextlib.suppress(*NATS_ERRORS):
                    await self._connect()

    async def close(self) -> None:
        with contextlib.suppress(*NATS_ERRORS, AssertionError):
            async with asyncio.timeout(2):
                while self.connected and not self._outgoing.empty():
                    await self.client.publish(*self._outgoing.get_nowait())
                await self.client.close()


def _is_hopeless(reason: str) -> bool:
    return any(word in reason.lower() for word in _HOPELESS)


def _describe(error: Exception) -> str:
    if isinstance(error, APIError):
        return error.description or "JetStream does not answer. Start nats-server with --jetstream"
    if "permissions violation" in str(error).lower() and "batonflow.sys." in str(error):
        return f"{error}. A login that is confined to pools needs --nats-confined, and exactly those pools"
    return str(error) or "it does not answer"
