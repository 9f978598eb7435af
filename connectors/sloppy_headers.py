"""Reading the replies that browsers and curl read, whose headers aiohttp's parser would refuse."""

import asyncio
import re
from typing import cast

_LONGEST_HEAD = 2**20
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_INTERIM = re.compile(rb"HTTP/\S+ 1")
_NAME = rb"[\w!#$%&'*+.^`|~-]++"
_SLOPPY_LINE = re.compile(rb"\n(?!%b:|[ \t])([^\n]*)" % _NAME)
_SPACED_HEADER = re.compile(rb"(%b)[ \t]+(:.*)" % _NAME)
_REPEATED_LENGTH = re.compile(rb"\n(content-length:[^\r\n]*+)\r?(?=(?s:.*)\n\1\r?(?:\n|\Z))", re.IGNORECASE)


def tidy_next_reply(transport: asyncio.Transport) -> None:
    if not isinstance(protocol := transport.get_protocol(), _Tidying):
        transport.set_protocol(protocol := _Tidying(cast(asyncio.Protocol, protocol)))
    protocol.head = b""


class _Tidying(asyncio.Protocol):
    """Closes the gap in `Name : value`, and drops a line that is no header or that repeats the Content-Length."""

    def __init__(self, client: asyncio.Protocol) -> None:
        self._client = client
        self.head: bytes | None = None  # what has come of it so far; None once the body has begun

    def data_received(self, data: bytes) -> None:
        pass_on = self._client.data_received
        if self.head is None:
            pass_on(data)
            return
        data, self.head = self.head + data, None
        end = _END_OF_HEAD.search(data)
        if not b"HTTP/".startswith(data[:5]) or (end is None and len(data) > _LONGEST_HEAD):
            pass_on(data)  # for the parser to refuse
        elif end is None:
            self.head = data
        elif _INTERIM.match(data):
            pass_on(data[: end.end()])
            self.head = b""
            self.data_received(data[end.end() :])
        else:
            head, tidied = _SLOPPY_LINE.subn(_tidied, data[: end.start()])
            head, repeats = _REPEATED_LENGTH.subn(b"", head)
            pass_on(head + data[end.start() :] if tidied or repeats else data)

    def eof_received(self) -> bool | None:
        return self._client.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._client.connection_lost(exc)

    def pause_writing(self) -> None:
        self._client.pause_writing()

    def resume_writing(self) -> None:
        self._client.resume_writing()


def _tidied(line: re.Match[bytes]) -> bytes:
    header = _SPACED_HEADER.fullmatch(line[1])
    return b"\n" + header[1] + header[2] if header else b""
