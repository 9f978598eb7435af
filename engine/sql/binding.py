"""Find the values that a statement names, and write the statement with a driver's placeholders."""

import dataclasses
import itertools
import re
import string
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from batonflow.engine.expressions.faults import excerpt, nearest
from batonflow.engine.sql.dialects import ORACLE, Dialect
from batonflow.engine.sql.statements import NAME_SLOT, ComputedName, Parameter, Statement
from batonflow.schemas.errors import BadInput

_FOLDS = {
    "lower": str.maketrans(string.ascii_uppercase, string.ascii_lowercase),
    "upper": str.maketrans(string.ascii_lowercase, string.ascii_uppercase),
}
_POSITION = re.compile(r"\d{1,9}")
_LONGEST_ORACLE_LIST = 1000
_TESTED_COLUMN = re.compile(r'(?:\b(?:where|and|or|not|on|when|having|if)\s|\()\s*([\w$#."]+)\s+$', re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def look_up(path: str, scope: Mapping[str, Any]) -> Any:
    """The value at a dotted path. One that is missing is an error, never null."""
    value: Any = scope
    for step in path.split("."):
        if isinstance(value, Mapping) and step in value:
            value = value[step]
        elif isinstance(value, list) and _POSITION.fullmatch(step) and int(step) < len(value):
            value = value[int(step)]
        else:
            meant = nearest(step, value) if isinstance(value, Mapping) else None
            hint = f"Did you mean {meant}?" if meant else "Set that variable, or add it to `params`"
            raise BadInput(f"there is no value for {excerpt(path)}. {hint}")
    return value


def batch_values(statement: Statement, rows: Sequence[Any], scope: Mapping[str, Any]) -> Iterator[list[Any]]:
    """Each row's values for the statement's parameters. A row's own fields come before the scope's."""
    if not rows:
        return
    fields = {name for row in rows if isinstance(row, dict) for name in row}
    paths = [parameter.path for parameter in statement.parameters]
    shared = {
        path: look_up(path, scope) for path in paths if not path.isdecimal() and path.partition(".")[0] not in fields
    }
    if all(path in shared for path in paths):
        raise BadInput("the last statement runs once for each of `rows`, but it binds none of a row's fields")
    for number, row in enumerate(rows, 1):
        yield [shared[path] if path in shared else _row_value(path, row, number) for path in paths]


def _row_value(path: str, row: Any, number: int) -> Any:
    if isinstance(row, dict) and path in row:
        return row[path]
    try:
        if not path.isdecimal():
            return look_up(path, row)
        cells = list(row.values()) if isinstance(row, dict) else row if isinstance(row, list) else [row]
        return look_up(path, {str(position): cell for position, cell in enumerate(cells, 1)})
    except BadInput:
        raise BadInput(f"row {number} of `rows` has no value for :{excerpt(path)}") from None


def with_names(statement: Statement, scope: Mapping[str, Any], dialect: Dialect) -> Statement:
    """The statement with each computed name checked, filled in and quoted."""
    if not any(isinstance(part, ComputedName) for part in statement.parts):
        return statement
    parts = tuple(_name(part, scope, dialect) if isinstance(part, ComputedName) else part for part in statement.parts)
    return dataclasses.replace(statement, parts=parts)


def _name(computed: ComputedName, scope: Mapping[str, Any], dialect: Dialect) -> str:
    def fill(slot: re.Match[str]) -> str:
        value = look_up(slot[1], scope)
        text = str(value) if type(value) in (str, int) else ""
        if _ISO_DATE.fullmatch(text):
            return text.replace("-", "")
        if not re.fullmatch(r"\w+", text):
            raise BadInput(f"{slot[0]} is part of a name, so its value must be a date, or letters, digits and _")
        return text

    name = NAME_SLOT.sub(fill, computed.template)
    if len(name.encode()) > dialect.max_name_bytes:
        raise BadInput(f"the name {computed.template} comes to more than {dialect.max_name_bytes} bytes")
    if not computed.quoted:
        name = fold_name(name, dialect)
    # Quoted, a value such as `1`, `true` or `user` is a name and nothing else.
    return dialect.quotes[0] + name + dialect.quotes[1]


def fold_name(name: str, dialect: Dialect) -> str:
    """The name that the database would take it for, if it were not quoted."""
    return name.translate(_FOLDS[dialect.folds_names]) if dialect.folds_names else name


def list_sizes(statement: Statement, values: Sequence[Any], dialect: Dialect) -> tuple[int, ...]:
    """How many placeholders each IN list needs."""
    if dialect.empty_list is None:
        return ()
    pairs = zip(statement.parameters, values, strict=True)
    return tuple(len(value) if isinstance(value, list) else 1 for parameter, value in pairs if parameter.takes_list)


def render(statement: Statement, sizes: Sequence[int], dialect: Dialect) -> str:
    """The text for the driver. Each use of a name gets a placeholder of its own, so each can have its own type."""
    markers = map(dialect.marker.format, itertools.count(1))
    remaining = iter(sizes)
    doubles_percent = dialect.marker == "%s" and bool(statement.parameters)
    pieces = []
    for part in statement.parts:
        if not isinstance(part, Parameter):
            pieces.append(str(part).replace("%", "%%") if doubles_percent else str(part))
        elif not part.takes_list:
            # PostgreSQL cannot infer a type from `$1 is null`.
            pieces.append(next(markers) + ("::text" if part.role == "null test" and dialect.empty_list is None else ""))
        elif dialect.empty_list is None:
            pieces.append(f"{'= any' if part.role == 'in' else '<> all'}({next(markers)})")
        elif (size := next(remaining)) > _LONGEST_ORACLE_LIST and dialect is ORACLE:
            pieces = [_long_list("".join(pieces), part.role, list(itertools.islice(markers, size)))]
        else:
            listed = ", ".join(itertools.islice(markers, size))
            pieces.append(f"{part.role} " + (f"({listed})" if listed else dialect.empty_list))
    return "".join(pieces).strip()


def _long_list(before: str, role: str, markers: list[str]) -> str:
    """`before`, and an IN test that Oracle takes: several lists for a column, and a subquery for an expression."""
    column = _TESTED_COLUMN.search(before)
    if not column:
        return f"{before}{role} ({' union all '.join(f'select {marker} from dual' for marker in markers)})"
    tests = [
        f"{column[1]} {role} ({', '.join(markers[start : start + _LONGEST_ORACLE_LIST])})"
        for start in range(0, len(markers), _LONGEST_ORACLE_LIST)
    ]
    return f"{before[: column.start(1)]}({(' or ' if role == 'in' else ' and ').join(tests)})"
