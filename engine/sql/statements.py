"""Split SQL into statements, and find the parameters and computed names in each. The rest stays as written."""

import functools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from batonflow.engine.sql.batches import batch_spans, nests_transactions
from batonflow.engine.sql.dialects import DIALECTS, MSSQL, MYSQL, ORACLE, POSTGRESQL, Dialect
from batonflow.engine.sql.masking import line_at, mask
from batonflow.engine.sql.mysql_script import read_mysql
from batonflow.engine.sql.psql_script import read_psql
from batonflow.engine.sql.scripts import Script, Unrunnable
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.sql import QUERY_VERBS

_PATH = r"\w+(?:\.\w+)*"
NAME_SLOT = re.compile(rf"\{{\{{ *({_PATH}) *\}}\}}")
# A colon straight after a word, bracket or quote is a slice, label or JSON pair: `arr[1:n]`.
_PLACE = re.compile(
    rf"""\b(?P<negated>not\s+)?in(?:\s*(?P<open>\()\s*|\s+):(?P<list>{_PATH})(?(open)\s*\))
       | (?<![\w:)\]'"]):(?P<value>{_PATH})(?P<null_test>(?=\s+is\s+(?:not\s+)?null\b))?
       | (?<![\w:)\]'"]):(?P<quoted_value>'+)
       | (?<!\w)(?P<name>\w*(?:\{{\{{[ ]*{_PATH}[ ]*\}}\}}\w*)+)
       | (?P<quoted>"+)
       | (?P<stray>\{{\{{)""",
    re.IGNORECASE | re.VERBOSE,
)
_PSQL_VALUE = re.compile(rf":'{_PATH}'")
# Pasted from a page or typed in a Chinese input method. A database would take them for part of a name.
_ODD_SPACE = re.compile("[\u00a0\u3000]")
_ODD_PUNCTUATION = re.compile("[；，‘’“”]")
_ROUTINE = re.compile(r"\s*create\b[^(;]{0,200}?\b(?:trigger|proc|procedure|function|event|package|type\s+body)\b")
_BLOCK = re.compile(r"\s*(?:declare|if|while|begin(?!\s*(?:;|tran|work\b)))\b")
_SQLITE_TRIGGER = re.compile(r"\s*create\s+(?:temp\w*\s+)?trigger\b.*?(?:;\s*end\b|\Z)", re.DOTALL)
_SETTING = re.compile(r"\s*(?:set|use|pragma)\b")
_MYSQL_SIGNS = re.compile(r"^\s*delimiter\s|`", re.IGNORECASE | re.MULTILINE)
_BEGIN = re.compile(r"(?:begin|start)(?:\s+(?:transaction|tran|work|deferred|immediate))*")
_COMMIT = re.compile(r"(?:commit|end)(?:\s+(?:transaction|tran|work))?")
_TRANSACTION_CONTROL = re.compile(
    r"(?:commit|end|abort|xa|(?:start|prepare)\s+transaction|rollback(?!.*\bto\b)|set\b.*\bautocommit)\b"
    r"|begin(?:\s*$|\s+(?:transaction|tran|work|isolation|read|deferred|immediate|exclusive)\b)",
    re.DOTALL,
)
_UNCOMMITTED = re.compile(
    r"(?:insert|update|delete|merge|replace|load|set|savepoint|release|rollback|(?:create|drop)\s+temporary)\b"
)
_MSSQL_WRITE = re.compile(
    r"(?<![:.@#\w])(?:insert|update|delete|merge|into|exec|execute|commit|next\s+value"
    r"|create|alter|drop|truncate|grant|revoke|deny)\b"
)


@dataclass(frozen=True)
class Parameter:
    """`:path`. One whose role is `in` or `not in` stands for that keyword and its brackets too."""

    path: str
    role: Literal["value", "null test", "in", "not in"] = "value"

    @property
    def takes_list(self) -> bool:
        return self.role in ("in", "not in")


@dataclass(frozen=True)
class ComputedName:
    """A table or column name with `{{path}}` in it."""

    template: str
    quoted: bool


@dataclass(frozen=True)
class Statement:
    parts: tuple[str | Parameter | ComputedName, ...]
    line: int
    verb: str
    is_query: bool
    may_commit: bool  # the database may commit the open transaction when it runs this
    copy_data: str | None = None  # the lines that follow COPY ... FROM STDIN

    @functools.cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(part for part in self.parts if isinstance(part, Parameter))

    def variables(self) -> set[str]:
        """Those that its parameters and computed names read."""
        templates = " ".join(part.template for part in self.parts if isinstance(part, ComputedName))
        paths = [parameter.path for parameter in self.parameters] + NAME_SLOT.findall(templates)
        return {path.partition(".")[0] for path in paths}


def check_sql(text: str) -> None:
    """Raise BadInput if no database could read `text`. Which one will is not known until the node runs."""
    refusals = {}
    for dialect in DIALECTS.values():
        try:
            split_statements(text, dialect)
        except Unrunnable:  # for `check_runnable`, so that a flow stored with it still loads
            return
        except BadInput as refusal:
            refusals[dialect] = refusal
        else:
            return
    raise refusals[MYSQL if _MYSQL_SIGNS.search(text) else POSTGRESQL]


def check_runnable(text: str) -> None:
    """Raise BadInput if `text` needs something of psql or mysql that a node cannot give it."""
    for dialect in (POSTGRESQL, MYSQL):
        try:
            if any(statement.copy_data is not None for statement in split_statements(text, dialect)):
                return
        except Unrunnable:
            raise
        except BadInput:
            continue


