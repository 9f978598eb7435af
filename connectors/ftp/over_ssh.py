"""SFTP. Nothing is sent to a server until its host key has matched the connection's."""

import asyncio
import collections
import contextlib
import posixpath
import re
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable
from datetime import UTC, datetime
from typing import Any, TypeVar, cast

import asyncssh
from asyncssh import constants
from asyncssh.public_key import get_default_public_key_algs

from batonflow.connectors.file_patterns import MAX_FILES, Entry, FileError, Kind
from batonflow.connectors.ftp.base import Refused, Session

T = TypeVar("T")

_LARGEST_BLOCK = 256 * 1024
_BYTES_IN_FLIGHT = 4 * 1024 * 1024
_REQUESTS_IN_FLIGHT = 128
_FINGERPRINT = re.compile(r"SHA256:[A-Za-z0-9+/]{43}")
_PUBLIC_KEY = re.compile(r"(?:ssh|ecdsa)-\S+ +AAAA\S+")  # also within a line of known_hosts
_KINDS: dict[int, Kind] = {
    constants.FILEXFER_TYPE_REGULAR: "file",
    constants.FILEXFER_TYPE_DIRECTORY: "folder",
    constants.FILEXFER_TYPE_SYMLINK: "link",
    constants.FILEXFER_TYPE_UNKNOWN: "unknown",
}


class _Absent(Refused):
    pass


class _HostKeyCheck(asyncssh.SSHClient):
    """A server has several kinds of key, and a fingerprint does not say which it is of, so each is tried."""

    def __init__(self, host_key: str) -> None:
        try:
            keys = [asyncssh.import_public_key(key) for key in _PUBLIC_KEY.findall(host_key)]
        except asyncssh.KeyImportError:
            keys = []
        self._fingerprints = [*_FINGERPRINT.findall(host_key), *(key.get_fingerprint() for key in keys)]
        if host_key.strip() and not self._fingerprints:
            raise FileError("`host_key` is neither a public key nor a SHA256:... fingerprint", "bad_connection")
        likely = [algorithm for key in keys for algorithm in key.sig_algorithms]
        known = sorted(get_default_public_key_algs(), key=lambda algorithm: algorithm not in likely)
        self.algorithms = [algorithm.decode() for algorithm in known]
        self.rejected: list[asyncssh.SSHKey] = []

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        if key.get_fingerprint() in self._fingerprints:
            return True
        self.rejected.append(key)
        return False

    def try_another_kind(self) -> bool:
        tried = {algorithm.decode() for key in self.rejected for algorithm in key.sig_algorithms}
        before, self.algorithms = self.algorithms, [each for each in self.algorithms if each not in tried]
        return bool(self._fingerprints) and 0 < len(self.algorithms) < len(before)

    def mismatch(self) -> FileError:
        shown = " or ".join(f"{key.get_fingerprint()} ({key.get_algorithm()})" for key in self.rejected) or "unreadable"
        problem = "does not match `host_key`" if self._fingerprints else "is not known"
        return FileError(
            f"the server's host key {problem}. Its fingerprint is {shown}. "
            "Confirm that with the server's owner, then set it as the connection's `host_key`",
            "host_key_rejected",
        )


