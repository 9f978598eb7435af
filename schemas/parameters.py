"""Parameters: the variables that a run starts with."""

from typing import Any, Literal

import msgspec

ParameterType = Literal[
    "string",
    "boolean",
    "integer",
    "decimal",
    "date",
    "time",
    "datetime",
    "list",
    "map",
    "sql",
    "snippet",
    "trade_date",
    "secret",
]


class Parameter(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    type: ParameterType
    value: Any = None
    description: str = ""
    calendar: str | None = None
    connection: str | None = None
