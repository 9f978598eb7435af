"""Moves the contents of a folder's history between two executors.

The receiver asks for a few batches at a time, so memory stays flat and NATS is never flooded. A batch that is lost or
fails its checksum is asked for again, and a content gets its name only once it is whole.
"""

import asyncio
import contextlib
import secrets
import zlib
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from pathlib import Path

from batonflow.actors.background import stop_if_cancelled
from batonflow.actors.executor.open_folders import holding, in_thread
from batonflow.schemas.errors import BadInput, Conflict, NotFound, Unavailable
from batonflow.schemas.limits import MIB
from batonflow.schemas.messages.files import SendPieces
from batonflow.services.messaging.router import Router
from batonflow.storage.run_files import disk
from batonflow.storage.run_files.history import History
from batonflow.storage.run_files.records import Change, FilesLost

_BATCH_BYTES = 2 * MIB
_BATCH_PIECES = 256
_AHEAD = 4  # batches that an executor has asked for at once
_TRIES = 5
_OFFER_SECONDS = 60  # since it was last used

Piece = tuple[str, int, int]
Finder = Callable[[str], Path]


class Transfers:
    """Both sides: what this executor offers, and its fetching of what others offer."""

    def __init__(self, router: Router) -> None:
        self._router = router
        self._offers: dict[str, tuple[Finder, asyncio.TimerHandle]] = {}
        self._room = asyncio.Semaphore(_AHEAD)
        router.serve(SendPieces, self._send)

    def offer(self, find: Finder, ticket: str = "") -> str:
        """Whoever has the ticket may read the files that `find` names."""
        ticket = ticket or secrets.token_hex(16)
        if ticket in self._offers:
            self._offers[ticket][1].cancel()
        self._offers[ticket] = find, asyncio.get_running_loop().call_later(_OFFER_SECONDS, self._offers.pop, ticket)
        return ticket

    async def _send(self, request: SendPieces) -> int:
        if request.ticket not in self._offers:
            raise NotFound("those files are no longer on offer")
        if any(min(piece[1:]) < 0 for piece in request.pieces) or _length(request.pieces) > _BATCH_BYTES:
            raise BadInput("that is not a batch")
        find = self._offers[request.ticket][0]
        self.offer(find, request.ticket)
        try:
            data, checksum = await asyncio.to_thread(_read, find, request.pieces)
        except (FilesLost, OSError) as error:
            raise Conflict(f"on {self._router.me.host}, {error}") from None
        self._router.send_stream(request.server, request.stream, data)
        return checksum

    async def read(self, server: str, ticket: str, name: str, start: int, end: int) -> bytes:
        if end <= start:
            return b""
        async with contextlib.aclosing(self._receive(server, ticket, [(name, start, end - start)])) as batches:
            return b"".join([data async for _, data in batches])

    async def fetch(self, server: str, ticket: str, history: History, changes: list[Change]) -> None:
        """Get those of the contents that the history lacks. Unavailable means that beginning again may work."""
        if not (changes := await in_thread(history.lacking, changes)):
            return
        async with holding(history.path / "receiving"):
            lacking = {change.content: change for change in await in_thread(history.lacking, changes)}
            wanted = [(name, 0, change.size) for name, change in lacking.items()]
            async with contextlib.aclosing(self._receive(server, ticket, wanted)) as batches:
                async for pieces, data in batches:
                    await in_thread(_write, history, lacking, pieces, data)
                    stop_if_cancelled()

    async def _receive(
        self, server: str, ticket: str, wanted: list[Piece]
    ) -> AsyncGenerator[tuple[list[Piece], bytes], None]:
        asked: deque[tuple[list[Piece], asyncio.Task[bytes]]] = deque()
        try:
            for pieces in _batches(wanted):
                asked.append((pieces, asyncio.create_task(self._ask(server, ticket, pieces))))
                if len(asked) > _AHEAD:
                    yield asked[0][0], await asked.popleft()[1]
            while asked:
                yield asked[0][0], await asked.popleft()[1]
        finally:
            for _, task in asked:
                if not task.cancel() and not task.cancelled():
                    task.exception()  # it is of no more interest

    async def _ask(self, server: str, ticket: str, pieces: list[Piece]) -> bytes:
        router = self._router
        async with self._room:
            for _ in range(_TRIES):
                if server not in router.peers.others:
                    break
                stream = secrets.randbits(63)
                parts = router.streams[stream] = []
                try:
                    checksum = await router.ask(SendPieces(router.me.server, stream, ticket, pieces), 0, server)
                except Unavailable:
                    continue
                except NotFound:
                    break
                except Conflict as error:
                    raise FilesLost(str(error)) from None
                finally:
                    del router.streams[stream]
                data = b"".join(parts)
                if len(data) == _length(pieces) and await asyncio.to_thread(zlib.crc32, data) == checksum:
                    return data
        raise Unavailable(f"server {server} has stopped sending the run's files")


def _length(pieces: Iterable[Piece]) -> int:
    return sum(length for _, _, length in pieces)


def _batches(wanted: list[Piece]) -> Iterator[list[Piece]]:
    batch: list[Piece] = []
    room = _BATCH_BYTES
    for name, offset, left in wanted:
        while True:
            length = min(left, room)
            batch.append((name, offset, length))
            offset, left, room = offset + length, left - length, room - length
            if not room or len(batch) == _BATCH_PIECES:
                yield batch
                batch, room = [], _BATCH_BYTES
            if not left:
                break
    if batch:
        yield batch


def _read(find: Finder, pieces: list[Piece]) -> tuple[bytes, int]:
    parts = []
    for name, offset, length in pieces:
        with disk.open_file(find(name)) as file:
            file.seek(offset)
            parts.append(file.read(length))
    data = b"".join(parts)
    if len(data) != _length(pieces):
        raise FilesLost("a file of the run is shorter than its history says")
    return data, zlib.crc32(data)


def _write(history: History, changes: dict[str, Change], pieces: list[Piece], data: bytes) -> None:
    """Pieces come in order, so one file holds the content that is on its way, and a crash leaves no other behind."""
    partial, rest = history.path / "partial", memoryview(data)
    for name, offset, length in pieces:
        if not offset:
            disk.unlink(partial)
        with disk.open_file(partial, "ab") as file:
            file.write(rest[:length])
        change, rest = changes[name], rest[length:]
        if offset + length == change.size:
            if change.kind == "large":  # it is linked into folders, and known by its size and time
                disk.set_times_and_mode(partial, change.modified, change.mode)
            disk.replace(partial, history.path / name)
