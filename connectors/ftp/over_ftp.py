"""FTP and FTPS. aioftp holds the control connection; data connections are opened here.

aioftp starts TLS on a data connection before it sends the command, and vsftpd answers the handshake only after.
"""

import asyncio
import codecs
import contextlib
import posixpath
import re
import socket
import ssl
from collections.abc import AsyncGenerator, AsyncIterator
from datetime import datetime

import aioftp
from aioftp.common import SSLSessionBoundContext

from batonflow.connectors.endpoints import Endpoint, abort
from batonflow.connectors.excerpt import excerpt
from batonflow.connectors.file_patterns import MAX_FILES, Entry, FileError, Selection
from batonflow.connectors.ftp.base import UNKNOWN_SIZE, Refused, Session
from batonflow.connectors.ftp.listings import UnknownForm, read_list_line, read_mlsd_line, read_nlst_line, read_time

# Maps bytes to characters one to one, so that no reply can fail to decode inside aioftp.
_WIRE = "latin-1"
_READ_BYTES = 1024 * 1024
_WRITE_BYTES = 256 * 1024
_NOTHING_TO_LIST = re.compile(r"no files|not found|no such file", re.IGNORECASE)
# Pure-FTPd and vsftpd say these in a reply of success.
_CUT_SHORT = re.compile(r"\btruncated\b", re.IGNORECASE)
_NOT_LISTED = re.compile(r"failed to open|unable to read|permission denied|out of memory", re.IGNORECASE)
_NOT_IMPLEMENTED = ("500", "502", "504")


class _NegativeReply(Refused):
    def __init__(self, doing: str, status: str, text: str) -> None:
        super().__init__(f"the server refused to {doing}: {status} {text}")
        self.status = status
        self.text = text


class _CutShort(FileError):
    def __init__(self, folder: str, reply: str, entries: list[Entry]) -> None:
        super().__init__(
            f"the server cut the listing of {folder} short ({reply}), so files could be missed. "
            "Name the file in full, move old files away, or have the server's limit raised"
        )
        self.entries = entries


