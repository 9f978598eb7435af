"""Find parameters' targets in T-SQL and PL/SQL, which sqlglot parses only one plain statement at a time.

A procedure stands in for a table, and its parameters for the columns.
"""

import dataclasses
import functools
import re
from collections.abc import Iterator

from batonflow.engine.sql.dialects import MSSQL, Dialect
from batonflow.engine.sql.masking import mask
from batonflow.engine.sql.statements import Parameter, Statement
from batonflow.engine.sql.targets import Table, Target, find_targets

_HOLE = "?"  # stands for a parameter
_NAME = r'(?:[\w$#]+|"+)(?:\.+(?:[\w$#]+|"+))*'
_PLAIN = re.compile(r"\b(with|select|insert|update|delete|merge)\b[^;]*", re.IGNORECASE)
_EXEC = re.compile(rf"\bexec(?:ute)?\s+(?:@\w+\s*=\s*)?({_NAME})", re.IGNORECASE)
_EXEC_ARGUMENT = re.compile(r"\s*(?:@(\w+)\s*=\s*)?(\?|[-+]?[\w@.$'\"]+)(?:\s+out(?:put)?\b)?\s*(,)?", re.IGNORECASE)
_CALL = re.compile(rf"(?:^|;|:=|\b(?:call|exec|execute|begin|then|else|loop)\b)\s*({_NAME})\s*\(", re.IGNORECASE)
_CALL_ARGUMENT = re.compile(r"\s*(?:([\w$#]+)\s*=>\s*)?\?\s*")

_Argument = tuple[int, str | int]  # where its parameter is in the text, and its name or position


@functools.lru_cache(maxsize=512)
def block_targets(statement: Statement, dialect: Dialect) -> dict[int, Target]:
    """By the parameter's position, as `find_targets` gives them."""
    text, holes = "", {}
    for part in statement.parts:
        if isinstance(part, Parameter):
            text += " "
            holes[len(text)] = part
        text += f"{_HOLE} " if isinstance(part, Parameter) else str(part)
    code = mask(text, dialect)
    positions = {offset: position for position, offset in enumerate(holes)}
    targets: dict[int, Target] = {}
    for plain in _PLAIN.finditer(code):
        inside = [offset for offset in holes if plain.start() <= offset < plain.end()]
        parts: list[str | Parameter] = []
        taken = plain.start()
        for offset in inside:
            parts += [text[taken:offset], holes[offset]]
            taken = offset + 1
        inner = dataclasses.replace(statement, parts=(*parts, text[taken : plain.end()]), verb=plain[1].lower())
        found = find_targets(inner, dialect) if inside else {}
        targets |= {positions[inside[position]]: target for position, target in found.items()}
    calls, arguments = (_EXEC, _exec_arguments) if dialect is MSSQL else (_CALL, _call_arguments)
    for call in calls.finditer(code):
        routine = _routine(text[slice(*call.span(1))], dialect)
        for offset, name in arguments(code, call.end()):
            if offset in positions:
                targets[positions[offset]] = Target((routine,), name, stored=True)
    return targets


def _routine(written: str, dialect: Dialect) -> Table:
    *owners, name = [
        part[1:-1] if part.startswith(("[", '"')) else part.upper() if dialect.folds_names else part
        for part in written.split(".")
    ]
    return Table(".".join(owners), name)


def _exec_arguments(code: str, start: int) -> Iterator[_Argument]:
    """Of `exec p ?, @day = ?`."""
    position = 0
    while argument := _EXEC_ARGUMENT.match(code, start):
        yield argument.start(2), argument[1].lower() if argument[1] else position
        if not argument[3]:
            return
        start, position = argument.end(), position + 1


def _call_arguments(code: str, start: int) -> Iterator[_Argument]:
    """Of `p(?, day => ?)`, from just after the bracket."""
    depth = position = 0
    for mark in re.compile(r"[(),]").finditer(code, start):
        if depth == 0 and mark[0] != "(":
            if argument := _CALL_ARGUMENT.fullmatch(code, start, mark.start()):
                yield code.index(_HOLE, start), argument[1].lower() if argument[1] else position
            if mark[0] == ")":
                return
            start, position = mark.end(), position + 1
        depth += {"(": 1, ")": -1, ",": 0}[mark[0]]
