"""Where a condition's query puts its answer: in returning a row, or in a value of the row that it always returns."""

import functools
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from batonflow.engine.sql.dialects import Dialect
from batonflow.engine.sql.statements import ComputedName, Parameter, split_statements

_ONE_ROW_TABLES = ("dual", "sysdummy1")
_PICKING = (exp.Max, exp.Min, exp.AnyValue, exp.GroupConcat, exp.ArrayAgg)


class ValueQuery(NamedTuple):
    """A query that returns a row whatever the tables hold."""

    column: int = 0  # the one that answers
    picks: bool = False  # its value is taken from a row that it found, so any text will do
    every_row: bool = True  # false if only one part of a union always returns a row


_UNSURE = ValueQuery(picks=True)  # 0, false and null must not pass for a row that was found
_Named = dict[str, ValueQuery | None]


@functools.lru_cache(512)
def value_query(sql: str, dialect: Dialect) -> ValueQuery | None:
    """None if the query can return no row, so that any row is its answer."""
    statement = split_statements(sql, dialect)[-1]
    if statement.verb in ("table", "show"):
        return None
    text = "".join(map(_stand_in, statement.parts))
    try:
        return _of_query(sqlglot.parse_one(text, dialect.sqlglot_name), {})
    except (SqlglotError, RecursionError):
        return _UNSURE


@functools.lru_cache(512)
def column_names(sql: str, dialect: Dialect) -> tuple[str, ...] | None:
    """Of the last statement's rows. One that the text does not name is empty. None if their number is not known."""
    parts = split_statements(sql, dialect)[-1].parts
    try:
        query = sqlglot.parse_one("".join(map(_stand_in, parts)), dialect.sqlglot_name)
    except (SqlglotError, RecursionError):
        return None
    if not isinstance(query, exp.Query) or any(isinstance(part, ComputedName) for part in parts):
        return None
    names = []
    for column in query.selects:
        name = column.args.get("alias" if isinstance(column, exp.Alias) else "this")
        if column.is_star or (isinstance(column, exp.Dot) and isinstance(column.expression, exp.Star)):
            return None
        if not (isinstance(column, exp.Alias | exp.Column) and isinstance(name, exp.Identifier)):
            names.append("")
        elif name.quoted or not dialect.folds_names:
            names.append(name.name)
        else:
            names.append(name.name.lower() if dialect.folds_names == "lower" else name.name.upper())
    return tuple(names) or None


def _stand_in(part: object) -> str:
    if isinstance(part, Parameter):
        return f"{part.role} ('')" if part.takes_list else "''"
    return part if isinstance(part, str) else "computed"


def _of_query(query: exp.Expr, named: _Named) -> ValueQuery | None:
    for cte in query.ctes if isinstance(query, exp.Query) else ():
        named = named | {cte.alias.lower(): _of_query(cte.this, named)}
    if isinstance(query, exp.Select):
        return _of_select(query, named)
    if isinstance(query, exp.Union):
        left, right = _of_query(query.left, named), _of_query(query.right, named)
        found = left or right
        return found and found._replace(every_row=all(side and side.every_row for side in (left, right)))
    if isinstance(query, exp.SetOperation):
        return None
    if isinstance(query, exp.Subquery | exp.Lateral):
        return _of_query(query.this, named)
    if isinstance(query, exp.Table):
        if isinstance(query.this, exp.Func):
            return _UNSURE
        name = query.name.lower()
        return named[name] if name in named and not query.db else ValueQuery() if name in _ONE_ROW_TABLES else None
    return ValueQuery() if isinstance(query, exp.Values) else _UNSURE


def _of_select(select: exp.Select, named: _Named) -> ValueQuery | None:
    if _filters(select.args.get("having")) or select.args.get("qualify"):
        return None
    columns = [column.unalias() for column in select.expressions]
    if group := select.args.get("group"):
        has_total = group.find(exp.Rollup, exp.Cube, exp.GroupingSets)
        if not has_total and group.find(exp.Column, exp.Literal):
            return None
    source = _of_sources(select, named)
    is_filtered = _filters(select.args.get("where"))
    if any(_is_aggregate(call) for column in columns for call in _own_calls(column)):
        return _answer(columns)
    if source and not is_filtered:
        return source if columns[0].is_star else _answer(columns, picks=source.picks)
    # A function that sqlglot does not know may be an aggregate. A subquery's answer owes nothing to the outer rows.
    if any(isinstance(call, exp.Anonymous) for call in _own_calls(columns[0])):
        return _UNSURE
    return _answer(columns) if columns[0].find(exp.Select) and not is_filtered else None


def _of_sources(select: exp.Select, named: _Named) -> ValueQuery | None:
    """What the FROM clause always gives. With none, that is one row."""
    first = select.args.get("from_")
    found = _of_query(first.this, named) if first else ValueQuery()
    for join in select.args.get("joins") or ():
        is_inner = join.side not in ("LEFT", "FULL")
        if is_inner and (_filters(join.args.get("on")) or join.args.get("using") or not _of_query(join.this, named)):
            return None
    return found


def _filters(clause: exp.Expr | None) -> bool:
    test = clause.this if isinstance(clause, exp.Where | exp.Having) else clause
    return test is not None and test.sql() not in ("TRUE", "1", "1 = 1")


def _own_calls(column: exp.Expr) -> list[exp.Func]:
    """Those outside its subqueries."""
    return [node for node in column.walk(prune=lambda node: isinstance(node, exp.Query)) if isinstance(node, exp.Func)]


def _is_aggregate(call: exp.Func) -> bool:
    if not isinstance(call, exp.AggFunc) or (isinstance(call, exp.Max | exp.Min) and call.expressions):
        return False  # SQLite's max(a, b) compares within a row
    outer: exp.Expr = call
    while isinstance(outer.parent, exp.Filter | exp.WithinGroup | exp.IgnoreNulls | exp.RespectNulls):
        outer = outer.parent
    return not (isinstance(outer.parent, exp.Window) and outer.arg_key == "this")


def _answer(columns: list[exp.Expr], *, picks: bool = False) -> ValueQuery:
    """The first column that reads data answers, so a label or a date before it does not."""
    reading = (
        at for at, column in enumerate(columns) if column.find(exp.AggFunc, exp.Select, exp.Column, exp.Anonymous)
    )
    at = next(reading, 0)
    column = columns[at]
    if isinstance(column, exp.Subquery) and isinstance(column.this, exp.Select):
        column, picks = column.this.expressions[0].unalias(), True
    return ValueQuery(at, isinstance(column, _PICKING) or (picks and isinstance(column, exp.Column)))
