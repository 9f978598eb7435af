"""The HTTP client of every node that calls a web service. It sends a request at most once, and knows if it did."""

import functools
import gzip
import io
import os
import re
import socket
import ssl
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from batonflow.connectors.base import Connector, ConnectorSettings, OutcomeLost, TaskFailed
from batonflow.connectors.endpoints import Endpoint
from batonflow.connectors.replies import HttpResponse
from batonflow.connectors.sloppy_headers import tidy_next_reply
from batonflow.engine.masking import URL_PUNCTUATION
from batonflow.schemas.limits import MAX_RESULT_BYTES, MIB

# A request that crosses the server's closing of an idle connection has an unknown outcome. Common servers wait two
# seconds or more, so letting go sooner avoids it.
KEEP_ALIVE_SECONDS = 1.0
_NO_TIMEOUT = aiohttp.ClientTimeout()
_BEFORE_NEXT_ADDRESS = aiohttp.ClientTimeout(sock_connect=10)

# Under TLS 1.3 these come after the request has left. They end the server's handshake, so it has read none of it.
_CERTIFICATE_REFUSED = (
    "CERTIFICATE_REQUIRED",
    "BAD_CERTIFICATE",
    "CERTIFICATE_EXPIRED",
    "CERTIFICATE_REVOKED",
    "CERTIFICATE_UNKNOWN",
    "UNSUPPORTED_CERTIFICATE",
    "UNKNOWN_CA",
)
_CERTIFICATE_HINT = "Check the connection's `client_certificate` and `private_key`"

_HAS_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_WEB_URL = re.compile(r"(https?://[^/?#]+)([^#]*)", re.IGNORECASE)
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


class Sender(Protocol):
    """Whoever must know whether a request may have left. It is usually a Task."""

    in_doubt: bool


@dataclass
class Aside:
    """The sender of a request that changes nothing, such as one for a token."""

    in_doubt: bool = False


class StreamedBody(Protocol):
    """A body that is too large to hold."""

    size: int
    unsent: int
    failure: TaskFailed | None  # why it ended early

    def chunks(self) -> AsyncIterator[bytes]: ...


class Route(NamedTuple):
    """How a stored connection's server is reached."""

    tls: ssl.SSLContext | bool = True
    proxy: URL | None = None
    timeout: aiohttp.ClientTimeout = _NO_TIMEOUT
    has_certificate: bool = False


_DIRECT = Route()


async def route_of(endpoint: Endpoint, *, also_system: bool = False) -> Route:
    connection = endpoint.connection
    try:
        proxy = URL(connection.proxy) if connection.proxy else None
    except ValueError:
        raise endpoint.failure("the host or port of `proxy` is not valid", "bad_connection") from None
    if proxy and connection.proxy_password:
        proxy = proxy.with_password(connection.proxy_password)
    tls = await endpoint.tls_context(also_system=also_system)
    return Route(tls, proxy, aiohttp.ClientTimeout(connect=connection.timeout), bool(connection.client_certificate))


_sender: ContextVar[Sender] = ContextVar("sender")


class _SendOnce(aiohttp.TCPConnector):
    """Notes the moment that a request may leave, and denies aiohttp the connection for its silent second try."""

    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS)

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        sender = _sender.get()
        if sender.in_doubt:
            raise aiohttp.ServerDisconnectedError
        connection = await super().connect(*args, **kwargs)
        if connection.transport:
            tidy_next_reply(connection.transport)
        sender.in_doubt = True
        return connection


def locate(url: str, addresses: Sequence[str] | None = None, query: str = "") -> list[URL]:
    """Where to try, in order: `url` itself if it is absolute, else under each address. `query` is already encoded."""
    url = url.strip()
    if _HAS_SCHEME.match(url):
        return [_parse(url, query)]
    if not addresses:
        raise TaskFailed(
            "the URL is relative and the job's project has no address. "
            "Start it with http:// or https://, or give the project an address",
            "bad_input",
        )
    path = url if not url or url.startswith(("/", "?")) else f"/{url}"
    return [_parse(address + path, query) for address in addresses]