@functools.lru_cache(maxsize=512)
def split_statements(text: str, dialect: Dialect, autocommit: bool = False) -> tuple[Statement, ...]:
    text = text.removeprefix("\ufeff")
    if pasted := re.search(r"(?<!\$)\$\{", text):
        raise BadInput(
            f"line {line_at(text, pasted.start())} of the SQL has ${{...}}, but values are never pasted into SQL. "
            "Write :name, with no quotes, for a value, or {{name}} for part of a table or column name. "
            "Compute other values in the `params` input"
        )
    script = _read(_ODD_SPACE.sub("；", text), dialect)
    code = script.code()
    if odd := _ODD_PUNCTUATION.search(code):
        character = unicodedata.name(text[odd.start()]).lower()
        raise BadInput(
            f"line {line_at(text, odd.start())} of the SQL has a {character} outside quotes. Retype it in plain ASCII"
        )
    spans = [(start, end) for start, end in script.spans if code[start:end].strip()]
    nests = dialect is MSSQL and nests_transactions([code[start:end] for start, end in spans])
    if not nests:
        spans = _without_wrapping(spans, code, autocommit)
    if not spans:
        raise BadInput("the SQL has no statement")
    statements, line, counted = [], 1, 0
    for start, end in spans:
        first_word = end - len(code[start:end].lstrip())
        line += text.count("\n", counted, first_word) - text.count("\n", first_word, counted)  # GO may repeat
        counted = first_word
        statement = _statement(text[start:end], code[start:end], line, dialect, nests)
        data = script.copy_data.get(start)
        statements.append(replace(statement, copy_data=text[slice(*data)]) if data else statement)
    return tuple(statements)


def _read(text: str, dialect: Dialect) -> Script:
    if dialect is POSTGRESQL:
        return read_psql(text)
    if dialect is MYSQL:
        return read_mysql(text)
    script = Script(mask(text, dialect))
    script.spans += batch_spans(script.code()) if dialect is MSSQL else _spans(script.code(), dialect)
    return script


def _spans(code: str, dialect: Dialect) -> Iterator[tuple[int, int]]:
    block_end = dialect.block_end and re.compile(rf"^[ \t]*{dialect.block_end}[ \t]*$", re.MULTILINE)
    start = 0
    while start < len(code):
        is_block = bool(_ROUTINE.match(code, start) or _BLOCK.match(code, start))
        end = len(code) if is_block and block_end else _semicolon(code, start)
        after = end + 1
        if block_end and (line := block_end.search(code, start, end)):
            end, after = line.span()
        yield start, end
        start = after


def _semicolon(code: str, start: int) -> int:
    """Where the statement at `start` ends. A SQLite trigger keeps its semicolons until its END."""
    trigger = _SQLITE_TRIGGER.match(code, start)
    found = code.find(";", trigger.end() if trigger else start)
    return len(code) if found < 0 else found


def _without_wrapping(spans: list[tuple[int, int]], code: str, autocommit: bool) -> list[tuple[int, int]]:
    """The node is one transaction already, so a BEGIN and COMMIT around all but its settings add nothing."""
    work = [span for span in spans if not _SETTING.match(code, *span)]
    dropped = []
    if work and not autocommit and _BEGIN.fullmatch(code[slice(*work[0])].strip()):
        dropped.append(work[0])
    if work and _COMMIT.fullmatch(code[slice(*work[-1])].strip()):
        dropped.append(work[-1])
    return [span for span in spans if span not in dropped]


def _statement(text: str, code: str, line: int, dialect: Dialect, nests: bool) -> Statement:
    words = code.strip().lstrip("( \n")
    if _TRANSACTION_CONTROL.match(words) and not (nests and words.startswith(("begin", "commit"))):
        raise BadInput(
            f"line {line} of the SQL begins or ends a transaction, which is the node's job. "
            "Remove it. A node is one transaction, or one for each statement if `autocommit` is set"
        )
    verb = re.split(r"\W", words, maxsplit=1)[0]
    # SQL Server has no read-only transaction and needs no semicolon before a write.
    is_query = verb in QUERY_VERBS and not (dialect is MSSQL and _MSSQL_WRITE.search(words))
    may_commit = (dialect.ddl_commits or dialect is MSSQL) and not (verb in QUERY_VERBS or _UNCOMMITTED.match(words))
    binds = not (dialect is ORACLE and verb == "create")  # :new and :old belong to a trigger
    return Statement(tuple(_parts(text, code, line, binds)), line, verb, is_query, may_commit)


def _parts(text: str, code: str, line: int, binds: bool) -> Iterator[str | Parameter | ComputedName]:
    taken = 0
    for place in _PLACE.finditer(code):
        part: Parameter | ComputedName
        source = text[place.start() : place.end()]
        if place["stray"]:
            raise BadInput(f"the statement at line {line} has {{{{ without a variable's name and }}}} after it")
        if place["name"]:
            part = ComputedName(source, quoted=False)
        elif place["quoted"] and NAME_SLOT.search(source):
            part = ComputedName(source[1:-1], quoted=True)
        elif place["list"] and binds:
            part = Parameter(text[slice(*place.span("list"))], "not in" if place["negated"] else "in")
        elif place["value"] and binds:
            part = Parameter(source[1:], "value" if place["null_test"] is None else "null test")
        elif place["quoted_value"] and binds and _PSQL_VALUE.fullmatch(source):
            part = Parameter(source[2:-1])
        else:
            continue
        yield text[taken : place.start()]
        yield part
        taken = place.end()
    yield text[taken:]
