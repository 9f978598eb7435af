"""Parameters: the variables that a run starts with."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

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
    value: Annotated[Any, Meta(description="The default. A secret's is stored encrypted and never shown")] = None
    description: str = ""
    required: Annotated[bool, Meta(description="A run that has no value for it does not start")] = False
    format: Annotated[str | None, Meta(description="Dates and times: a pattern such as yyyyMMdd")] = None
    calendar: Annotated[str | None, Meta(description="Dates: the calendar in which T-1 is counted")] = None
    connection: Annotated[str | None, Meta(description="sql: the database to ask")] = None
    shape: Annotated[
        Literal["value", "row", "rows"] | None, Meta(description="One value, one map or a list of maps")
    ] = None
    project: Annotated[
        str | None, Meta(description="Shared ones: only the jobs in and below this project may list it")
    ] = None