@functools.lru_cache(256)
def _parse(url: str, query: str) -> URL:
    parts = _WEB_URL.match(url)
    if not parts:
        raise TaskFailed("the URL must start with http:// or https:// and a host", "bad_input")
    # Left to itself, yarl rewrites escapes: that breaks signed URLs and turns %2E%2E into a step up the path.
    rest = quote(_STRAY_PERCENT.sub("%25", parts[2]), safe=URL_PUNCTUATION)
    if query:
        rest += ("&" if "?" in rest else "?") + query
    try:
        return URL(str(URL(parts[1])) + rest, encoded=True)
    except ValueError:
        raise TaskFailed("the URL's host or port is not valid", "bad_input") from None


def shown(url: URL) -> str:
    """The URL without its login and query, where passwords and keys are found."""
    return f"{url.origin()}{url.raw_path}"


class WebClient:
    """No redirects, cookies, retries, connection limit or timeout: the caller's cancellation ends a request."""

    def __init__(self) -> None:
        self._session: aiohttp.ClientSession | None = None

    async def send(
        self,
        sender: Sender,
        method: str,
        urls: Sequence[URL],
        headers: Mapping[str, str],
        body: bytes | StreamedBody | None,
        *,
        name: str | None = None,
        route: Route = _DIRECT,
        receive: Callable[[aiohttp.ClientResponse], Awaitable[None]] | None = None,
    ) -> HttpResponse:
        """Send to the first of `urls` that takes a connection. Errors call the service `name`, if its URL is secret.

        `receive` takes the body of a 2xx reply, which is then not in the result.
        """
        session = self._session or self._open()
        sender.in_doubt = False
        unreached = []
        stream = None if isinstance(body, bytes) else body
        payload = aiohttp.BytesPayload(body) if isinstance(body, bytes) else None
        if stream:
            stream.unsent = stream.size  # it may have been read once already, to sign it
            headers = {**headers, "Content-Length": str(stream.size)}
        token = _sender.set(sender)
        try:
            for url in urls:
                timeout = route.timeout if url is urls[-1] else _BEFORE_NEXT_ADDRESS
                response = None
                try:
                    async with session.request(
                        method,
                        url,
                        headers=headers,
                        data=stream.chunks() if stream else payload,
                        allow_redirects=False,
                        timeout=timeout,
                        ssl=route.tls,
                        proxy=route.proxy,
                    ) as response:
                        succeeded = 200 <= response.status < 300
                        if receive and succeeded:
                            await receive(response)
                            content: bytes | None = b""
                        else:
                            content = await _read_within_limit(response)
                        if stream and stream.unsent and succeeded:
                            raise ValueError(f"it answered {response.status} before it had taken the whole body")
                except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
                    where, cause = name or shown(url), (stream and stream.failure) or _cause(error)
                    if response is None:
                        if _tls_alert(error) in _CERTIFICATE_REFUSED:
                            sender.in_doubt = False
                            cause = f"it refused the client certificate, or the lack of one. {_CERTIFICATE_HINT}"
                        elif url.scheme == "https" and not route.has_certificate and _may_want_certificate(error):
                            cause = f"{cause}. It may want a client certificate. {_CERTIFICATE_HINT}"
                    if sender.in_doubt:
                        raise OutcomeLost(f"{method} {where} was sent, but no whole reply came: {cause}") from None
                    unreached.append(f"{where} ({cause})")
                    continue
                sender.in_doubt = False
                if content is None:
                    raise TaskFailed(
                        f"{name or shown(url)} answered {response.status} with more than "
                        f"{MAX_RESULT_BYTES // MIB} MiB, the limit for a reply",
                        "bad_output" if succeeded else "reply_too_large",
                    )
                return HttpResponse(response.status, response.headers, content, url)
        finally:
            _sender.reset(token)
        raise TaskFailed(f"nothing was sent: cannot reach {' or '.join(unreached)}", "unreachable")

    def _open(self) -> aiohttp.ClientSession:
        self._session = aiohttp.ClientSession(
            connector=_SendOnce(),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_field_size=65_536,
            headers={"Accept-Encoding": "gzip, deflate"},
            auto_decompress=False,  # aiohttp would hand over the first part of a gzip body as if it were all
        )
        return self._session

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()


