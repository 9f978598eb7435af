"""Find the column that each parameter is stored in or compared with, for databases that will not say."""

import functools
import logging
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from batonflow.engine.sql.dialects import MSSQL, Dialect
from batonflow.engine.sql.statements import Parameter, Statement

_OVERRIDING = re.compile(r"\boverriding\s+(?:system|user)\s+value\b", re.IGNORECASE)  # sqlglot does not parse it
_PARSED_VERBS = ("select", "with", "insert", "replace", "update", "delete", "merge")


class Table(NamedTuple):
    schema: str
    name: str


class Target(NamedTuple):
    tables: tuple[Table, ...]  # those that may have the column
    column: str | int  # its name in lower case, or its position
    stored: bool


NUMBER = Target((), "", stored=False)  # a sum, count or product, whatever its columns are


@functools.lru_cache(maxsize=512)
def find_targets(statement: Statement, dialect: Dialect) -> dict[int, Target]:
    """By the parameter's position. One inside a calculation has none, nor has any in SQL that sqlglot cannot parse."""
    import sqlglot
    from sqlglot import exp

    if statement.verb not in _PARSED_VERBS:
        return {}
    logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it would log users' SQL that it does not understand
    try:
        tree = sqlglot.parse_one(_numbered(statement), read=dialect.sqlglot_name)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return {}
    placeholders = [node for node in tree.find_all(exp.Placeholder) if node.name.startswith("p")]
    found = {int(node.name[1:]): _target(node, dialect) for node in placeholders}
    return {position: target for position, target in found.items() if target}


def _numbered(statement: Statement) -> str:
    pieces, position = [], 0
    for part in statement.parts:
        if isinstance(part, Parameter):
            pieces.append(f"{part.role} (:p{position})" if part.takes_list else f":p{position}")
            position += 1
        else:
            pieces.append(str(part))
    text = _OVERRIDING.sub("", "".join(pieces))
    if statement.verb == "replace":  # sqlglot does not parse REPLACE
        verb = text.lower().index("replace")
        return text[:verb] + "insert" + text[verb + len("replace") :]
    return text


def _target(node: Any, dialect: Dialect) -> Target | None:
    uses = map(_whole_value, (node, *_uses_in_merge(node)))
    found = [_inserted(use, dialect) or _compared(use, dialect) for use in uses]
    return max(filter(None, found), key=lambda target: target.stored, default=None)


def _whole_value(node: Any) -> Any:
    """The outermost expression that passes this one on unchanged, such as a COALESCE or a CASE."""
    from sqlglot import exp

    if isinstance(node.parent, exp.Cast) and node.parent.is_type("decimal") and not node.parent.to.expressions:
        node = node.parent  # it names no places, so it does not ask for rounding
    while isinstance(node.parent, exp.Paren | exp.Coalesce | exp.If | exp.Case):
        outer = node.parent
        # A choice that tests a parameter may be there to keep an unfit value from the column.
        if any(
            choice.this and choice.this.find(exp.Placeholder)
            for choice in (outer, *outer.args.get("ifs", ()))
            if isinstance(choice, exp.If | exp.Case)
        ):
            break
        node = outer
    return node


def _uses_in_merge(node: Any) -> list[Any]:
    """Where a MERGE names the column of its source that is this parameter, as in `using (select :a as a) s`."""
    from sqlglot import exp

    merge = node.find_ancestor(exp.Merge)
    source = merge.args.get("using") if merge else None
    if not source or not source.alias or all(node is not inner for inner in source.find_all(exp.Placeholder)):
        return []
    item = node.parent if isinstance(node.parent, exp.Alias) else node
    if item.arg_key != "expressions" or not isinstance(item.parent, exp.Select | exp.Tuple):
        return []
    names, position = source.alias_column_names, item.index or 0
    wanted = source.alias.lower(), (names[position] if position < len(names) else item.alias).lower()
    return [use for use in merge.find_all(exp.Column) if (use.table.lower(), use.name.lower()) == wanted]


