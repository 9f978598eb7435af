"""Oracle's types, and the type that each value is bound with. The driver would bind every time as a DATE."""

import datetime
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from batonflow.engine.sql.conversion import ColumnType, column_type, convert
from batonflow.schemas.errors import BadInput

ZONED_FORMAT = 'YYYY-MM-DD"T"HH24:MI:SS.FF6TZH:TZM'

# By Oracle's name without its size: the kind, and the driver's name for the type where it would guess another.
_TYPES = {
    "DATE": ("timestamp", "DATE"),  # it has a time of day
    "TIMESTAMP": ("timestamp", "TIMESTAMP"),
    "TIMESTAMP WITH TIME ZONE": ("timestamptz", ""),
    "TIMESTAMP WITH LOCAL TIME ZONE": ("timestamptz", ""),
    "FLOAT": ("decimal", ""),
    "BINARY_FLOAT": ("float", "BINARY_FLOAT"),
    "BINARY_DOUBLE": ("float", "BINARY_DOUBLE"),
    "BINARY_INTEGER": ("integer", ""),
    "PL/SQL PLS INTEGER": ("integer", ""),
    "PL/SQL BOOLEAN": ("boolean", ""),
    "CHAR": ("text", "CHAR"),  # only so is it compared with its padding ignored, as a literal is
    "NCHAR": ("text", "NCHAR"),
    "NVARCHAR2": ("text", "NVARCHAR"),
    "NCLOB": ("text", "LONG_NVARCHAR"),
    "LONG": ("text", ""),
    "RAW": ("binary", ""),
    "LONG RAW": ("binary", ""),
    "INTERVAL DAY TO SECOND": ("text", ""),
}


@dataclass(frozen=True)
class OracleType(ColumnType):
    """A column's type, with Oracle's own details."""

    name: str = ""
    bound_as: str = ""


class Bound(NamedTuple):
    """A value, and the type that it is bound with."""

    value: Any
    type: str = ""  # what follows DB_TYPE_ in the driver's name for it
    call: str = ""  # SQL to put around its placeholder, which is {}


def oracle_type(declared: str, scale: int | None, zone: str) -> OracleType:
    name = re.sub(r"\(\d+\)", "", declared)
    kind, bound_as = _TYPES.get(name) or (column_type(name).kind, "")
    scale = 0 if name == "DATE" else scale
    return OracleType(kind, scale, zone=zone, is_single=name == "BINARY_FLOAT", name=name, bound_as=bound_as)


def to_argument(value: Any, column: ColumnType) -> Bound:
    argument = convert(value, column)
    if not isinstance(column, OracleType):
        return Bound(argument)
    if column.kind == "timestamptz":  # the driver would write the clock's time and call it UTC
        text = argument and argument.isoformat(timespec="microseconds")
        return Bound(text, call=f"to_timestamp_tz({{}}, '{ZONED_FORMAT}')")
    if column.name == "INTERVAL DAY TO SECOND":
        return Bound(argument, call="to_dsinterval({})")
    if isinstance(argument, datetime.datetime) and argument.microsecond:
        return Bound(argument, "TIMESTAMP")
    return Bound(argument, column.bound_as)


def check_date_literals(sql: str, code: str) -> None:
    """The session's format starts with the year, and Oracle would take '30-SEP-25' for a day in the year 30."""
    for literal in re.finditer(r"'\d\d?-[A-Za-z]{3}-\d\d'(?!\s*,\s*')", sql):
        if code[literal.start() : literal.end()] == "'" * len(literal[0]):
            raise BadInput(f"the date {literal[0]} needs a format: write to_date({literal[0]}, 'DD-MON-RR')")
