"""Reading the replies that browsers and curl read, whose headers aiohttp's parser would refuse."""

import re
from typing import Any

from aiohttp.client_proto import ResponseHandler

_LONGEST_HEAD = 2**20
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_INTERIM = re.compile(rb"HTTP/\S+ 1")
_NAME = rb"[\w!#$%&'*+.^`|~-]++"
_SLOPPY_LINE = re.compile(rb"\n(?!%b:|[ \t])([^\n]*)" % _NAME)
_SPACED_HEADER = re.compile(rb"(%b)[ \t]+(:.*)" % _NAME)
_REPEATED_LENGTH = re.compile(rb"\n(content-length:[^\r\n]*+)\r?(?=(?s:.*)\n\1\r?(?:\n|\Z))", re.IGNORECASE)


class TidyingHandler(ResponseHandler):
    """Closes the gap in `Name : value`, and drops a line that is no header or that repeats the Content-Length."""

    _head: bytes | None = None  # what has come of it so far; None once the body has begun

    def set_response_params(self, **parameters: Any) -> None:
        self._head = b""
        super().set_response_params(**parameters)

    def data_received(self, data: bytes) -> None:
        if self._head is None or not data:
            super().data_received(data)
            return
        data, self._head = self._head + data, None
        end = _END_OF_HEAD.search(data)
        if not b"HTTP/".startswith(data[:5]) or (end is None and len(data) > _LONGEST_HEAD):
            super().data_received(data)  # for the parser to refuse
        elif end is None:
            self._head = data
        elif _INTERIM.match(data):
            super().data_received(data[: end.end()])
            self._head = b""
            self.data_received(data[end.end() :])
        else:
            head, tidied = _SLOPPY_LINE.subn(_tidied, data[: end.start()])
            head, repeats = _REPEATED_LENGTH.subn(b"", head)
            super().data_received(head + data[end.start() :] if tidied or repeats else data)


def _tidied(line: re.Match[bytes]) -> bytes:
    header = _SPACED_HEADER.fullmatch(line[1])
    return b"\n" + header[1] + header[2] if header else b""