def _inserted(node: Any, dialect: Dialect) -> Target | None:
    from sqlglot import exp

    if isinstance(node.parent, exp.Alias):
        node = node.parent
    source = node.parent.parent if isinstance(node.parent, exp.Tuple) else node.parent
    if isinstance(source, exp.Insert) and node.parent is source.expression and (merge := node.find_ancestor(exp.Merge)):
        names = [column.name.lower() for column in source.this.expressions] if source.this else []
        return Target(
            (_table(merge.this, dialect),), names[node.index] if node.index < len(names) else node.index, True
        )
    while isinstance(source, exp.Select | exp.Union) and isinstance(source.parent, exp.Union):
        source = source.parent
    if not (isinstance(source, exp.Values | exp.Select | exp.Union) and isinstance(source.parent, exp.Insert)):
        return None
    if any(sibling.is_star for sibling in node.parent.expressions):
        return None
    into = source.parent.this
    table = into.this if isinstance(into, exp.Schema) else into
    columns = into.expressions or (table.args["alias"].columns if table.alias else [])
    column = columns[node.index].name.lower() if node.index < len(columns) else node.index
    return Target((_table(table, dialect),), column, stored=True)


def _compared(node: Any, dialect: Dialect) -> Target | None:
    from sqlglot import exp

    side = node.parent if isinstance(node.parent, exp.Tuple) else node  # as in (day, id) = (:day, :id)
    test = side.parent
    if not isinstance(
        test, exp.EQ | exp.NEQ | exp.NullSafeEQ | exp.GT | exp.GTE | exp.LT | exp.LTE | exp.In | exp.Between
    ):
        return None
    column = test.args.get("expression") if test.this is side else test.this
    if side is not node:
        column = column.expressions[node.index] if column and node.index < len(column.expressions) else None
    while isinstance(column, exp.Paren | exp.Max | exp.Min):
        column = column.this
    if isinstance(column, exp.Sum | exp.Avg | exp.Count | exp.Mul | exp.Div):
        return NUMBER
    owner = test.find_ancestor(exp.Select, exp.Update, exp.Delete, exp.Insert, exp.Merge)
    if owner and isinstance(owner.parent, exp.When):
        owner = owner.find_ancestor(exp.Merge)
    if not isinstance(column, exp.Column) or owner is None:
        return None
    name = column.name.lower()
    named = {cte.alias.lower(): cte for cte in test.root().find_all(exp.CTE)}
    tables = tuple(_table(table, dialect) for table in _sources(owner, column.table.lower(), name, named))
    return Target(tables, name, stored=isinstance(test.parent, exp.Update | exp.OnConflict))


def _sources(owner: Any, alias: str, name: str, named: dict[str, Any]) -> Iterator[Any]:
    """The tables that a column may come from, also through a subquery or a WITH that selects it as it is."""
    from sqlglot import exp

    for source in owner.find_all(exp.Table, exp.Subquery):
        is_own = source.find_ancestor(exp.Select, type(owner)) is owner
        if not is_own or alias not in ("", source.alias_or_name.lower()):
            continue
        derived = source if isinstance(source, exp.Subquery) else named.get(source.name.lower())
        if derived is None:
            yield source
        elif derived.alias and isinstance(derived.this, exp.Select) and not derived.alias_column_names:
            selected = derived.this.expressions
            items = [item for item in selected if item.alias_or_name.lower() == name]
            others = {key: cte for key, cte in named.items() if cte is not derived}
            for item in items or [item for item in selected if item.is_star]:
                if isinstance(item, exp.Column | exp.Star):
                    yield from _sources(derived.this, item.text("table").lower(), name, others)


def _table(table: Any, dialect: Dialect) -> Table:
    def folded(name: Any) -> str:
        text = str(name.name) if name else ""
        if not dialect.folds_names or not name or name.args.get("quoted"):
            return text
        return text.lower() if dialect.folds_names == "lower" else text.upper()

    schema, name = folded(table.args.get("db")), folded(table.this)
    if len(table.parts) > 3 or (table.this and table.this.key == "parameter"):  # on another server, or a variable
        return Table("", "")
    if dialect is MSSQL and table.this:  # sqlglot takes the # off a temporary table's name
        name = "#" * bool(table.this.args.get("temporary")) + "##" * bool(table.this.args.get("global_")) + name
        schema = f"{table.catalog}.{schema}" if table.catalog else schema
    return Table(schema, name)
