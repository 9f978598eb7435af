"""A stand-in for SQL Server that speaks enough of MS-TDS for the real driver. It runs no SQL."""

import contextlib
import re
import select
import socket
import socketserver
import struct
import threading

from tests.support.servers import HOST
from tests.support.tds_values import COLLATION, INTEGER, TEXT, TYPES, utf16

_BATCH, _REPLY, _ATTENTION, _LOGIN, _PRELOGIN = 0x01, 0x04, 0x06, 0x10, 0x12
_MORE, _FAILED, _COUNTED, _STOPPED = 0x01, 0x02, 0x10, 0x20
_PAYLOAD = 4088
_VERSION = bytes([15, 0, 7, 208])
_HOUSEKEEPING = re.compile(r"SET ARITHABORT|use |BEGIN TRAN$|\s*if @@trancount >|if object_id\('tempdb")

WAIT = b"wait"  # in a reply: the statement works until the client stops it
HANG_UP = b"hang up"


def _token(kind: int, body: bytes) -> bytes:
    return struct.pack("<BH", kind, len(body)) + body


def done(count: int | None = None, status: int = _MORE) -> bytes:
    return struct.pack("<BHHQ", 0xFD, status | (0 if count is None else _COUNTED), 0, count or 0)


def rows(columns: dict[str, str], *values) -> bytes:
    """A result whose columns have these names and types."""
    types = [TYPES[declared] for declared in columns.values()]
    data = struct.pack("<BH", 0x81, len(columns))
    for name, (info, _, _) in zip(columns, types, strict=True):
        data += struct.pack("<IH", 0, 1) + info + bytes([len(name)]) + utf16(name)
    for row in values:
        data += b"\xd1"
        for cell, (_, length, encode) in zip(row, types, strict=True):
            data += struct.pack(length, len(encoded := encode(cell))) + encoded
    return data + done(len(values))


def _message(kind: int, number: int, state: int, severity: int, text: str) -> bytes:
    head = struct.pack("<IBBH", number, state, severity, len(text))
    return _token(kind, head + utf16(text) + b"\0\0" + struct.pack("<I", 1))


def printed(text: str) -> bytes:
    return _message(0xAB, 0, 1, 0, text) + done()


def error(text: str, state: int = 1) -> bytes:
    return _message(0xAA, 50000, state, 16, text) + done(status=_MORE | _FAILED)


class SqlServer(socketserver.ThreadingTCPServer):
    """A context manager. `replies` maps a piece of SQL to the parts of its reply, and anything else writes one row.

    `catalogue` maps a quoted name to its columns. `batches` has what was sent, apart from the session's own upkeep.
    """

    daemon_threads = True

    def __init__(self):
        super().__init__((HOST, 0), _Session)
        self.url = f"mssql://batch:secret@{HOST}:{self.server_address[1]}/books"
        self.replies: dict[str, list[bytes]] = {}
        self.catalogue: dict[str, dict[str, str]] = {}
        self.day_first = False
        self.batches: list[str] = []
        self.waiting = threading.Event()
        self.stops = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def answer(self, sql: str) -> list[bytes]:
        if sql.startswith("select isdate"):
            return [rows({"": INTEGER}, [not self.day_first])]
        if "sys.columns" in sql and (name := re.search(r"object_id\(N'(.*)'\)", sql)):
            return [rows({"name": TEXT, "type": TEXT}, *self.catalogue.get(name[1], {}).items())]
        if not _HOUSEKEEPING.match(sql):
            self.batches.append(sql)
        return next((reply for piece, reply in self.replies.items() if piece in sql), [done(1)])


class _Session(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while True:
                self._answer(*self._receive())

    def _answer(self, kind: int, data: bytes):
        if kind == _PRELOGIN:  # the version, and no encryption
            self._send(bytes([0, 0, 11, 0, 6, 1, 0, 17, 0, 1, 0xFF]) + _VERSION + b"\0\0\x02")
        elif kind == _LOGIN:
            accepted = _token(0xAD, b"\x01\x74\x00\x00\x04\x04" + utf16("test") + _VERSION)
            self._send(_token(0xE3, b"\x07\x05" + COLLATION + b"\0") + accepted + done(status=0))
        elif kind == _ATTENTION:
            self._send(done(status=_STOPPED))
        elif kind == _BATCH:
            self._run(data[struct.unpack_from("<I", data)[0] :].decode("utf-16le"))

    def _run(self, sql: str):
        reply = b""
        for part in self.server.answer(sql):
            if part is HANG_UP:
                raise ConnectionAbortedError
            if part is WAIT:
                self._send(reply, is_last=False)
                self.server.waiting.set()
                select.select([self.request], [], [], 60)
                self.server.stops += 1
                return
            reply += part
        self._send(reply[:-12] + bytes([reply[-12] & ~_MORE]) + reply[-11:])  # the last DONE promises no more

    def _receive(self) -> tuple[int, bytes]:
        data = b""
        while len(head := self.request.recv(8, socket.MSG_WAITALL)) == 8:
            kind, status, length = struct.unpack_from(">BBH", head)
            data += self.request.recv(length - 8, socket.MSG_WAITALL) if length > 8 else b""
            if status & 1:
                return kind, data
        raise ConnectionResetError

    def _send(self, data: bytes, is_last: bool = True):
        for start in range(0, len(data), _PAYLOAD):
            part = data[start : start + _PAYLOAD]
            ends = is_last and start + _PAYLOAD >= len(data)
            self.request.sendall(struct.pack(">BBHHBB", _REPLY, ends, len(part) + 8, 0, 1, 0) + part)