class FtpSession(Session):
    """A session over FTP or FTPS."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        seconds = self._timeout_seconds
        self._client = aioftp.Client(socket_timeout=seconds, connection_timeout=seconds, encoding=_WIRE)
        self._passive = "EPSV"
        self._has_mlsd = True
        self._has_size = True
        self._listed: set[str] = set()  # paths that a listing showed with no kind or size
        self._unexplained: set[str] = set()  # those of them that refused both SIZE and CWD
        self._last_reply = ""  # all of its lines

    async def open(self) -> None:
        endpoint, client = self._endpoint, self._client
        tls = await endpoint.tls_context() if endpoint.scheme == "ftps" else None
        implicit = endpoint.connection.implicit_tls
        if implicit and not tls:
            raise FileError("`implicit_tls` needs an ftps:// URL", "bad_connection")
        client.ssl = tls if implicit else None
        try:
            await client.connect(endpoint.host, endpoint.port or (990 if implicit else 21))
        except aioftp.StatusCodeError as error:
            raise FileError(str(self._refusal("start a session", error)), "connection_failed") from None
        except ValueError as error:
            raise FileError(f"cannot connect: {error}", "connection_failed") from None
        if tls and not implicit:
            await self._ask("start TLS", "AUTH TLS", expect="234")
            await client.stream.start_tls(tls, endpoint.host)
        await self._log_in()
        if tls:
            await self._ask("encrypt data connections", "PBSZ 0")
            await self._ask("encrypt data connections", "PROT P")
        with contextlib.suppress(Refused):
            is_utf8 = codecs.lookup(self._encoding).name == "utf-8"
            await self._ask("use UTF-8", f"OPTS UTF8 {'ON' if is_utf8 else 'OFF'}")
        await self._ask("use binary mode", "TYPE I")
        self.home = await self._current_folder()

    async def _current_folder(self) -> str:
        return str(self._client.parse_directory_response(await self._ask("name the current folder", "PWD")))

    async def _log_in(self) -> None:
        user, password = self._endpoint.user or "anonymous", self._endpoint.password
        try:
            await self._client.login(*(text.encode(self._encoding).decode(_WIRE) for text in (user, password)))
        except aioftp.StatusCodeError as error:
            raise FileError(str(self._refusal(f"log in {user}", error)), "login_failed") from None
        except (UnicodeError, aioftp.AIOFTPException):
            raise FileError("the user or password holds a character that cannot be sent", "bad_connection") from None

    async def close(self, *, politely: bool) -> None:
        with contextlib.suppress(OSError):
            writer = self._client.stream.writer
            if politely and not writer.is_closing():
                writer.write(b"QUIT\r\n")
                writer.close()
            else:
                abort(writer.transport)

    def _refusal(self, doing: str, error: aioftp.StatusCodeError) -> _NegativeReply:
        text = " ".join(line.strip(" -") for line in error.info).encode(_WIRE).decode(self._encoding, "replace")
        return _NegativeReply(doing, error.received_codes[-1], excerpt(text, [self._endpoint.password]))

    async def _ask(self, doing: str, command: str | None, path: str | None = None, expect: str = "2xx") -> str:
        """Send a command, or with None just wait, and return the last line of the reply."""
        if path is not None:
            if "\r" in path or "\n" in path:
                raise FileError(f"the path {path!r} holds a line break, which FTP cannot carry", "bad_path")
            command = f"{command} {self._encode(path).decode(_WIRE)}"
        try:
            _, lines = await self._client.command(command, expect, () if expect == "1xx" else "1xx")
        except aioftp.StatusCodeError as error:
            reply = self._refusal(doing, error)
            if reply.status == "421":  # it is hanging up, which says nothing about the file
                raise FileError(str(reply)) from None
            raise reply from None
        except ValueError:
            raise FileError(f"the server sent an overlong reply when asked to {doing}") from None
        self._last_reply = self._decode(" ".join(line.strip(" -") for line in lines).encode(_WIRE))
        return self._decode(lines[-1].encode(_WIRE)).strip()

    async def _ask_if_known(self, command: str, path: str) -> str | None:
        """None for a lasting refusal. A passing one (4xx) must not be taken for an absent file."""
        try:
            return await self._ask(f"look at {path}", command, path)
        except _NegativeReply as reply:
            if command == "SIZE" and reply.status in _NOT_IMPLEMENTED:
                self._has_size = False
            if reply.status.startswith("5"):
                return None
            raise

    async def _passive_port(self) -> int:
        try:
            reply = await self._ask("open a data connection", self._passive)
        except Refused:
            if self._passive == "PASV":
                raise
            self._passive = "PASV"
            return await self._passive_port()
        parse = self._client.parse_epsv_response if self._passive == "EPSV" else self._client.parse_pasv_response
        with contextlib.suppress(ValueError, IndexError):
            if 0 < (port := parse(reply)[1]) < 65536:
                return port
        raise FileError(f"the server named no data port in {reply!r}")

    @contextlib.asynccontextmanager
    async def _data(
        self, doing: str, command: str, path: str | None = None
    ) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
        control = self._client.stream.writer
        # The address in a PASV reply is often wrong behind NAT, and must not steer us to another host.
        host, _, *scope = control.get_extra_info("peername")
        port = await self._passive_port()
        with contextlib.ExitStack() as unused:
            link = unused.enter_context(socket.socket(control.get_extra_info("socket").family))
            link.setblocking(False)
            try:
                async with asyncio.timeout(self._timeout_seconds):
                    await asyncio.get_running_loop().sock_connect(link, (host, port, *scope))
            except OSError as error:
                cause = self._endpoint.explain(error)
                raise FileError(f"cannot open a data connection to port {port}: {cause}") from None
            await self._ask(doing, command, path, expect="1xx")
            unused.pop_all()
        tls = None
        if secured := control.get_extra_info("ssl_object"):
            tls = SSLSessionBoundContext(ssl.PROTOCOL_TLS_CLIENT, context=secured.context, session=secured.session)
        async with asyncio.timeout(self._timeout_seconds):
            name = self._endpoint.host if tls else None
            reader, writer = await asyncio.open_connection(sock=link, ssl=tls, server_hostname=name, limit=_READ_BYTES)
        try:
            try:
                yield reader, writer
            except ConnectionError:
                await self._ask(doing, None)  # its reply says why, such as a full disk
                raise
            writer.close()
            await self._ask(doing, None)
        finally:
            abort(writer.transport)

    async def _receive(self, doing: str, command: str, path: str | None = None) -> AsyncGenerator[bytes, None]:
        async with self._data(doing, command, path) as (reader, _):
            while True:
                async with asyncio.timeout(self._timeout_seconds):
                    block = await reader.read(_READ_BYTES)
                if not block:
                    return
                yield block

    def read(self, path: str, size: int) -> AsyncGenerator[bytes, None]:
        return self._receive(f"send {path}", "RETR", path)

    async def write(self, path: str, blocks: AsyncIterator[bytes]) -> None:
        async with self._data(f"store a file in {posixpath.dirname(path)}", "STOR", path) as (_, writer):
            async for block in blocks:
                for start in range(0, len(block), _WRITE_BYTES):
                    if writer.is_closing():
                        raise ConnectionResetError
                    writer.write(memoryview(block)[start : start + _WRITE_BYTES])
                    async with asyncio.timeout(self._timeout_seconds):
                        await writer.drain()

    async def entries(self, folder: str) -> list[Entry]:
        # Entering the folder keeps LIST from reading its name as a pattern, or listing a missing one as empty.
        await self._ask(f"open the folder {folder}", "CWD", folder)
        if self._has_mlsd:
            try:
                return await self._list(folder, "MLSD")
            except _NegativeReply:
                self._has_mlsd = False
        try:
            return await self._list_with_hidden(folder, "LIST")
        except UnknownForm:
            return await self._list_with_hidden(folder, "NLST")

    async def _list_with_hidden(self, folder: str, command: str) -> list[Entry]:
        try:
            if entries := await self._list(folder, f"{command} -a"):
                return entries
        except _NegativeReply as reply:  # some servers take the option for a file's name
            if reply.status in ("425", "426", "451"):  # it broke off, and the next listing would lack hidden files
                raise
        try:
            return await self._list(folder, command)
        except _NegativeReply as reply:
            if _NOTHING_TO_LIST.search(reply.text):
                return []
            raise

    async def _list(self, folder: str, command: str) -> list[Entry]:
        lines = await self._lines(folder, command)
        reply = self._last_reply.replace(f'"{folder}"', "")
        if command.startswith("NLST"):
            entries = [read_nlst_line(line, folder) for line in lines]
        else:
            entries = list(filter(None, map(read_mlsd_line if command == "MLSD" else read_list_line, lines)))
        self._listed.update(posixpath.join(folder, each.name) for each in entries if each.kind == "unknown")
        if _CUT_SHORT.search(reply):
            raise _CutShort(folder, excerpt(reply, [self._endpoint.password]), entries)
        if _NOT_LISTED.search(reply):
            raise Refused(f"the server refused to list {folder}: {excerpt(reply, [self._endpoint.password])}")
        return entries

    async def _lines(self, folder: str, command: str) -> list[str]:
        lines: list[bytes] = []
        rest = b""
        async with contextlib.aclosing(self._receive(f"list {folder}", command)) as blocks:
            async for block in blocks:
                *whole, rest = (rest + block).split(b"\n")
                lines += whole
                if len(lines) > MAX_FILES or len(rest) > _READ_BYTES:
                    raise FileError(f"the listing of {folder} is too long: the limit is {MAX_FILES:,} entries")
        return [self._decode(line.removesuffix(b"\r")) for line in (*lines, rest) if line.strip()]

    async def stat(self, path: str) -> Entry | None:
        parent, name = posixpath.split(path)
        if (size := await self.size(path)) is not None:
            return Entry(name, "file", size)
        if not name or await self.is_folder(path):
            return Entry(name, "folder")
        if path in self._listed:
            if self._has_size:
                self._unexplained.add(path)
            return Entry(name, "file", UNKNOWN_SIZE)
        # Absent, forbidden and "no SIZE here" can all get the same reply. A listing tells them apart.
        above = await self.stat(parent)
        if above is None or above.kind != "folder":
            return None
        entry = await self._find_in_listing(parent, name)
        if entry and entry.kind == "link":  # which leads nowhere, if SIZE could have told
            return None if self._has_size else Entry(name, "file", UNKNOWN_SIZE)
        return await self.stat(path) if entry and entry.kind == "unknown" else entry

    async def select(self, pattern: str) -> Selection:
        selection = await super().select(pattern)
        for path in self._unexplained.difference(file.path for file in selection.files):
            raise Refused(f"the server refused to open {path}, which may be a folder with files in it")
        return selection

    async def _find_in_listing(self, folder: str, name: str) -> Entry | None:
        try:
            entries = await self.entries(folder)
        except _CutShort as cut:
            entries = cut.entries
            # If SIZE answers for a neighbour, its refusal did mean that the file is absent.
            neighbour = next((each.name for each in entries if each.kind == "file"), None)
            if neighbour is None or await self.size(posixpath.join(folder, neighbour)) is None:
                raise
        return next((each for each in entries if each.name == name), None)

    async def resolve(self, folder: str) -> str:
        await self._ask(f"open the folder {folder}", "CWD", folder)
        return await self._current_folder()

    async def is_folder(self, path: str) -> bool:
        return await self._ask_if_known("CWD", path) is not None

    async def size(self, path: str) -> int | None:
        reply = await self._ask_if_known("SIZE", path)
        return int(reply) if reply and reply.isdecimal() else None

    async def modified(self, path: str) -> datetime | None:
        return read_time(await self._ask_if_known("MDTM", path) or "")

    async def make_folder(self, path: str) -> None:
        await self._ask(f"create the folder {path}", "MKD", path)

    async def rename(self, old: str, new: str) -> None:
        await self._ask(f"rename {old} to {new}", "RNFR", old, expect="350")
        await self._ask(f"rename {old} to {new}", "RNTO", new)

    async def remove(self, path: str) -> None:
        await self._ask(f"delete {path}", "DELE", path)