class WebConnector(Connector):
    """A connector with a client of its own."""

    def __init__(self, settings: ConnectorSettings) -> None:
        super().__init__(settings)
        self.client = WebClient()

    async def close(self) -> None:
        await self.client.close()


async def _read_within_limit(response: aiohttp.ClientResponse) -> bytes | None:
    chunks = []
    size = 0
    while chunk := await response.content.readany():
        size += len(chunk)
        if size > MAX_RESULT_BYTES:
            response.close()
            return None
        chunks.append(chunk)
    content = b"".join(chunks)
    if content and (coding := response.headers.get("Content-Encoding")):
        content = _decompressed(content, coding.lower())
    return content if len(content) <= MAX_RESULT_BYTES else None


def _decompressed(content: bytes, coding: str) -> bytes:
    """Stops one byte past the limit."""
    if coding in ("br", "zstd"):
        raise ValueError(f"its body is compressed with {coding}. Take Accept-Encoding out of the node's headers")
    try:
        if coding in ("gzip", "x-gzip"):
            return gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_RESULT_BYTES + 1)
        if coding == "deflate":  # which servers send with zlib's header or without
            stream = zlib.decompressobj(zlib.MAX_WBITS if content[0] & 0xF == zlib.DEFLATED else -zlib.MAX_WBITS)
            content = stream.decompress(content, MAX_RESULT_BYTES + 1)
            if not stream.eof and len(content) <= MAX_RESULT_BYTES:
                raise EOFError
    except (EOFError, OSError, zlib.error):
        raise aiohttp.ClientPayloadError from None
    return content


def _tls_alert(error: Exception) -> str:
    """The name of the alert with which the server ended TLS, if it did."""
    reason = getattr(error.__cause__, "reason", None) or getattr(error, "reason", None)
    return str(reason).partition("_ALERT_")[2]


def _may_want_certificate(error: Exception) -> bool:
    """Some servers refuse a client that has none with a general alert, or by just closing the connection."""
    return (
        _tls_alert(error) == "HANDSHAKE_FAILURE"
        or isinstance(error, aiohttp.ServerDisconnectedError)
        or isinstance(error.__cause__, ConnectionResetError | BrokenPipeError)
    )


def _cause(error: Exception) -> str:
    """Our own words for aiohttp's errors, whose text may hold the whole URL."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "it is not valid")
            return f"the server's certificate is not trusted: {reason}"
        case aiohttp.ClientHttpProxyError():
            return f"the proxy answered {error.status}"
        case aiohttp.ClientProxyConnectionError():
            return "the proxy cannot be reached"
        case aiohttp.ClientSSLError():
            return "the TLS handshake failed"
        case aiohttp.ClientConnectorDNSError() | socket.gaierror():
            return "the host name is not known"
        case TimeoutError():
            return "the connection timed out"
        case aiohttp.ServerDisconnectedError():
            return "the server closed the connection"
        case aiohttp.ClientPayloadError():
            return "the reply's body was cut short or damaged"
        case aiohttp.ClientResponseError() | aiohttp.http.HttpProcessingError():
            return f"the reply is not valid HTTP ({' '.join(error.message.split()).removesuffix(' ^')[:300]})"
        case aiohttp.InvalidURL():
            return "the URL is not valid"
        case OSError() if isinstance(error.__cause__, ssl.SSLError):
            return f"TLS failed ({error.__cause__.reason})"
        case OSError():
            return os.strerror(error.errno).lower() if error.errno else "the connection failed"
    return str(error)
