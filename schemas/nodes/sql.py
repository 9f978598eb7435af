import functools
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta

from batonflow.schemas.nodes.base import NodeInputs, described
from batonflow.schemas.sentences import say

QUERY_VERBS = frozenset({"select", "with", "values", "table", "show"})
_EXPORT_NAME = re.compile(r".*\.(?:xlsx|(?:csv|tsv|txt|dat)(?:\.gz)?)", re.IGNORECASE | re.DOTALL)
_OTHER_FORMAT = re.compile(r".*\.(?:xls\w?|ods|dbf|pdf|json|xml|zip|7z|rar|tar|tgz|bz2|xz|zst)(?:\.gz)?", re.IGNORECASE)
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_LAYOUT_INPUTS = ("delimiter", "header", "widths", "widths_in", "line_ending", "exact")

# A rough reading that suits every dialect. A mistake is harmless: the connector checks each statement again with the
# database's own rules, and the database refuses a write in a read-only transaction.
_NOT_CODE = re.compile(
    r"""--[^\n]*|^[ \t]*\#[^\n]*|/\*.*?(?:\*/|\Z)|'[^']*'|"[^"]*"|`[^`]*`|(?<!\w)(\$\w*\$).*?(?:\1|\Z)""",
    re.DOTALL | re.MULTILINE,
)
_BOUND_NAME = re.compile(r"(?:(?<![:\w])(:)'?|\{\{\s*)([^\W\d]\w*)(?:\.(\w+))?")
_WRITE_IN_WITH = re.compile(r"[()]\s*(?:insert|update|delete|merge|replace)\s+[^\s(]")


def bound_names(sql: str, *, values_only: bool = False) -> list[tuple[str, str]]:
    """The variable and field of each `:name.field` and `{{name.field}}`, even in quotes, as no dialect is known."""
    return [(name, field) for colon, name, field in _BOUND_NAME.findall(sql) if colon or not values_only]


@functools.lru_cache(512)
def _has_only_queries(sql: str) -> bool:
    for statement in _NOT_CODE.sub(" _ ", sql).lower().split(";"):
        verb = re.search(r"[a-z]+", statement)
        if verb and (verb[0] not in QUERY_VERBS or (verb[0] == "with" and _WRITE_IN_WITH.search(statement))):
            return False
    return True


def delimiter_named(written: str) -> str:
    """A tab or blank goes by a name, since an input of only blanks counts as not given. XML holds no other controls."""
    if code := re.fullmatch(r"(?:\\x|0x|\\u00)([0-7][0-9a-f])", written.lower()):
        return chr(int(code[1], 16))
    return _DELIMITER_NAMES.get(written.lower(), written)


def delimiter_problems(written: str) -> Iterator[str]:
    delimiter = delimiter_named(written)
    if delimiter and (len(delimiter) > 1 or delimiter in '"\r\n\0'):
        yield say(r"`delimiter` is one character other than a quote, a code such as \x01, or the word tab or space")


def export_problems(file: str, delimiter: str, has_widths: bool) -> Iterator[str]:
    if not _EXPORT_NAME.fullmatch(file):
        if _OTHER_FORMAT.fullmatch(file):
            yield say("`file` must end in .csv or .xlsx, or in .tsv, .txt or .dat. Add .gz to compress a text file")
        elif not (delimiter or has_widths):
            yield say("the name of `file` does not show its format. End it in .csv, or set `delimiter` or `widths`")
    if file.lower().endswith(".xlsx") and (delimiter or has_widths):
        yield say("an xlsx file takes no `delimiter` or `widths`")
    if delimiter and has_widths:
        yield say("give `delimiter` or `widths`, not both")
    yield from delimiter_problems(delimiter)


class SqlInputs(NodeInputs):
    """Runs SQL statements in one transaction. The result is the last one's rows, or the number of rows written."""

    node_type = "sql"

    connection: Annotated[str, described("The name of a database connection")]
    sql: Annotated[
        str, described("Statements. :name binds a value, and {{name}} is part of a name", "sql", multiline=True)
    ] = ""
    params: Annotated[dict[str, Any] | None, described("More values to bind, as a JSON object", "json")] = None
    shape: Annotated[Literal["value", "row", "rows"], described("One value, one map or a list of maps")] = "rows"
    limit: Annotated[Annotated[int, Meta(gt=0)] | None, described("Take only the first so many rows")] = None
    rows: Annotated[list[Any] | None, described("Run the last statement once for each of these", "json")] = None
    file: Annotated[
        str | None, described("Stream the rows to this .csv, .tsv, .txt, .dat or .xlsx file. Add .gz for gzip", "path")
    ] = None
    encoding: Annotated[str, described("Of a CSV file. By default UTF-8, marked for Excel unless it is ASCII")] = ""
    delimiter: Annotated[str, described("Between a file's values: one character, or the word tab or space")] = ""
    header: Annotated[bool, described("Begin the file with the names of the columns")] = True
    widths: Annotated[
        list[Annotated[int, Meta(gt=0, le=1_000_000)]] | None,
        described("For a fixed-width file, each column's width, such as [6, 20, 12]", "json"),
    ] = None
    widths_in: Annotated[Literal["characters", "bytes"], described("What the widths count")] = "characters"
    line_ending: Annotated[Literal["crlf", "lf"], described("What ends each line of the file")] = "crlf"
    exact: Annotated[bool, described("Write text unchanged, for a program and not a spreadsheet")] = False
    writes: Annotated[bool, described("Let a select change data, as through a function")] = False
    autocommit: Annotated[bool, described("Run with no transaction, as VACUUM must")] = False
    set_variables: Annotated[bool, described("With shape value or row, set a variable for each column")] = False
    into: Annotated[str, described("Variables to set to the result, with commas between")] = ""
    text_parameter: Annotated[str, described("A parameter whose stored text is the SQL", "literal")] = ""

    @classmethod
    def check(cls, written: Mapping[str, str]) -> Iterator[str]:
        if "sql" not in written and "text_parameter" not in written:
            yield say("the input '{field}' is required", field="sql")
        if "rows" in written and "file" in written:
            yield say("`rows` and `file` cannot be used together, because a batch returns no rows")
        file = written.get("file", "").strip()
        delimiter = written.get("delimiter", "").strip()
        if file:  # what an expression gives is checked when the node runs
            name = "any.csv" if file.endswith(("}", "}.gz")) else file
            yield from export_problems(name, "," if "{" in delimiter else delimiter, "widths" in written)
        else:
            yield from (say("`{name}` needs `file`", name=name) for name in _LAYOUT_INPUTS if name in written)
        if written.get("set_variables", "").strip() == "true" and written.get("shape", "rows").strip() == "rows":
            yield say("`set_variables` needs the shape `value` or `row`")

    @classmethod
    def touches_files(cls, written: Mapping[str, str]) -> bool:
        return "file" in written

    def safe_to_repeat(self) -> bool:
        """True exactly when the connector runs everything in a read-only transaction."""
        return not (self.writes or self.autocommit) and _has_only_queries(self.sql)

    def uses_variables(self) -> bool:
        return ":" in self.sql or "{{" in self.sql or bool(self.text_parameter)

    def may_read(self, variable: str) -> bool:
        return variable in self.sql or bool(self.text_parameter)

    def secret_names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in bound_names(self.sql, values_only=True)))

    def connection_name(self) -> str:
        return self.connection
