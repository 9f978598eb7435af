"""SQL Server's types for the stand-in: how a literal is read, and how a value is sent back (MS-TDS 2.2.5.5)."""

import datetime
import re
import struct
import uuid
from decimal import Decimal

COLLATION = b"\x09\x04\xd0\x00\x34"
_TICKS = 10**7  # in a second


def utf16(text: str) -> bytes:
    return text.encode("utf-16le")


def read_literal(literal: str) -> str | bytes | Decimal:
    if literal.startswith("0x"):
        return bytes.fromhex(literal[2:])
    if quoted := re.fullmatch(r"N?'((?:[^']|'')*)'", literal):
        return re.sub(r"\\\r?\n", "", quoted[1].replace("''", "'"))  # a backslash continues the line
    return Decimal(literal)


def _time(text: str) -> bytes:
    clock, _, fraction = text.partition(".")
    hours, minutes, seconds = map(int, clock.split(":"))
    return (((hours * 60 + minutes) * 60 + seconds) * _TICKS + int(fraction.ljust(7, "0"))).to_bytes(5, "little")


def _date(text: str) -> bytes:
    return (datetime.date.fromisoformat(text).toordinal() - 1).to_bytes(3, "little")


def _datetime2(text: str) -> bytes:
    day, clock = text.split("T")
    return _time(clock) + _date(day)


def _datetimeoffset(text: str) -> bytes:
    moment = datetime.datetime.fromisoformat(text)
    minutes = moment.utcoffset() // datetime.timedelta(minutes=1)
    return _datetime2(moment.astimezone(datetime.UTC).isoformat()[:-6]) + struct.pack("<h", minutes)


def _datetime(text: str) -> bytes:
    since = datetime.datetime.fromisoformat(text) - datetime.datetime(1900, 1, 1)
    return struct.pack("<iI", since.days, since.seconds * 300 + round(since.microseconds * 300 / 10**6))


def _scaled(number: Decimal, scale: int) -> int:
    numerator, denominator = number.as_integer_ratio()
    return numerator * 10**scale // denominator


def _money(number: Decimal) -> bytes:
    return struct.pack("<iI", *divmod(_scaled(number, 4), 2**32))


def _decimal(number: Decimal) -> bytes:
    return bytes([number >= 0]) + abs(_scaled(number, 10)).to_bytes(16, "little")


# By the catalogue's description: the type's TYPE_INFO, the format of a value's length, and its bytes.
TYPES = {
    "bigint(8,0)": (b"\x26\x08", "B", lambda number: struct.pack("<q", int(number))),
    "bit(1,0)": (b"\x68\x01", "B", lambda number: bytes([int(number)])),
    "decimal(17,10)": (b"\x6a\x11\x26\x0a", "B", _decimal),
    "money(8,4)": (b"\x6e\x08", "B", _money),
    "float(8,0)": (b"\x6d\x08", "B", lambda number: struct.pack("<d", number)),
    "date(3,0)": (b"\x28", "B", _date),
    "time(5,7)": (b"\x29\x07", "B", _time),
    "datetime(8,3)": (b"\x6f\x08", "B", _datetime),
    "datetime2(8,7)": (b"\x2a\x07", "B", _datetime2),
    "datetimeoffset(10,7)": (b"\x2b\x07", "B", _datetimeoffset),
    "uniqueidentifier(16,0)": (b"\x24\x10", "B", lambda text: uuid.UUID(text).bytes_le),
    "nvarchar(4000,0)": (b"\xe7\x40\x1f" + COLLATION, "<H", utf16),
    "varbinary(8000,0)": (b"\xa5\x40\x1f", "<H", bytes),
}
INTEGER, TEXT = "bigint(8,0)", "nvarchar(4000,0)"
