"""Reads requests' bodies, within limits on their size, their time, and the memory that all uploads take together."""

import asyncio
import contextlib
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator
from typing import cast

from aiohttp import web

from batonflow.schemas.errors import BadInput, Overloaded, Refusal, TooLarge
from batonflow.schemas.limits import MAX_REQUEST_BYTES, MIB
from batonflow.schemas.sentences import say
from batonflow.transport.http.connections import Connection

SMALL_BODY_BYTES = 16_384  # all that a caller with no credential may send. Such a body never waits for room
UPLOAD_BYTES = 2 * MAX_REQUEST_BYTES  # for each tenant, and for callbacks
MOST_WAITING_UPLOADS = 200
SILENCE_SECONDS = 30
_GRACE_SECONDS = 2  # while other uploads wait for room, one that is older than this must keep up the least speed
_LEAST_BYTES_A_SECOND = MIB


class Stalled(Refusal):
    """The client stopped sending its request."""

    status = 408


class _Room:
    """The memory for one tenant's uploads, given out in order of arrival."""

    def __init__(self) -> None:
        self._used = 0
        self._freed = asyncio.Event()
        self._line = asyncio.Lock()
        self.waiting = 0

    @contextlib.asynccontextmanager
    async def reserved(self, size: int) -> AsyncIterator[None]:
        if self.waiting >= MOST_WAITING_UPLOADS:
            raise Overloaded(say("too many large requests are being sent at once. Try again shortly"))
        self.waiting += 1
        try:
            async with self._line:
                while self._used + size > UPLOAD_BYTES:
                    self._freed.clear()
                    await self._freed.wait()
        finally:
            self.waiting -= 1
        self._used += size
        try:
            yield
        finally:
            self._used -= size
            self._freed.set()


class Bodies:
    """One server's uploads."""

    def __init__(self) -> None:
        self._rooms: defaultdict[str, _Room] = defaultdict(_Room)

    async def read(self, request: web.Request, tenant: str, most_bytes: int, most_unpacked: int = 0) -> bytes:
        """The whole body, decompressed. It may then have `most_unpacked` bytes, if that is given."""
        declared = request.content_length
        if declared and declared > most_bytes:
            raise _too_large(most_bytes)
        if request.content.is_eof():  # all of it is in memory already
            data = request.content.read_nowait()
        elif (declared or most_bytes) <= SMALL_BODY_BYTES:
            data = await _receive(request, most_bytes, None)
        else:
            room = self._rooms[tenant]
            async with room.reserved(declared or most_bytes):
                data = await _receive(request, most_bytes, room)
        if coding := request.headers.get("Content-Encoding"):
            most_bytes = most_unpacked or most_bytes
            data = _decompressed(data, coding.lower(), most_bytes)
        if len(data) > most_bytes:
            raise _too_large(most_bytes)
        return data


BODIES = web.AppKey("bodies", Bodies)


async def _receive(request: web.Request, most_bytes: int, room: _Room | None) -> bytes:
    clock, connection, data = asyncio.get_running_loop().time, cast(Connection, request.protocol), bytearray()
    began_s = heard_s = clock()
    while not request.content.at_eof():
        connection.listener.note_silent(connection)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                data += await request.content.readany()
            connection.listener.note_heard(connection)
            heard_s = clock()
        if len(data) > most_bytes:
            raise _too_large(most_bytes)
        if request.content.is_eof():
            continue
        if clock() - heard_s >= SILENCE_SECONDS:
            raise Stalled(
                say(
                    "nothing more of the request's body came for {silence_seconds} seconds",
                    silence_seconds=SILENCE_SECONDS,
                )
            )
        if room and room.waiting and len(data) < (clock() - began_s - _GRACE_SECONDS) * _LEAST_BYTES_A_SECOND:
            raise Stalled(say("the request's body came too slowly while others waited. Send it again"))
    connection.listener.note_heard(connection)
    return bytes(data)


def _decompressed(data: bytes, coding: str, most_bytes: int) -> bytes:
    if coding == "identity":
        return data
    if coding not in ("gzip", "deflate"):
        raise BadInput(
            say(
                "the Content-Encoding {coding} is not supported. Use gzip, or leave the header out", coding=repr(coding)
            )
        )
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # either one's header
    with contextlib.suppress(zlib.error):
        data = stream.decompress(data, most_bytes + 1)
    if len(data) <= most_bytes and (not stream.eof or stream.unused_data):
        raise BadInput(say("the body is not one whole {coding} stream, as its Content-Encoding says", coding=coding))
    return data


def _too_large(most_bytes: int) -> TooLarge:
    limit = f"{most_bytes // MIB} MiB" if most_bytes >= MIB else f"{most_bytes:,} bytes"
    return TooLarge(say("the request is over the limit of {limit}", limit=limit))
