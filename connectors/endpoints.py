"""What the file, mail and HTTP connectors need from a connection: its address, its TLS trust, and safe error text."""

import asyncio
import contextlib
import functools
import os
import secrets
import ssl
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast
from urllib.parse import unquote, urlsplit

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from batonflow.connectors.base import TaskFailed
from batonflow.engine.masking import Mask
from batonflow.schemas.connections import SECRET_FIELDS, Connection
from batonflow.schemas.sentences import joined, say


@dataclass(frozen=True)
class Endpoint:
    """A connection with its URL taken apart."""

    connection: Connection = field(repr=False)
    label: str
    scheme: str
    host: str
    port: int | None
    user: str
    password: str = field(repr=False)
    path: str

    @classmethod
    def of(cls, connection: Connection | None, schemes: Sequence[str], name: str | None = None) -> "Endpoint":
        called = f'connection "{name}"' if name else say("the connection")
        if connection is None:
            raise TaskFailed(say("{called} does not exist", called=called), "bad_connection")
        wanted = say(
            "{called} needs a URL like {schemes}://user@host:port, with the scheme {schemes2}",
            called=called,
            schemes=schemes[0],
            schemes2=" or ".join(schemes),
        )
        try:
            url = urlsplit(connection.url.strip())
            port = url.port
        except ValueError:  # its text may quote a password
            raise TaskFailed(wanted, "bad_connection") from None
        if url.scheme not in schemes or not url.hostname:
            raise TaskFailed(wanted, "bad_connection")
        label = say(
            "{called} ({scheme}://{host})", called=called, scheme=url.scheme, host=url.netloc.rpartition("@")[2]
        )
        password = connection.password or unquote(url.password or "")
        return cls(
            connection, label, url.scheme, url.hostname, port, unquote(url.username or ""), password, unquote(url.path)
        )

    def masked(self, text: str) -> str:
        """Servers sometimes echo what they were sent."""
        return Mask([self.password, *(getattr(self.connection, name) or "" for name in SECRET_FIELDS)]).text(text)

    def failure(self, cause: str, code: str) -> TaskFailed:
        return TaskFailed(joined(": ", [self.label, say(self.masked(cause))]), code)

    def explain(self, error: BaseException) -> str:
        """A network or disk error in words, also when a library has wrapped it."""
        while not isinstance(error, TimeoutError) and isinstance(error.__cause__, OSError):
            error = error.__cause__
        if isinstance(error, TimeoutError):
            return say("the server was silent for {timeout} s", timeout=self.connection.timeout)
        if isinstance(error, ssl.SSLCertVerificationError):
            return say(
                "the server's certificate is not trusted ({verify_message}). If it comes from a private "
                "authority, set the connection's `ca_certificate`",
                verify_message=error.verify_message,
            )
        if isinstance(error, ssl.SSLError):
            return say("TLS failed ({reason})", reason=error.reason or error)
        if isinstance(error, OSError) and error.errno and error.errno > 0:
            return joined(
                "", [os.strerror(error.errno), say(" ({filename})", filename=error.filename) if error.filename else ""]
            )
        return str(error) or say("the server closed the connection")

    async def tls_context(self, *, also_system: bool = False) -> ssl.SSLContext:
        """With `also_system`, the system's authorities are trusted beside the connection's own."""
        connection = self.connection
        key = (connection.private_key or "") if connection.client_certificate else ""
        try:
            return await asyncio.to_thread(
                _tls_context, connection.ca_certificate or None, also_system, connection.client_certificate, key
            )
        except TaskFailed as error:
            raise self.failure(error.args[0], "bad_connection") from None


@functools.lru_cache(maxsize=64)
def _tls_context(ca_certificate: str | None, also_system: bool, certificate: str | None, key: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cadata=ca_certificate)
    except (ssl.SSLError, TypeError):
        raise TaskFailed(say("`ca_certificate` is not a certificate in PEM form")) from None
    if also_system and ca_certificate:
        context.load_default_certs()
    if certificate:
        _load_identity(context, certificate, key)
    return context


def _load_identity(context: ssl.SSLContext, certificate: str, key: str) -> None:
    """Python reads a key only from a file, so it is written under a passphrase that never leaves memory."""
    passphrase = secrets.token_hex(32).encode()
    try:
        locked = serialization.load_pem_private_key(key.encode(), None).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(passphrase),
        )
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise TaskFailed(
            say("`client_certificate` needs its `private_key`, in PEM form and with no passphrase")
        ) from None
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "identity.pem")
        path.write_bytes(locked + certificate.strip().encode() + b"\n")
        try:
            context.load_cert_chain(path, password=passphrase)
        except ssl.SSLError:
            raise TaskFailed(say("`client_certificate` is not the PEM certificate of `private_key`")) from None


class Turns:
    """Holds each connection to its `pool_size`, since servers turn away a client that opens too many sessions."""

    def __init__(self) -> None:
        self._semaphores: weakref.WeakValueDictionary[Connection, asyncio.Semaphore] = weakref.WeakValueDictionary()

    def at(self, connection: Connection) -> asyncio.Semaphore:
        return self._semaphores.setdefault(connection, asyncio.Semaphore(connection.pool_size))


def abort(transport: asyncio.BaseTransport) -> None:
    """Drop a connection without a goodbye."""
    # Python 3.11.2, which Debian 12 has, raises AttributeError for a TLS transport that has already closed.
    with contextlib.suppress(AttributeError):
        cast(asyncio.WriteTransport, transport).abort()
