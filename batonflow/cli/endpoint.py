"""Which server a command talks to, with which token, and the HTTP exchange itself."""

import contextlib
import functools
import gzip
import http.client
import os
import ssl
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from batonflow import local_servers
from batonflow.cli.sessions import read_session
from batonflow.data_folder import TOKEN_FILE, read_secret
from batonflow.schemas.errors import BadInput, Refusal, Unauthorized, Unavailable, refusal_for
from batonflow.schemas.limits import MAX_REQUEST_BYTES
from batonflow.schemas.settings import DEFAULT_LISTEN
from batonflow.schemas.values import decode_json, encode_json

_DEFAULT_URL = f"http://{DEFAULT_LISTEN}"
_PATIENCE_SECONDS = 120  # a server may hold a request for a minute during a takeover


@dataclass(frozen=True)
class Endpoint:
    """The server that commands call."""

    url: str
    token: str | None = field(repr=False)
    certificate: str | None = None  # the file of a server on this machine
    session: str | None = field(default=None, repr=False)  # the cookie of `batonflow login`

    def call(self, method: str, path: str, body: Any = None, query: Mapping[str, Any] | None = None) -> Any:
        reply = self.call_raw(method, path, body, query)
        try:
            return decode_json(reply) if reply else None
        except BadInput:
            raise BadInput(f"{self.url} is not a Batonflow server: its reply is not JSON") from None

    def call_raw(self, method: str, path: str, body: Any = None, query: Mapping[str, Any] | None = None) -> bytes:
        return self.exchange(method, path, body, query)[0]

    def exchange(
        self, method: str, path: str, body: Any = None, query: Mapping[str, Any] | None = None
    ) -> tuple[bytes, http.client.HTTPMessage]:
        given = {name: _query_text(value) for name, value in (query or {}).items() if value is not None}
        url = self.url + quote(path, safe="/%", errors="replace")
        url += f"?{urlencode(given, errors='replace')}" if given else ""
        headers = {"Content-Type": "application/octet-stream" if isinstance(body, bytes) else "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token}"
        elif self.session:
            headers |= {"Cookie": self.session, "Batonflow-CSRF": "1"}
        data = body if body is None or isinstance(body, bytes) else encode_json(body)
        if data and len(data) > MAX_REQUEST_BYTES:  # `apply` takes more than that, if it is compressed
            data, headers["Content-Encoding"] = gzip.compress(data, compresslevel=3), "gzip"
        request = urllib.request.Request(url, data, headers, method=method)
        try:
            with self._opener.open(request, timeout=_PATIENCE_SECONDS + float(given.get("wait", 0))) as reply:
                if reply.status >= 300:
                    raise self._refusal(reply)
                return bytes(reply.read()), reply.headers
        except (OSError, http.client.HTTPException, UnicodeError) as error:
            if isinstance(cause := getattr(error, "reason", None), ssl.SSLCertVerificationError):
                raise BadInput(
                    f"the certificate of {self.url} is not trusted: {cause.verify_message.rstrip('.')}. "
                    "BATONFLOW_URL must have a name that is in it, and BATONFLOW_CA names a private authority's file"
                ) from None
            remedy = "Start a server with `batonflow serve`, or set BATONFLOW_URL"
            if self.url.startswith("http:") and isinstance(cause or error, ConnectionResetError):
                remedy = "If the server has a certificate, BATONFLOW_URL must begin with https://"
            raise Unavailable(f"no answer from {self.url} ({cause or error}). {remedy}") from None

    @functools.cached_property
    def _opener(self) -> urllib.request.OpenerDirector:
        """It has no handler for redirects, which would carry the token elsewhere."""
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.HTTPHandler())
        if self.url.startswith("https:"):
            opener.add_handler(urllib.request.HTTPSHandler(context=self._tls()))
        opener.add_handler(urllib.request.UnknownHandler())
        if not local_servers.is_loopback(self.url):
            opener.add_handler(urllib.request.ProxyHandler())
        return opener

    def _tls(self) -> ssl.SSLContext:
        file = self.certificate or os.path.expanduser(os.environ.get("BATONFLOW_CA", "").strip())
        try:
            if not self.certificate:
                return ssl.create_default_context(cafile=file or None)
            # It seldom names loopback, so we trust that very certificate, and not its authority, under any name.
            before, end, _ = Path(file).read_text("ascii", "ignore").partition(ssl.PEM_FOOTER)
            context = ssl.create_default_context(cadata=before + end)
        except (OSError, ValueError) as error:
            raise BadInput(f"cannot read a PEM certificate from {file}: {error}") from None
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    def _refusal(self, reply: http.client.HTTPResponse) -> Refusal:
        from batonflow.schemas.requests import ProblemDocument  # with most of the API's types

        if location := reply.getheader("Location"):
            return BadInput(f"{self.url} redirects to {location}. Set BATONFLOW_URL to the server's own address")
        try:
            document = msgspec.json.decode(reply.read(), type=ProblemDocument)
        except ValueError:
            return refusal_for(reply.status, f"{self.url} answered {reply.status} {reply.reason}")
        if reply.status == Unauthorized.status and self.session:
            return Unauthorized(f"your login to {self.url} has ended. Run `batonflow login` or `batonflow logout`")
        if reply.status == Unauthorized.status and self.token is not None:
            return Unauthorized(f"{document.detail}. Set BATONFLOW_TOKEN to a token of {self.url}")
        return refusal_for(reply.status, document.detail, document.problems)


@functools.cache
def find_endpoint() -> Endpoint:
    url, token = (os.environ.get(name, "").strip() for name in ("BATONFLOW_URL", "BATONFLOW_TOKEN"))
    url, local, has_token = url and _checked(url), None, bool(token)
    if not url or (not token and local_servers.is_loopback(url)):
        local = _local_server(url)
        url = local.url if local else url or _DEFAULT_URL
        token = token or (local.token if local else _token_in_data_folder())
    if not (token.isascii() and token.isprintable()):
        raise BadInput("the token holds a character that no token has. Set BATONFLOW_TOKEN again")
    session = None if has_token else read_session(url)
    return Endpoint(url, None if session else token, local.certificate if local else None, session)


def _checked(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "@" not in parts.netloc:
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
    raise BadInput(f"BATONFLOW_URL must be an address like {_DEFAULT_URL}, with no user or password")


def _local_server(url: str) -> local_servers.LocalServer | None:
    servers = {server.url: server for server in local_servers.running()}
    if url:
        return servers.get(url) or servers.get(url.replace("://localhost:", "://127.0.0.1:"))
    if len(servers) > 1 and _DEFAULT_URL not in servers:
        raise BadInput(f"several servers are running here. Set BATONFLOW_URL to one of {', '.join(sorted(servers))}")
    return servers.get(_DEFAULT_URL) or next(iter(servers.values()), None)


def _token_in_data_folder() -> str:
    try:
        return read_secret(Path(os.environ.get("BATONFLOW_DATA") or "batonflow-data", TOKEN_FILE).expanduser()) or ""
    except OSError:
        return ""


def _query_text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
