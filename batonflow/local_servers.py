"""Lets this user's commands find the servers that the same user runs on this machine."""

import contextlib
import ipaddress
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from batonflow.state_folder import state_folder

log = logging.getLogger(__name__)

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}


class LocalServer(msgspec.Struct, frozen=True):
    """How to reach a server on this machine."""

    url: str
    token: str
    pid: int
    certificate: str | None = None  # its file, if the server speaks HTTPS


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@contextlib.contextmanager
def advertised(url: str | None, token: str | None, certificate: Path | None = None) -> Iterator[None]:
    """`url` is the address listened on, which may be a wildcard. One that loopback cannot reach is not advertised."""
    if url and (address := urlsplit(url)).hostname in _LOOPBACK_FOR:
        url = f"{address.scheme}://{_LOOPBACK_FOR[address.hostname]}:{address.port}"
    with contextlib.ExitStack() as cleanup:
        if url and token and is_loopback(url):
            try:
                folder = state_folder() / "servers"
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                descriptor, name = tempfile.mkstemp(".json", dir=folder)  # mode 0600
                cleanup.callback(Path(name).unlink, missing_ok=True)
                with open(descriptor, "wb") as file:
                    server = LocalServer(url, token, os.getpid(), str(certificate.absolute()) if certificate else None)
                    file.write(msgspec.json.encode(server))
            except (OSError, RuntimeError) as error:  # a service account may have no home
                log.info("commands will need BATONFLOW_URL and BATONFLOW_TOKEN: %s", error)
        yield


def running() -> list[LocalServer]:
    import psutil

    try:
        files = sorted((state_folder() / "servers").glob("*.json"), key=os.path.getmtime)
    except (OSError, RuntimeError):
        return []
    servers = {}
    for file in files:
        with contextlib.suppress(OSError, ValueError):
            server = msgspec.json.decode(file.read_bytes(), type=LocalServer)
            if not psutil.pid_exists(server.pid):
                file.unlink()  # it was killed, and anyone may have taken its port since
            elif is_loopback(server.url):
                servers[server.url] = server
    return list(servers.values())
