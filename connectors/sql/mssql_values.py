"""SQL Server's types, and values written so that it reads them unchanged.

pymssql puts each value into the statement as a literal, so these are the server's rules for literals.
"""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from batonflow.engine.sql.conversion import ColumnType, column_type, convert
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import as_text

_KINDS = {
    "money": "decimal",
    "smallmoney": "decimal",
    "bit": "boolean",
    "image": "binary",
    "timestamp": "binary",  # the old name of rowversion
    "xml": "text",
}
_DECLARED = re.compile(r"(\w*)\((-?\d+),(\d+)\) ?(\d*)")
_FRACTION = re.compile(r"(?<=:\d\d:\d\d)[.,](\d+)")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d[:.\d]*)?")
_LINE_CONTINUATION = re.compile(r"\\(\r?\n)")
_MOST_PLACES = 7


@dataclass(frozen=True)
class MssqlType(ColumnType):
    """A column's type, with SQL Server's own details."""

    name: str = ""
    size: int = -1  # of text and binary, or -1 for no limit
    places: int = 0  # of a second
    code_page: str = ""


class Cast(NamedTuple):
    """A value that is sent as text, for the server to cast."""

    text: str
    type: str


def mssql_type(declared: str, zone: str) -> MssqlType:
    """Read `name(size,scale)`, with a code page after it for text that is not Unicode."""
    parts = _DECLARED.fullmatch(declared)
    assert parts
    name, size, scale = parts[1], int(parts[2]), int(parts[3])
    kind = _KINDS.get(name) or column_type(name).kind
    is_sized = name.endswith(("char", "binary")) and size > 0
    return MssqlType(
        kind,
        scale if kind == "decimal" else None,
        zone=zone,
        is_single=name == "real",
        name=name,
        size=size if is_sized else -1,
        places=scale,
        code_page=parts[4],
    )


def to_argument(value: Any, column: ColumnType, *, day_first: bool) -> Any:
    """`day_first` says that the session would take 2025-09-03 for 9 March, as British and German logins do."""
    if value is None:
        return None
    if not isinstance(column, MssqlType):
        if day_first and isinstance(value, str) and (date := _ISO_DATE.fullmatch(value)):
            return Cast(value, "datetime2" if date[1] else "date")
        return _literal(convert(value, column))
    if column.kind in ("time", "timestamp", "timestamptz"):
        return _time(as_text(value), column)
    argument = convert(value, column)
    if not column.compared and isinstance(argument, str | bytes):
        _check_fits(argument, column)
    return _literal(argument)


def _literal(value: Any) -> Any:
    if isinstance(value, bytes):
        return bytearray(value)  # pymssql writes bytes that look like ASCII as text
    if not isinstance(value, str):
        return value
    if "\0" in value:
        raise BadInput("text with no NUL character, which the SQL Server driver cannot send")
    # T-SQL drops a backslash and the line break after it, even inside quotes, so it is given a spare pair.
    return _LINE_CONTINUATION.sub(r"\\\\\1\1", value)


def _check_fits(value: str | bytes, column: MssqlType) -> None:
    """The server stores ? for what a code page lacks, and cuts a procedure's argument to its size, both in silence."""
    if isinstance(value, bytes):
        size = len(value)
    elif column.code_page:
        try:
            size = len(value.rstrip(" ").encode("utf-8" if column.code_page == "65001" else f"cp{column.code_page}"))
        except UnicodeEncodeError:
            raise BadInput(f"text that code page {column.code_page} can hold. Other text needs nvarchar") from None
    else:
        size = len(value.rstrip(" ").encode("utf-16le")) // 2
    if size > column.size >= 0:
        raise BadInput(f"short enough for {column.name}({column.size})")


def _time(text: str, column: MssqlType) -> str | Cast:
    """ISO 8601 with a T, the one form that every language reads alike. Python's times lack the seventh place."""
    fraction = found[1].rstrip("0") if (found := _FRACTION.search(text)) else ""
    whole = convert(_FRACTION.sub("", text), dataclasses.replace(column, scale=0))
    if len(fraction) > _MOST_PLACES:
        raise BadInput(f"a time with at most {_MOST_PLACES} decimal places of a second")
    if column.kind == "time":
        written = text.replace(",", ".")
    else:
        iso = whole.isoformat()
        written = iso[:19] + (f".{fraction:0<3}" if fraction else "") + iso[19:]
    if column.name == "smalldatetime":
        fits, wanted = not (fraction or whole.second), "in whole minutes"
    elif column.name == "datetime":
        fits, wanted = len(fraction) < 3 or fraction[2:] in ("3", "7"), "whose milliseconds end in 0, 3 or 7"
    else:
        fits, wanted = len(fraction) <= column.places, f"with at most {column.places} decimal places of a second"
    if fits:
        return written
    if column.compared:  # as text it would be rounded first, and 23:59:59.999 would take in the next day
        return Cast(written, "datetime2" if column.kind == "timestamp" else column.name)
    raise BadInput(
        f"a time {wanted}, as {column.name} keeps no more. Cast it to datetime2 in the SQL to allow rounding"
    )
