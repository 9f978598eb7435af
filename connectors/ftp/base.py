"""What transfers need from a server, whichever protocol it speaks."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from datetime import datetime

from batonflow.connectors.endpoints import Endpoint
from batonflow.connectors.file_patterns import FileError, Selection, Tree, select
from batonflow.connectors.ftp.temporary_names import DEFAULT_PATTERN, pattern_of, shape_of
from batonflow.schemas.nodes.script import encoding_problems

UNKNOWN_SIZE = -1  # of a file on an FTP server that has no SIZE command and lists only names


class Refused(FileError):
    """The server said no, and the session can carry on."""


class Session(Tree, ABC):
    """One login. Paths are absolute, and every wait ends at the connection's timeout."""

    home: str  # where relative paths start

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._timeout_seconds = endpoint.connection.timeout
        self._encoding = endpoint.connection.encoding
        if any(encoding_problems(self._encoding)):
            raise FileError(f"`encoding` is {self._encoding!r}, which is no known encoding", "bad_connection")

    def _encode(self, path: str) -> bytes:
        if "\0" in path:
            raise FileError(f"the path {path!r} holds a NUL character", "bad_path")
        try:
            return path.encode(self._encoding)
        except UnicodeEncodeError:
            cause = f"{path!r} cannot be written in {self._encoding}, the connection's `encoding`"
            raise FileError(cause, "bad_path") from None

    def _decode(self, name: bytes) -> str:
        """One name in another encoding must not hide the others, so it is an error only once it is selected."""
        return name.decode(self._encoding, "surrogateescape")

    async def select(self, pattern: str) -> Selection:
        """The files that `pattern` names, without those that are still being uploaded."""
        selection = await select(self, self.home, pattern)
        if selection.single:
            return selection
        unfinished = shape_of(pattern_of(self._endpoint.connection) or DEFAULT_PATTERN)
        return Selection([file for file in selection.files if not unfinished.fullmatch(posixpath.basename(file.path))])

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def close(self, *, politely: bool) -> None:
        """Never raises, and does not wait for the server."""

    @abstractmethod
    async def is_folder(self, path: str) -> bool:
        """Needs no listing, which drop boxes forbid."""

    @abstractmethod
    async def size(self, path: str) -> int | None:
        """None if the server does not tell."""

    @abstractmethod
    async def modified(self, path: str) -> datetime | None: ...

    @abstractmethod
    def read(self, path: str, size: int) -> AsyncGenerator[bytes, None]:
        """The content of a file that was last seen with `size` bytes."""

    @abstractmethod
    async def write(self, path: str, blocks: AsyncIterator[bytes]) -> None: ...

    @abstractmethod
    async def make_folder(self, path: str) -> None: ...

    @abstractmethod
    async def rename(self, old: str, new: str) -> None:
        """Some servers refuse if `new` exists."""

    @abstractmethod
    async def remove(self, path: str) -> None: ...
