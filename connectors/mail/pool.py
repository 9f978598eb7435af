"""SMTP sessions: opened safely, and kept for a few seconds in case another mail follows."""

import asyncio
import base64
import contextlib
import ipaddress
import ssl
from collections.abc import Iterator

import aiosmtplib

from batonflow.connectors.base import AskEngine
from batonflow.connectors.endpoints import Endpoint, Turns, abort
from batonflow.connectors.oauth import Tokens
from batonflow.connectors.web import WebClient
from batonflow.engine.connection_options import fingerprint, pinned_fingerprints
from batonflow.engine.masking import Mask
from batonflow.schemas.connections import Connection
from batonflow.schemas.sentences import joined, say

_IDLE_SECONDS = 5
_CHUNK_BYTES = 64 * 1024


class Client(aiosmtplib.SMTP):
    """One SMTP session."""

    async def write_content(self, content: bytes) -> None:
        """Send what follows DATA, but not the final dot. `data()` sends both, and hides which of them failed."""
        content = content.replace(b"\n.", b"\n..")
        for start in range(0, len(content), _CHUNK_BYTES):
            if self.protocol is None:
                break
            await self.protocol._write_and_drain(content[start : start + _CHUNK_BYTES], self.timeout)
        if not self.is_connected:
            raise aiosmtplib.SMTPServerDisconnected("the server closed the connection")

    def hang_up(self) -> None:
        if self.protocol:
            with contextlib.suppress(aiosmtplib.SMTPException):
                self.protocol.write(b"QUIT\r\n")
        self.close()

    def abort(self) -> None:
        if self.transport:
            abort(self.transport)
        self.close()

    @contextlib.contextmanager
    def aborting_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.abort()
            raise


def explain(endpoint: Endpoint, error: Exception) -> str:
    if isinstance(error, aiosmtplib.SMTPResponseException):
        return endpoint.masked(f"{error.code} {' '.join(error.message.split())}".encode(errors="replace").decode())
    return endpoint.masked(endpoint.explain(error))


async def log_in(endpoint: Endpoint, tokens: Tokens, *, only_if_offered: bool = False) -> Client:
    connection, implicit = endpoint.connection, endpoint.scheme == "smtps"
    if endpoint.password and not endpoint.user:
        raise endpoint.failure("it has a password, but its URL names no user", "bad_connection")
    if connection.token_url and not endpoint.user:
        raise endpoint.failure(say("it has a `token_url`, but its URL names no mailbox as its user"), "bad_connection")
    has_login, pinned = bool(endpoint.password or connection.token_url), pinned_fingerprints(connection)
    client = Client(
        hostname=endpoint.host,
        port=endpoint.port or (465 if implicit else 587 if has_login else 25),
        timeout=connection.timeout,
        use_tls=implicit,
        start_tls=False if implicit else None,  # None upgrades when the server offers it
        tls_context=_unverified() if pinned else await endpoint.tls_context(),
    )
    with client.aborting_on_error():
        try:
            await client.connect()
            if pinned:
                _check_pin(client, endpoint, pinned)
            if implicit or client.get_transport_info("sslcontext"):
                await client.ehlo()
            elif not connection.allow_plaintext and (has_login or not _on_this_host(client)):
                cause = "the server offers no TLS. To use it unencrypted, set the connection's `allow_plaintext`"
                raise endpoint.failure(cause, "tls_required")
        except (aiosmtplib.SMTPException, OSError, ValueError) as error:
            hint = ". Port 465 usually needs smtps://" if endpoint.port == 465 and not implicit else ""
            if "certificate is not trusted" in explain(endpoint, error):
                hint = say(". If it has another name, set `pinned_certificate`")
            raise endpoint.failure(
                say("cannot connect: {cause}", cause=joined("", [say(explain(endpoint, error)), hint])),
                "connection_failed",
            ) from None
        try:
            if endpoint.password and only_if_offered and client.is_ehlo_or_helo_needed:
                await client.ehlo()
            if connection.token_url:
                await _log_in_with_token(client, endpoint, tokens)
            elif endpoint.password and (client.supports_extension("auth") or not only_if_offered):
                await client.login(endpoint.user, endpoint.password)
        except (aiosmtplib.SMTPException, OSError) as error:
            cause = f"cannot log in as {endpoint.user}: {explain(endpoint, error)}"
            raise endpoint.failure(cause, "login_failed") from None
    return client


async def _log_in_with_token(client: Client, endpoint: Endpoint, tokens: Tokens) -> None:
    """A kept token may have been revoked, so a refusal is followed by one try with a new token."""
    for is_last in (False, True):
        token = await tokens.get(endpoint)
        try:
            await client.auth_xoauth2(endpoint.user, token)
            return
        except aiosmtplib.SMTPAuthenticationError as error:
            tokens.forget(endpoint)
            if is_last:
                sent = base64.b64encode(f"user={endpoint.user}\1auth=Bearer {token}\1\1".encode()).decode()
                raise aiosmtplib.SMTPAuthenticationError(error.code, Mask([token, sent]).text(error.message)) from None


def _unverified() -> ssl.SSLContext:
    """The pin takes the place of the authority and the name."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _check_pin(client: Client, endpoint: Endpoint, pinned: set[str]) -> None:
    if not (tls := client.get_transport_info("ssl_object")):
        raise endpoint.failure(
            say("the server offers no TLS, so it cannot show the pinned certificate"), "tls_required"
        )
    if (shown := fingerprint(tls.getpeercert(True) or b"")) not in pinned:
        cause = say("the server's certificate is not the pinned one. Its SHA-256 fingerprint is {shown}", shown=shown)
        raise endpoint.failure(cause, "connection_failed")


def _on_this_host(client: Client) -> bool:
    peer = client.get_transport_info("peername")
    return bool(peer) and ipaddress.ip_address(peer[0]).is_loopback


class Pool:
    """The idle sessions and access tokens of every connection."""

    def __init__(self, ask_engine: AskEngine | None) -> None:
        self.turns = Turns()
        self.web = WebClient()
        self.tokens = Tokens(self.web, ask_engine)
        self._idle: dict[Connection, dict[Client, asyncio.TimerHandle]] = {}

    def take(self, connection: Connection) -> Client | None:
        """An idle session. The server may have dropped it meanwhile."""
        client = next(reversed(self._idle.get(connection, {})), None)
        if client:
            self._forget(connection, client)
        return client

    def keep(self, connection: Connection, client: Client) -> None:
        expiry = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._expire, connection, client)
        self._idle.setdefault(connection, {})[client] = expiry

    def close(self) -> None:
        for connection, clients in list(self._idle.items()):
            for client in list(clients):
                self._expire(connection, client)

    def _expire(self, connection: Connection, client: Client) -> None:
        self._forget(connection, client)
        client.hang_up()

    def _forget(self, connection: Connection, client: Client) -> None:
        self._idle[connection].pop(client).cancel()
        if not self._idle[connection]:
            del self._idle[connection]
