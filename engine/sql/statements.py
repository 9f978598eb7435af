"""Split SQL into statements, and find the parameters and computed names in each. The rest stays as written."""

import functools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from engine.sql.batches import batch_spans, nests_transactions
from engine.sql.dialects import DIALECTS, MSSQL, ORACLE, Dialect
from engine.sql.masking import line_at, mask
from schemas.errors import BadInput
from schemas.nodes.sql import QUERY_VERBS

_PATH = r"\w+(?:\.\w+)*"
NAME_SLOT = re.compile(rf"\{{\{{ *({_PATH}) *\}}\}}")
# A colon straight after a word, bracket or quote is a slice, label or JSON pair: `arr[1:n]`.
_PLACE = re.compile(
    rf"""\b(?P<negated>not\s+)?in(?:\s*(?P<open>\()\s*|\s+):(?P<list>{_PATH})(?(open)\s*\))
       | (?<![\w:)\]'"]):(?P<value>{_PATH})(?P<null_test>(?=\s+is\s+(?:not\s+)?null\b))?
       | (?<!\w)(?P<name>\w*(?:\{{\{{[ ]*{_PATH}[ ]*\}}\}}\w*)+)
       | (?P<quoted>"+)
       | (?P<stray>\{{\{{)""",
    re.IGNORECASE | re.VERBOSE,
)
# Pasted from a page or typed in a Chinese input method. A database would take them for part of a name.
_ODD_SPACE = re.compile("[\u00a0\u3000]")
_ODD_PUNCTUATION = re.compile("[；，‘’“”]")
_ROUTINE = re.compile(r"\s*create\b[^(;]{0,200}?\b(?:trigger|proc|procedure|function|event|package|type\s+body)\b")
_BLOCK = re.compile(r"\s*(?:declare|if|while|begin(?!\s*(?:;|tran|work\b)))\b")
_ANONYMOUS_ROUTINE = re.compile(r"\s*begin\s+not\s+atomic")
_NESTING = re.compile(r";|(?<![.:\w])(?:begin|case|end(?:\s+(?:if|loop|while|repeat|for|case))?)\b")
_BEGIN = re.compile(r"(?:begin|start)(?:\s+(?:transaction|tran|work|deferred|immediate))*")
_COMMIT = re.compile(r"(?:commit|end)(?:\s+(?:transaction|tran|work))?")
_TRANSACTION_CONTROL = re.compile(
    r"(?:commit|end|abort|xa|(?:start|prepare)\s+transaction|rollback(?!.*\bto\b)|set\b.*\bautocommit)\b"
    r"|begin(?:\s*$|\s+(?:transaction|tran|work|isolation|read|deferred|immediate|exclusive)\b)",
    re.DOTALL,
)
_UNCOMMITTED = re.compile(
    r"(?:insert|update|delete|merge|replace|set|savepoint|release|rollback|(?:create|drop)\s+temporary)\b"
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

    @functools.cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(part for part in self.parts if isinstance(part, Parameter))


def check_sql(text: str) -> None:
    """Raise BadInput if no database could run `text`. Which one will is not known until the node runs."""
    refusals = []
    for dialect in DIALECTS.values():
        try:
            split_statements(text, dialect)
        except BadInput as refusal:
            refusals.append(refusal)
        else:
            return
    raise refusals[0]


@functools.lru_cache(maxsize=512)
def split_statements(text: str, dialect: Dialect, autocommit: bool = False) -> tuple[Statement, ...]:
    text = text.removeprefix("\ufeff")
    if pasted := re.search(r"(?<!\$)\$\{", text):
        raise BadInput(
            f"line {line_at(text, pasted.start())} of the SQL has ${{...}}, but values are never pasted into SQL. "
            "Write :name, with no quotes, for a value, or {{name}} for part of a table or column name. "
            "Compute other values in the `params` input"
        )
    # Lower-casing ASCII alone keeps every position.
    code = re.sub("[A-Z]+", lambda word: word[0].lower(), mask(_ODD_SPACE.sub("；", text), dialect))
    if odd := _ODD_PUNCTUATION.search(code):
        character = unicodedata.name(text[odd.start()]).lower()
        raise BadInput(
            f"line {line_at(text, odd.start())} of the SQL has a {character} outside quotes. Retype it in plain ASCII"
        )
    spans = [(start, end) for start, end in _spans(code, dialect) if _runs(text[start:end], code[start:end], dialect)]
    nests = dialect is MSSQL and nests_transactions([code[start:end] for start, end in spans])
    # The node is one transaction already, so a BEGIN and COMMIT around it add nothing.
    if spans and not (autocommit or nests) and _BEGIN.fullmatch(code[slice(*spans[0])].strip()):
        del spans[0]
    if spans and not nests and _COMMIT.fullmatch(code[slice(*spans[-1])].strip()):
        del spans[-1]
    if not spans:
        raise BadInput("the SQL has no statement")
    statements, line, counted = [], 1, 0
    for start, end in spans:
        first_word = end - len(code[start:end].lstrip())
        line += text.count("\n", counted, first_word) - text.count("\n", first_word, counted)  # GO may repeat
        counted = first_word
        statements.append(_statement(text[start:end], code[start:end], line, dialect, nests))
    return tuple(statements)


def _runs(text: str, code: str, dialect: Dialect) -> bool:
    return bool(code.strip()) or (dialect.sqlglot_name == "mysql" and text.lstrip().startswith("/*!"))


def _spans(code: str, dialect: Dialect) -> Iterator[tuple[int, int]]:
    if dialect is MSSQL:
        yield from batch_spans(code)
        return
    block_end = dialect.block_end and re.compile(rf"^[ \t]*{dialect.block_end}[ \t]*$", re.MULTILINE)
    start = 0
    while start < len(code):
        is_block = bool(_ROUTINE.match(code, start) or _BLOCK.match(code, start))
        end = len(code) if is_block and block_end else _semicolon(code, start, is_block)
        after = end + 1
        if block_end and (line := block_end.search(code, start, end)):
            end, after = line.span()
        yield start, end
        start = after


def _semicolon(code: str, start: int, is_block: bool) -> int:
    """Where the statement at `start` ends. A routine's body keeps the semicolons between its BEGIN and END."""
    if not is_block or (_BLOCK.match(code, start) and not _ANONYMOUS_ROUTINE.match(code, start)):
        found = code.find(";", start)
        return len(code) if found < 0 else found
    depth = 0
    for word in _NESTING.finditer(code, start):
        if word[0] == ";" and depth <= 0:
            return word.start()
        if word[0] in ("begin", "case"):
            depth += 1
        elif word[0].split() in (["end"], ["end", "case"]):
            depth -= 1
    return len(code)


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
        else:
            continue
        yield text[taken : place.start()]
        yield part
        taken = place.end()
    yield text[taken:]
