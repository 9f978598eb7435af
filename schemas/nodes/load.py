import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from batonflow.schemas.nodes.base import NodeInputs, described
from batonflow.schemas.nodes.script import check_encoding
from batonflow.schemas.nodes.sql import bound_names

Count = Annotated[int, Meta(ge=0)]
FewLines = Annotated[int, Meta(ge=0, le=10_000)]
HeaderRows = Annotated[int, Meta(ge=1, le=50)]
_OF_A_FILE: tuple[str, ...] = ("encoding", "delimiter", "sheet", "skip", "skip_last", "header", "null", "trim")
_OF_A_FILE += ("header_rows", "allow_empty")


class LoadInputs(NodeInputs):
    """Loads a file, or a query's rows, into a table: all or nothing. The result has `rows` and `rejected`."""

    node_type = "load"

    connection: Annotated[str, described("The name of a database connection")]
    table: Annotated[str, described("The table that takes the rows")]
    file: Annotated[str, described("A file or pattern: text, .xlsx or .dbf, plain or in .gz or .zip", "path")] = ""
    columns: Annotated[
        dict[str, int | str] | None,
        described("For each column, a header name, a position, or a range such as 1-8 or bytes 1-8", "json"),
    ] = None
    values: Annotated[dict[str, Any] | None, described("More columns, each with one value for all rows", "json")] = None
    before: Annotated[str, described("SQL to run first, in the same transaction", "sql", multiline=True)] = ""
    mode: Annotated[Literal["append", "upsert"], described("Add every row, or update those whose key exists")] = (
        "append"
    )
    key: Annotated[str | list[str], described("For upsert, the columns that identify a row, with commas between")] = ""
    # These two cannot be null, or an expression that finds nothing would turn the check off.
    expect_rows: Annotated[Count | UnsetType, described("How many rows must be loaded")] = UNSET
    expect_sum: Annotated[dict[str, Decimal] | UnsetType, described("What each column must add up to", "json")] = UNSET
    max_rejected: Annotated[Count, described("How many bad rows may be set aside in a file")] = 0
    encoding: Annotated[str, described("Of the file, such as gbk. By default UTF-8")] = ""
    delimiter: Annotated[str, described("One character, or tab or space. By default the header shows it")] = ""
    sheet: Annotated[str, described("The name or number of a workbook's sheet")] = ""
    header: Annotated[Literal["true", "false"] | None, described("Whether a row names the columns")] = None
    header_rows: Annotated[HeaderRows | None, described("How many rows the header has. The first has the names")] = None
    skip: Annotated[FewLines | None, described("How many lines to leave out at the top")] = None
    skip_last: Annotated[FewLines | None, described("How many rows to leave out at the end")] = None
    allow_empty: Annotated[bool, described("Take a file with nothing in it as having no rows")] = False
    date_format: Annotated[str, described("How dates are written, such as dd/MM/yyyy")] = ""
    decimal: Annotated[Literal[".", ","] | None, described("The decimal mark")] = None
    null: Annotated[str, described("Text that stands for no value, such as NULL")] = ""
    trim: Annotated[bool, described("Remove the spaces around each value")] = False
    source: Annotated[str, described("Instead of a file, the connection to read from")] = ""
    query: Annotated[str, described("The select to run on the source", "sql")] = ""

    @classmethod
    def check(cls, written: Mapping[str, str]) -> Iterator[str]:
        if ("source" in written) != ("query" in written):
            yield "`source` and `query` go together"
        elif ("file" in written) == ("source" in written):
            yield "give either `file`, or `source` and `query`"
        elif "source" in written:
            yield from (f"`{name}` is for a file, and not for a query" for name in _OF_A_FILE if name in written)
        mode = written.get("mode", "append").strip().lower()
        if "{" not in mode and (mode == "upsert") != ("key" in written):
            yield "the mode `upsert` and `key` go together"
        yield from check_encoding(written)

    @classmethod
    def touches_files(cls, written: Mapping[str, str]) -> bool:
        return "file" in written or "max_rejected" in written

    def has_control_totals(self) -> bool:
        return self.expect_rows is not UNSET or bool(self.expect_sum)

    def key_names(self) -> list[str]:
        names = re.split("[,，]", self.key) if isinstance(self.key, str) else self.key
        return [name.strip() for name in names if name.strip()] if self.mode == "upsert" else []

    def uses_variables(self) -> bool:
        return bool(bound_names(f"{self.before} {self.query}"))

    def secret_names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in bound_names(f"{self.before} {self.query}", values_only=True)))

    def connection_name(self) -> str:
        return self.connection

    def source_name(self) -> str | None:
        return self.source or None

    def connection_names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.connection, self.source))))
