"""What transfers need from a server, whichever protocol it speaks."""

import hashlib
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass
from datetime import datetime

from batonflow.connectors.endpoints import Endpoint
from batonflow.connectors.file_patterns import TEMPORARY_PREFIX, FileError, Selection, Tree, select
from batonflow.schemas.connections import Connection
from batonflow.schemas.nodes.script import encoding_problems
from batonflow.schemas.tasks import TaskAssignment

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


# The names that files have while they are being written.
DEFAULT_PATTERN = TEMPORARY_PREFIX + "{id}.part"
SET_ASIDE = ".old"  # added to a temporary name, for the file that is being replaced

_PLACEHOLDER = re.compile(r"(\{name}|\{id})")
_SHAPES = {"{name}": ".+", "{id}": r"[0-9a-f]{16}-\d+"}


@dataclass(frozen=True)
class TemporaryNames:
    """Each attempt has its own {id}, because one that was given up for lost may still be writing."""

    pattern: str
    assignment: TaskAssignment

    def current(self, name: str) -> str:
        return self._of(name, self.assignment.attempt)

    def earlier(self, name: str) -> set[str]:
        """Those that earlier attempts may have left."""
        return {self._of(name, attempt) for attempt in range(1, self.assignment.attempt)}

    def _of(self, name: str, attempt: int) -> str:
        assignment = self.assignment
        visit = hashlib.sha256(f"{assignment.run_id}/{assignment.node_id}/{assignment.visit}".encode()).hexdigest()[:16]
        return self.pattern.format(name=name, id=f"{visit}-{attempt}")


def pattern_of(connection: Connection) -> str | None:
    """None if files are stored straight under their own names."""
    pattern = (connection.temporary_name or "").strip() or DEFAULT_PATTERN
    return None if pattern.lower() == "none" else pattern


def shape_of(pattern: str) -> re.Pattern[str]:
    """Matches every name that the pattern can give."""
    parts = [_SHAPES.get(part) or re.escape(part) for part in _PLACEHOLDER.split(pattern)]
    return re.compile("".join(parts) + (f"(?:{re.escape(SET_ASIDE)})?" if "{id}" in pattern else ""))
