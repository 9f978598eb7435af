"""Connects to PostgreSQL by a URL as libpq reads it, for the SQL node and for our own database.

asyncpg has one timeout for all of a URL's hosts, and sends the options that it does not know to the server as settings.
"""

import contextlib
import functools
import random
import socket
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import asyncpg

from batonflow.connectors.held_paths import NOWHERE, held, location
from batonflow.connectors.protection import TLS_FILE_OPTIONS
from batonflow.schemas.errors import BadInput

_SECONDS_FOR_ONE_OF_SEVERAL = 3
_WRONG_LOGIN = ("28", "3D")  # the classes of errors about the user, the password and the database
# Each is a socket option, with its default. Not every system has them all.
_TCP_OPTIONS = {
    "keepalives_idle": ("TCP_KEEPIDLE", 30),
    "keepalives_interval": ("TCP_KEEPINTVL", 10),
    "keepalives_count": ("TCP_KEEPCNT", 6),
    "tcp_user_timeout": ("TCP_USER_TIMEOUT", 0),
}
_NUMBERS = ("connect_timeout", "keepalives", *_TCP_OPTIONS)
# With the values that can be honoured. One that demands a protection which we cannot give is refused.
_CHOICES = {
    "channel_binding": ("disable", "prefer", "require"),
    "gssencmode": ("disable", "prefer"),
    "gssdelegation": ("0",),
    "load_balance_hosts": ("disable", "random"),
    "sslcertmode": ("allow",),
    "sslcompression": ("0", "1"),
    "sslsni": ("1",),
    "target_session_attrs": ("any", "primary", "standby", "prefer-standby", "read-write", "read-only"),
}
_UNSUPPORTED = ("hostaddr", "require_auth", "requirepeer", "requiressl", "sslcrldir")


class Host(NamedTuple):
    """One of a URL's servers. What is empty is left to asyncpg's defaults."""

    name: str
    port: str

    def __str__(self) -> str:
        return f"{self.name or 'localhost'}:{self.port or 5432}"


