"""nats-py's client, with what it lacks. This is the only module that touches its private parts."""

import asyncio
import ssl
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

from nats.aio.client import Client
from nats.aio.transport import TcpTransport

from batonflow.schemas.errors import BadInput
from batonflow.schemas.settings import Settings

RawHandler = Callable[[bytes, bytes, bytes, bytes], None]
"""Takes the subject, the reply subject, the body and the headers."""


class _Transport(TcpTransport):
    """A write to a connection that has just closed is dropped, as asyncio does. uvloop would raise RuntimeError."""

    _greeting = b""

    def write(self, payload: bytes) -> None:
        # CONNECT waits for the PING that follows it. A server that refuses the login hangs up, and a PING that it
        # has not read by then resets the connection, which loses the reason.
        if payload.startswith(b"CONNECT "):
            self._greeting = payload
        else:
            payload, self._greeting = self._greeting + payload, b""
            self.writelines([payload])

    def writelines(self, payload: list[bytes]) -> None:
        if self._io_writer and not self._io_writer.is_closing():
            self._io_writer.writelines(payload)


class RawClient(Client):
    """A client that can also read and write messages as plain bytes."""

    def __init__(self) -> None:
        super().__init__()
        self._raw_handlers: dict[int, RawHandler] = {}

    async def _process_connect_init(self) -> None:
        if type(self._transport) is TcpTransport:  # nats-py makes a new one for each connection
            self._transport.__class__ = _Transport
        await super()._process_connect_init()

    async def open_raw_inbox(self, handle: RawHandler) -> str:
        """Return a prefix; whatever is sent to `prefix.anything` is handed over undecoded.

        nats-py's own decoding ends its read loop for good at a subject or header that is not UTF-8.
        """
        inbox = self.new_inbox()
        await self.subscribe_raw(f"{inbox}.*", handle)
        return inbox

    async def subscribe_raw(self, subject: str, handle: RawHandler) -> None:
        subscription = await self.subscribe(subject)
        self._raw_handlers[subscription._id] = handle

    async def _process_msg(self, sid: int, subject: bytes, reply: bytes, data: bytes, headers: bytes) -> None:
        if handle := self._raw_handlers.get(sid):
            handle(subject, reply, data, headers)
        else:
            await super()._process_msg(sid, subject, reply, data, headers)

    def _setup_server_pool(self, connect_url: list[str]) -> None:
        """A password in a URL is percent-encoded, and nats-py would send it so."""
        super()._setup_server_pool(connect_url)
        for server in self._server_pool:
            if server.url_credentials:
                user, password = server.url_credentials
                server.url_credentials = unquote(user), password and unquote(password)

    async def _flush_pending(self, force_flush: bool = False) -> None:
        """nats-py swallows a cancellation that comes while it waits for a stalled server."""
        task = asyncio.current_task()
        assert task
        before = task.cancelling()
        await super()._flush_pending(force_flush)
        if task.cancelling() > before:
            raise asyncio.CancelledError

    async def publish_many(self, messages: Iterable[tuple[bytes, bytes]], reply: bytes = b"") -> None:
        """One write for all. The caller vouches for each subject and size."""
        frames = [b"PUB %b %b %d\r\n%b\r\n" % (subject, reply, len(body), body) for subject, body in messages]
        await self._send_command(b"".join(frames))
        await self._flush_pending()


def security_options(settings: Settings) -> dict[str, Any]:
    """Arguments of `connect` for credentials and TLS. A password or token travels in the URL."""
    options: dict[str, Any] = {}
    try:
        if settings.nats_credentials:
            text = settings.nats_credentials.read_text("utf-8-sig").strip()
            if "BEGIN NATS USER JWT" in text:
                options["user_credentials"] = str(settings.nats_credentials)
            elif text.startswith("SU"):
                options["nkeys_seed_str"] = text.split()[0]
            else:
                raise BadInput(f"{settings.nats_credentials} is neither a NATS .creds file nor a user's nkey seed")
        if settings.nats_ca or settings.nats_certificate:
            options["tls"] = ssl.create_default_context(cafile=settings.nats_ca)
            if settings.nats_certificate:
                options["tls"].load_cert_chain(settings.nats_certificate, settings.nats_key, password="")
    except (OSError, ValueError) as error:
        raise BadInput(f"cannot read the credentials, certificates or key for NATS: {error}") from None
    return options