class SftpSession(Session):
    """A session over SFTP."""

    _ssh: asyncssh.SSHClientConnection | None = None
    _sftp: asyncssh.SFTPClient

    async def open(self) -> None:
        endpoint = self._endpoint
        if not endpoint.user:
            raise FileError("the URL names no user, as in sftp://user@host", "bad_connection")
        check = _HostKeyCheck(endpoint.connection.host_key or "")
        client_keys = await asyncio.to_thread(self._client_keys)
        try:
            self._ssh = await self._connect(check, client_keys)
            async with asyncio.timeout(self._timeout_seconds):
                self._sftp = await self._ssh.start_sftp_client(path_encoding=None)
        except asyncssh.PermissionDenied:
            raise FileError(f"the server refused to log in {endpoint.user}", "login_failed") from None
        except (asyncssh.Error, ValueError) as error:
            raise FileError(f"cannot connect: {error}", "connection_failed") from None
        self.home = self._decode(await self._ask("name the login folder", self._sftp.realpath(b".")))

    async def _connect(
        self, check: _HostKeyCheck, client_keys: list[asyncssh.SSHKey] | None
    ) -> asyncssh.SSHClientConnection:
        endpoint = self._endpoint
        while True:
            try:
                async with asyncio.timeout(self._timeout_seconds):
                    return await asyncssh.connect(
                        endpoint.host,
                        endpoint.port or 22,
                        username=endpoint.user,
                        password=endpoint.password or None,
                        client_factory=lambda: check,
                        known_hosts=([], [], []),  # which leaves the decision to `check`
                        server_host_key_algs=check.algorithms,
                        client_keys=client_keys,
                        login_timeout=0,
                        # The executor's own SSH identity and settings are not the connection's to use.
                        config=None,
                        agent_path=None,
                        gss_host=None,
                        x509_trusted_certs=None,
                    )
            except asyncssh.HostKeyNotVerifiable:
                if not check.try_another_kind():
                    raise check.mismatch() from None
            except asyncssh.KeyExchangeFailed:
                if check.rejected:  # it has no further kind of key
                    raise check.mismatch() from None
                raise

    def _client_keys(self) -> list[asyncssh.SSHKey] | None:
        if not (text := self._endpoint.connection.private_key):
            return None
        try:
            return [asyncssh.import_private_key(text.strip() + "\n", self._endpoint.password or None)]
        except (asyncssh.KeyImportError, asyncssh.KeyEncryptionError) as error:
            cause = f"`private_key` cannot be read ({error}). An encrypted key takes `password` as its passphrase"
            raise FileError(cause, "bad_connection") from None

    async def close(self, *, politely: bool) -> None:
        if self._ssh and politely:
            self._ssh.close()
        elif self._ssh:
            self._ssh.abort()

    async def _ask(self, doing: str, request: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(self._timeout_seconds):
                return await request
        except (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.DisconnectError) as error:
            raise ConnectionError(f"the connection was lost ({error.reason})") from None
        except asyncssh.Error as error:
            absent = isinstance(error, asyncssh.SFTPNoSuchFile | asyncssh.SFTPNoSuchPath | asyncssh.SFTPNotADirectory)
            raise (_Absent if absent else Refused)(f"the server refused to {doing}: {error.reason}") from None

    async def stat(self, path: str) -> Entry | None:
        try:
            attributes = await self._ask(f"look at {path}", self._sftp.stat(self._encode(path)))
        except _Absent:
            return None
        return _entry(posixpath.basename(path), attributes)

    async def resolve(self, folder: str) -> str:
        return self._decode(await self._ask(f"look at {folder}", self._sftp.realpath(self._encode(folder))))

    async def entries(self, folder: str) -> list[Entry]:
        entries: list[Entry] = []
        listing = self._sftp.scandir(self._encode(folder))
        while (found := await self._next_name(folder, listing)) is not None:
            entries.append(_entry(self._decode(found.filename), found.attrs))
            if len(entries) > MAX_FILES:
                raise FileError(f"the listing of {folder} is too long: the limit is {MAX_FILES:,} entries")
        return entries

    async def _next_name(self, folder: str, listing: AsyncIterator[T]) -> T | None:
        # When cancelled, scandir waits for the server to close the folder, so it runs apart and ends with the session.
        step = asyncio.ensure_future(anext(listing, None))
        step.add_done_callback(_ignore_outcome)
        try:
            return await self._ask(f"list {folder}", asyncio.shield(step))
        finally:
            if not step.done():
                await self.close(politely=False)
                await asyncio.wait([step], timeout=1)
                step.cancel()  # at exit, the task that would have ended it may be gone already

    async def _stat_if_allowed(self, path: str) -> Entry | None:
        with contextlib.suppress(Refused):
            return await self.stat(path)
        return None

    async def is_folder(self, path: str) -> bool:
        entry = await self._stat_if_allowed(path)
        return entry is not None and entry.kind == "folder"

    async def size(self, path: str) -> int | None:
        entry = await self._stat_if_allowed(path)
        return entry.size if entry and entry.kind == "file" else None

    async def modified(self, path: str) -> datetime | None:
        entry = await self.stat(path)
        return entry.modified if entry else None

    async def read(self, path: str, size: int) -> AsyncGenerator[bytes, None]:
        doing = f"send {path}"
        file = await self._ask(doing, self._sftp.open(self._encode(path), "rb", block_size=0))
        block_size = min(self._sftp.limits.max_read_len, _LARGEST_BLOCK)

        async def read_block(offset: int) -> bytes:
            block, wanted = b"", min(block_size, size - offset)
            while len(block) < wanted and (more := await file.read(wanted - len(block), offset + len(block))):
                block += cast(bytes, more)
            return block

        with contextlib.closing(_Pipeline(block_size)) as pipeline:
            for offset in range(0, size, block_size):
                if pipeline.add(read_block(offset)):
                    yield await self._ask(doing, pipeline.popleft())
            while pipeline:
                yield await self._ask(doing, pipeline.popleft())
        await self._ask(doing, file.close())

    async def write(self, path: str, blocks: AsyncIterator[bytes]) -> None:
        doing = f"store a file in {posixpath.dirname(path)}"
        file = await self._ask(doing, self._sftp.open(self._encode(path), "wb", block_size=0))
        block_size = min(self._sftp.limits.max_write_len, _LARGEST_BLOCK)
        offset = 0
        with contextlib.closing(_Pipeline(block_size)) as pipeline:
            async for block in blocks:
                for start in range(0, len(block), block_size):
                    if pipeline.add(file.write(block[start : start + block_size], offset + start)):
                        await self._ask(doing, pipeline.popleft())
                offset += len(block)
            while pipeline:
                await self._ask(doing, pipeline.popleft())
        await self._ask(doing, file.close())

    async def make_folder(self, path: str) -> None:
        await self._ask(f"create the folder {path}", self._sftp.mkdir(self._encode(path)))

    async def rename(self, old: str, new: str) -> None:
        async def replace(old: bytes, new: bytes) -> None:
            try:
                await self._sftp.posix_rename(old, new)
            except asyncssh.SFTPOpUnsupported:
                await self._sftp.rename(old, new)

        await self._ask(f"rename {old} to {new}", replace(self._encode(old), self._encode(new)))

    async def remove(self, path: str) -> None:
        await self._ask(f"delete {path}", self._sftp.remove(self._encode(path)))


class _Pipeline(collections.deque[asyncio.Future[Any]]):
    """Requests in flight, answered in order. asyncssh's own copying has no timeout and blocks the loop on the disk."""

    def __init__(self, block_size: int) -> None:
        self._depth = min(_REQUESTS_IN_FLIGHT, _BYTES_IN_FLIGHT // block_size)

    def close(self) -> None:
        for request in self:
            request.cancel()
            request.add_done_callback(_ignore_outcome)

    def add(self, request: Awaitable[Any]) -> bool:
        """Start a request, and say whether the pipeline is now full."""
        self.append(asyncio.ensure_future(request))
        return len(self) >= self._depth


def _ignore_outcome(future: asyncio.Future[Any]) -> None:
    if not future.cancelled():
        future.exception()


def _entry(name: str, attributes: asyncssh.SFTPAttrs) -> Entry:
    modified = None if attributes.mtime is None else datetime.fromtimestamp(attributes.mtime, UTC)
    kind = _KINDS.get(attributes.type, "other")
    if kind == "file" and attributes.size is None:
        raise FileError(f"the server does not tell the size of {name}, so a copy could not be checked")
    return Entry(name, kind, attributes.size or 0, modified)