class PostgresUrl:
    """Raises BadInput for options that cannot be honoured. No message quotes what may be a password."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        login, at, hosts = parts.netloc.rpartition("@")
        self._start = f"postgresql://{login}{at}"
        self._path = parts.path
        self._for_asyncpg = dict(parse_qsl(parts.query))
        self._ours = self._take_our_options()
        self.hosts = _hosts(hosts, self._for_asyncpg.pop("host", ""), self._for_asyncpg.pop("port", ""))

    def _take_our_options(self) -> dict[str, str]:
        options = self._for_asyncpg
        for name in options.keys() & _UNSUPPORTED:
            raise BadInput(f"the URL's option {name} is not supported")
        if name := options.pop("fallback_application_name", ""):
            options.setdefault("application_name", name)
        ours = {name: options.pop(name) for name in (*_NUMBERS, *_CHOICES) if name in options}
        for name, value in ours.items():
            if name in _NUMBERS and not (value.isdecimal() and len(value) < 10):
                raise BadInput(f"the URL's option {name} must be a whole number")
            if name in _CHOICES and value not in _CHOICES[name]:
                raise BadInput(f"the URL's option {name} works only as {' or '.join(_CHOICES[name])}")
        if ours.get("channel_binding") == "require":
            # asyncpg cannot bind a login to its channel. A verified certificate shuts out the same impostor.
            if options.get("sslmode") == "disable":
                raise BadInput("the URL requires channel_binding, which needs TLS, but its sslmode is disable")
            options["sslmode"] = "verify-full"
            options.setdefault("sslrootcert", "system")
        return ours

    async def connect(
        self, seconds: float, target: str, check_path: Callable[[Path], None] | None = None, **arguments: Any
    ) -> Any:
        """The first host that answers and is a `target`, unless the URL has its own target_session_attrs.

        The connection keeps no prepared statements, as a pooler would lose them. `arguments` go to asyncpg.
        `check_path` is told where each certificate or key that will be read really lies.
        """
        options = dict(self._for_asyncpg)
        with contextlib.ExitStack() as files:
            for name in TLS_FILE_OPTIONS:
                if check_path and name in options and (name, options[name]) != ("sslrootcert", "system"):
                    try:
                        file = files.enter_context(held(Path(options[name]), follow=True))
                    except FileNotFoundError:  # which matters only if this sslmode reads it
                        file = NOWHERE
                    else:
                        check_path(location(file))
                    options[name] = str(file)
            return await self._connect_to_any(seconds, target, options, arguments)

    async def _connect_to_any(
        self, seconds: float, target: str, options: dict[str, str], arguments: dict[str, Any]
    ) -> Any:
        target = self._ours.get("target_session_attrs", target)
        hosts = list(self.hosts)
        if self._ours.get("load_balance_hosts") == "random":
            random.shuffle(hosts)
        usual_seconds = seconds if len(hosts) == 1 else min(seconds / len(hosts), _SECONDS_FOR_ONE_OF_SEVERAL)
        seconds = int(self._ours.get("connect_timeout", 0)) or usual_seconds
        causes = {}
        for wanted in ("standby", "any") if target == "prefer-standby" else (target,):
            for host in hosts:
                try:
                    link = await self._connect_to(
                        host, dict(options), timeout=seconds, target_session_attrs=wanted, **arguments
                    )
                except (OSError, asyncpg.PostgresError, asyncpg.TargetServerAttributeNotMatched) as error:
                    if getattr(error, "sqlstate", "").startswith(_WRONG_LOGIN):
                        raise
                    causes[host] = self._explain(error, seconds, wanted)
                    continue
                if wanted in ("primary", "read-write"):  # so that only one connection waits for a dead host
                    self.hosts.sort(key=host.__ne__)
                return link
        raise ConnectionError("; ".join(f"{host}: {cause}" for host, cause in causes.items()))

    async def _connect_to(self, host: Host, options: dict[str, str], **arguments: Any) -> Any:
        if options.get("sslrootcert") == "system":
            del options["sslrootcert"]
            arguments["ssl"] = arguments.get("ssl") or _trusting_the_system(options)
        if host.port and not host.name:
            options["port"] = host.port
        address = f"{host.name}:{host.port}" if host.name and host.port else host.name
        url = f"{self._start}{address}{self._path}?{urlencode(options)}"
        link = await asyncpg.connect(url, statement_cache_size=0, **arguments)
        self._set_keepalives(link._transport.get_extra_info("socket"))
        return link

    def _set_keepalives(self, link: Any) -> None:
        """They keep a firewall from forgetting the link during a long statement, and show when the host has gone."""
        if link.family not in (socket.AF_INET, socket.AF_INET6):
            return
        link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, int(self._ours.get("keepalives", 1)))
        for name, (option, default) in _TCP_OPTIONS.items():
            if (value := int(self._ours.get(name, default))) and hasattr(socket, option):
                link.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)

    def _explain(self, error: Exception, seconds: float, wanted: str) -> str:
        if isinstance(error, TimeoutError):
            return f"it did not answer within {seconds:g} seconds"
        if isinstance(error, asyncpg.TargetServerAttributeNotMatched):
            return f"it is not a {wanted} server"
        if isinstance(error, ssl.SSLCertVerificationError) and self._ours.get("channel_binding") == "require":
            return f"{error}. channel_binding=require needs a certificate that is trusted, as through sslrootcert"
        return str(error) or type(error).__name__


@functools.lru_cache(256)
def postgres_url(url: str) -> PostgresUrl:
    """The same one for the same text, so that all connections learn which host is the primary."""
    return PostgresUrl(url)


async def is_pooled(link: Any) -> bool:
    """Whether each transaction may get another session. A pooler such as PgBouncer makes up the process id."""
    return bool(await link.fetchval("SELECT pg_backend_pid()") != link.get_server_pid())


def _hosts(in_address: str, in_options: str, ports: str) -> list[Host]:
    listed = in_address.split(",") if in_address else [_as_in_address(name) for name in in_options.split(",")]
    defaults = ports.split(",") if "," in ports else [ports] * len(listed)
    if len(defaults) != len(listed):
        raise BadInput("the URL's option port must give one port, or one for each host")
    hosts = []
    for text, default in zip(listed, defaults, strict=True):
        name, _, port = text.rpartition(":") if ":" in text.rpartition("]")[2] else (text, "", "")
        if (port := port or default) and not (port.isdecimal() and int(port) < 65_536):
            raise BadInput("the URL's port is not a number. In a password, percent-encode / ? # and @")
        hosts.append(Host(name, port))
    return hosts


def _as_in_address(name: str) -> str:
    if name.startswith("/"):  # the folder of a Unix socket
        return quote(name, safe=":")
    return f"[{name}]" if name.count(":") > 1 and "[" not in name else name


def _trusting_the_system(options: dict[str, str]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if certificate := options.get("sslcert"):
        context.load_cert_chain(certificate, options.get("sslkey"), options.get("sslpassword", ""))
    return context
