"""Turn a variable's value into a column's type, refusing whatever would not arrive whole."""

import base64
import datetime
import math
import re
import zoneinfo
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_NUMBER_DIGITS
from batonflow.schemas.values import as_text, encode_json

_KINDS = {
    "integer": r"(?:tiny|small|medium|big)?int(?:eger|[248])?|oid|xid8?|year",
    "decimal": r"numeric|decimal|number",
    "float": r"float[48]?|double|real",
    "boolean": r"bool(?:ean)?",
    "date": r"date",
    "timestamp": r"timestamp|(?:small)?datetime2?",
    "timestamptz": r"timestamptz|datetimeoffset",
    "binary": r"bytea|(?:tiny|medium|long)?blob|(?:var)?binary",
    "text": r"n?(?:var|bp)?char2?|(?:tiny|medium|long|n)?text|n?clob|enum|set",
    "json": r"jsonb?",
    "time": r"time",
}
_NUMBER = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,9})?")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?:[T ]?(\d.*))?")
_FRACTION_OF_SECOND = re.compile(r"(?::\d\d|\d{6})[.,](\d+)")
_DATE_OR_OFFSET = re.compile(r"\d\s*[-+/Zz]")
_JSON_TEXT = re.compile(r'[\ufeff\s]*(?:[{\[]|"(?:[^"\\]|\\.)*+"\s*\Z)')  # any other text is a JSON string
_SQLITE_DIGITS = "a number of at most 15 digits. SQLite keeps longer ones only in a TEXT column"
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class ColumnType:
    kind: str = "unknown"
    scale: int | None = None  # the decimal places that the column keeps, of a number or of a second
    is_array: bool = False
    zone: str = ""  # the database session's, for a time that has no offset
    verbatim: re.Pattern[str] | None = None  # the database's own words for values that Python lacks, such as infinity
    fields: tuple[tuple[str, "ColumnType"], ...] = ()  # of a composite
    compared: bool = False  # the value is only compared with the column, and not stored in it
    point: str = "."  # the decimal point of PostgreSQL's money, which follows the locale
    is_single: bool = False  # a float of 32 bits


def column_type(declared: str, otherwise: str = "unknown") -> ColumnType:
    """Read a type as a database names it, such as `decimal(12,2)` or `int4[]`."""
    declared = declared.lower()
    name = re.split(r"\W", declared, maxsplit=1)[0]
    kind = next((kind for kind, names in _KINDS.items() if re.fullmatch(names, name)), otherwise)
    scale = None
    if kind in ("decimal", "float"):
        scale = re.search(r",\s*(-?\d+)\)", declared)
    elif kind in ("time", "timestamp", "timestamptz"):
        scale = re.search(r"\((\d)\)", declared)
    return ColumnType(kind, int(scale[1]) if scale else None, declared.endswith("[]"), is_single=name == "float4")


def convert(value: Any, column: ColumnType) -> Any:
    """Raises BadInput, whose message is what the value should have been."""
    if value is None:
        return None
    if column.is_array:
        return _array(value, column)
    if column.verbatim and isinstance(value, str) and column.verbatim.fullmatch(value):
        return float(value) if column.kind in ("float", "sqlite number", "sqlite real") else value
    return _CONVERTERS[column.kind](value, column)


def _array(value: Any, column: ColumnType) -> list[Any]:
    if isinstance(value, str) and value.startswith(("{", "[")):
        raise BadInput("a list, and not the text of one")
    element = replace(column, is_array=False)
    nested = element if column.kind == "json" else column
    items = value if isinstance(value, list) else [value]
    return [convert(item, nested if isinstance(item, list) else element) for item in items]


def _composite(value: Any, column: ColumnType) -> dict[str, Any] | str:
    if isinstance(value, str):
        return value
    if not isinstance(value, dict) or value.keys() != dict(column.fields).keys():
        raise BadInput("a map of exactly these fields: " + ", ".join(name for name, _ in column.fields))
    converted = {}
    for name, field in column.fields:
        try:
            converted[name] = convert(value[name], replace(field, zone=column.zone))
        except BadInput as wanted:
            raise BadInput(f"a map whose {name} is {wanted}") from None
    return converted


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
    if column.scale is not None and 10 ** max(column.scale, 0) % number.as_integer_ratio()[1]:
        raise BadInput(f"a number with at most {column.scale} decimal places. Use round() in the SQL to allow rounding")
    if column.scale is not None and column.scale < 0 and int(number) % 10**-column.scale:
        raise BadInput(f"a multiple of {10**-column.scale}. Use round() in the SQL to allow rounding")
    return number


