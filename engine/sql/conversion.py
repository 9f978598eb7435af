"""Turn a variable's value into a column's type, refusing whatever would not arrive whole."""

import base64
import datetime
import math
import re
import zoneinfo
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from schemas.errors import BadInput
from schemas.limits import MAX_NUMBER_DIGITS
from schemas.values import as_text

_KINDS = {
    "integer": r"(?:tiny|small|medium|big)?int(?:eger|[248])?|oid|year",
    "decimal": r"numeric|decimal|number",
    "float": r"float[48]?|double|real",
    "boolean": r"bool(?:ean)?",
    "date": r"date",
    "timestamp": r"timestamp|(?:small)?datetime2?",
    "timestamptz": r"timestamptz|datetimeoffset",
    "binary": r"bytea|(?:tiny|medium|long)?blob|(?:var)?binary",
    "text": r"n?(?:var|bp)?char2?|(?:tiny|medium|long|n)?text|n?clob|enum|jsonb?",
}
_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,9})?")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?:[T ]?(\d.*))?")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class ColumnType:
    kind: str = "unknown"
    scale: int | None = None  # the decimal places that the column keeps
    is_array: bool = False
    zone: str = ""  # the database session's, for a time that has no offset


def column_type(declared: str, otherwise: str = "unknown") -> ColumnType:
    """Read a type as a database names it, such as `decimal(12,2)` or `int4[]`."""
    declared = declared.lower()
    name = re.split(r"\W", declared, maxsplit=1)[0]
    kind = next((kind for kind, names in _KINDS.items() if re.fullmatch(names, name)), otherwise)
    scale = re.search(r",\s*(\d+)\)", declared) if kind == "decimal" else None
    return ColumnType(kind, int(scale[1]) if scale else None, declared.endswith("[]"))


def convert(value: Any, column: ColumnType) -> Any:
    """Raises BadInput, whose message is what the value should have been."""
    if not column.is_array or value is None:
        return None if value is None else _CONVERTERS[column.kind](value, column)
    items = value if isinstance(value, list) else [value]
    element = ColumnType(column.kind, column.scale, zone=column.zone)
    return [convert(item, column if isinstance(item, list) else element) for item in items]


def _number(value: Any) -> Decimal:
    if isinstance(value, Decimal | int):
        return Decimal(value)
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        number = Decimal(value)
        if abs(number.adjusted()) < MAX_NUMBER_DIGITS:
            return number
    raise BadInput("a number")


def _integer(value: Any, column: ColumnType) -> int:
    if type(value) is int:
        return value
    number = _number(value)
    if number != int(number):
        raise BadInput("a whole number")
    return int(number)


def _decimal(value: Any, column: ColumnType) -> Decimal:
    number = _number(value)
    if column.scale is not None and len(format(number, "f").partition(".")[2].rstrip("0")) > column.scale:
        raise BadInput(f"a number with at most {column.scale} decimal places. Use round() in the SQL to allow rounding")
    return number


def _float(value: Any, column: ColumnType) -> float:
    number = float(_number(value))
    if math.isinf(number):
        raise BadInput("a number that a floating-point column can hold")
    return number


def native_number(number: Decimal) -> int | float | None:
    """The 64-bit integer or float that reads back as `number`, if there is one."""
    if Decimal(repr(float(number))) == number and abs(number) < 2**53:
        return int(number) if number.as_tuple().exponent == 0 else float(number)
    return int(number) if number == int(number) and -(2**63) <= number < 2**63 else None


def _sqlite_number(value: Any, column: ColumnType) -> int | float:
    if (number := native_number(_number(value))) is None:
        raise BadInput("a number of at most 15 digits. SQLite keeps longer ones only in a TEXT column")
    return number


def _boolean(value: Any, column: ColumnType) -> bool:
    if (truth := _BOOLEANS.get(as_text(value).strip().lower())) is None:
        raise BadInput("true or false")
    return truth


def _moment(value: Any) -> datetime.datetime:
    try:
        if parts := _YEAR_FIRST.fullmatch(as_text(value).strip()):
            day = datetime.date(int(parts[1]), int(parts[2] or parts[4]), int(parts[3] or parts[5]))
            # Two or four more digits would make a Unix time pass for a date.
            if not parts[0].isdecimal() or len(parts[0]) in (8, 14):
                clock = re.sub(r"^(\d:)", r"0\1", parts[6] or "00:00")
                return datetime.datetime.combine(day, datetime.time.fromisoformat(clock))
    except ValueError:
        pass
    raise BadInput("a date such as 2025-09-30 or 20250930")


def _date(value: Any, column: ColumnType) -> datetime.date:
    moment = _moment(value)
    if moment.time() != datetime.time():
        raise BadInput("a date with no time of day")
    return moment.date()


def _timestamp(value: Any, column: ColumnType) -> datetime.datetime:
    moment = _moment(value)
    if moment.tzinfo:
        raise BadInput("a time with no offset, because the column has no time zone")
    return moment


def _timestamptz(value: Any, column: ColumnType) -> datetime.datetime:
    moment = _moment(value)
    try:
        return moment if moment.tzinfo else moment.replace(tzinfo=zoneinfo.ZoneInfo(column.zone))
    except (ValueError, zoneinfo.ZoneInfoNotFoundError):
        raise BadInput("a time with an offset, such as 2025-09-30T15:00+08:00") from None


def _binary(value: Any, column: ColumnType) -> bytes:
    try:
        return base64.b64decode(value, validate=True)
    except (ValueError, TypeError):
        raise BadInput("base64 text, because the column is binary") from None


_CONVERTERS: dict[str, Callable[[Any, ColumnType], Any]] = {
    "integer": _integer,
    "decimal": _decimal,
    "float": _float,
    "sqlite number": _sqlite_number,
    "boolean": _boolean,
    "date": _date,
    "timestamp": _timestamp,
    "timestamptz": _timestamptz,
    "binary": _binary,
    "text": lambda value, column: as_text(value),
    "unknown": lambda value, column: as_text(value) if isinstance(value, list | dict) else value,
}