def _money(value: Any, column: ColumnType) -> str:
    """A number, or the database's own text, such as $1,234.50."""
    text = as_text(value).strip()
    if _NUMBER.fullmatch(text):
        return as_text(_decimal(text, column)).replace(".", column.point)
    if places := re.search(re.escape(column.point) + r"(\d+)", text):
        _decimal("0." + places[1], column)
    return text


def _float(value: Any, column: ColumnType) -> float:
    number = float(_decimal(value, column))
    if math.isinf(number):
        raise BadInput("a number that a floating-point column can hold")
    return number


def native_number(number: Decimal) -> int | float | None:
    """The 64-bit integer or float that reads back as `number`, if there is one."""
    if Decimal(repr(float(number))) == number and abs(number) < 2**53:
        return int(number) if number.as_tuple().exponent == 0 else float(number)
    if number == int(number) and -(2**63) <= number < 2**63:
        return int(number)
    return float(number) if Decimal(repr(float(number))) == number else None


def _sqlite_number(value: Any, column: ColumnType) -> int | float:
    if (number := native_number(_number(value))) is None:
        raise BadInput(_SQLITE_DIGITS)
    return number


def _sqlite_real(value: Any, column: ColumnType) -> float:
    number = _float(value, column)
    if Decimal(repr(number)) != _number(value):
        raise BadInput(_SQLITE_DIGITS)
    return number


def _sqlite_other(value: Any, column: ColumnType) -> Any:
    """For a column such as STRING, UUID or DATETIME, in which SQLite keeps whatever looks like a number as one."""
    if isinstance(value, list | dict):
        return as_text(value)
    if isinstance(value, str) and _NUMBER.fullmatch(value.strip()):
        if str(native_number(_number(value))) != value:
            raise BadInput("text that SQLite will not turn into a number. Declare the column as TEXT")
    elif isinstance(value, int | Decimal):
        return _sqlite_number(value, column)
    return value


def _boolean(value: Any, column: ColumnType) -> bool:
    if (truth := _BOOLEANS.get(as_text(value).strip().lower())) is None:
        raise BadInput("true or false")
    return truth


def _check_seconds(value: Any, column: ColumnType) -> None:
    kept = 6 if column.scale is None else min(column.scale, 6)
    fraction = _FRACTION_OF_SECOND.search(as_text(value))
    if fraction and len(fraction[1].rstrip("0")) > kept:
        raise BadInput(f"a time with at most {kept} decimal places of a second")


def _time(value: Any, column: ColumnType) -> Any:
    if isinstance(value, list | dict) or _DATE_OR_OFFSET.search(as_text(value)):
        raise BadInput("a time of day, with no date or offset")
    if isinstance(value, str) and re.fullmatch(r"\d{4}", value):  # MySQL would read minutes and seconds
        return f"{value[:2]}:{value[2:]}"
    if re.fullmatch(r"[1-9]\d{0,3}", as_text(value)):
        raise BadInput("a time such as 15:00, as these digits may be hours and minutes, or minutes and seconds")
    if column.scale is not None:
        _check_seconds(value, column)
    return value


def _json(value: Any, column: ColumnType) -> str:
    return value if isinstance(value, str) and _JSON_TEXT.match(value) else encode_json(value).decode()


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
    _check_seconds(value, column)
    if moment.tzinfo:
        raise BadInput("a time with no offset, because the column has no time zone")
    return moment


def _timestamptz(value: Any, column: ColumnType) -> datetime.datetime:
    moment = _moment(value)
    _check_seconds(value, column)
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
    "money": _money,
    "float": _float,
    "sqlite integer": lambda value, column: _sqlite_number(_integer(value, column), column),
    "sqlite number": _sqlite_number,
    "sqlite real": _sqlite_real,
    "sqlite other": _sqlite_other,
    "boolean": _boolean,
    "date": _date,
    "timestamp": _timestamp,
    "timestamptz": _timestamptz,
    "time": _time,
    "binary": _binary,
    "composite": _composite,
    "json": _json,
    "text": lambda value, column: as_text(value),
    "unknown": lambda value, column: as_text(value) if isinstance(value, list | dict) else value,
}
