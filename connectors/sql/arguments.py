"""Work out each parameter's type, and convert values to it."""

import dataclasses
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from batonflow.connectors.sql.session import UNBOUND_HINT, Session
from batonflow.engine.sql.conversion import ColumnType
from batonflow.engine.sql.statements import Statement
from batonflow.engine.sql.targets import NUMBER, Table, Target
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import as_text

_LONGEST_SHOWN = 60
_COMPARED_AS = dict.fromkeys(("integer", "sqlite integer", "sqlite number"), "decimal") | {"sqlite real": "float"}
_FRACTION = re.compile(r"\s*[+-]?\d*[.eE][\deE+-]+\s*|[\d/T :-]+[.,]\d[\dZ:+-]*\s*")


async def parameter_types(
    session: Session, statement: Statement, sql: str, batch: Sequence[list[Any]]
) -> list[ColumnType]:
    """Prepare `sql`, and return a type for each of the statement's parameters."""
    if not session.infers_types:
        return await _declared_types(session, statement)
    # An inferred type has no scale, so the catalogue is read only when a value might be rounded.
    stores = not statement.is_query or statement.verb == "with"
    may_round = stores and any(_is_fraction(value) for values in batch for value in values)
    inferred = [] if may_round else await session.prepare(sql)
    declared = None
    if may_round or (stores and any(found.kind == "decimal" for found in inferred)):  # numeric(5,-2) rounds integers
        declared = await _declared_types(session, statement)
        inferred = await session.prepare(sql)
    if len(inferred) != len(statement.parameters):
        too_many = len(inferred) > len(statement.parameters)
        raise BadInput("parameters are written :name, not $1" if too_many else UNBOUND_HINT)
    if declared is None:
        return inferred
    return [
        found if column.scale is None else dataclasses.replace(found, scale=column.scale)
        for found, column in zip(inferred, declared, strict=True)
    ]


def _is_fraction(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_is_fraction, value))
    return isinstance(value, Decimal) or (isinstance(value, str) and bool(_FRACTION.fullmatch(value)))


async def _declared_types(session: Session, statement: Statement) -> list[ColumnType]:
    targets = session.targets(statement) if statement.parameters else {}
    names = {table for target in targets.values() for table in target.tables}
    tables = {table: await session.columns(table) for table in names}
    return [_type_of(targets.get(position), tables) for position in range(len(statement.parameters))]


def _type_of(target: Target | None, tables: dict[Table, dict[str, ColumnType]]) -> ColumnType:
    if target is None:
        return ColumnType()
    if target is NUMBER:
        return ColumnType("decimal", compared=True)
    for table in target.tables:
        by_position = dict(enumerate(tables[table].values()))
        found = tables[table].get(target.column) if isinstance(target.column, str) else by_position.get(target.column)
        if found and target.stored:
            return found
        if found:  # a comparison stores nothing, so any number will do
            return dataclasses.replace(found, kind=_COMPARED_AS.get(found.kind, found.kind), scale=None, compared=True)
    return ColumnType()


def converted(session: Session, statement: Statement, types: list[ColumnType], values: list[Any]) -> list[Any]:
    """The driver's arguments for one execution."""
    arguments = []
    for position, (parameter, column, value) in enumerate(zip(statement.parameters, types, values, strict=True)):
        try:
            if not parameter.takes_list:
                if isinstance(value, list) and column.kind == "text" and not column.is_array:
                    target = session.targets(statement).get(position)
                    if target and not target.stored:  # as JSON text it would just match nothing
                        raise BadInput(f"one value. For a list, write in (:{parameter.path})")
                arguments.append(session.convert(value, column))
            elif session.dialect.empty_list is None:
                arguments.append(session.convert(value if isinstance(value, list) else [value], column))
            else:
                arguments += [session.convert(item, column) for item in (value if isinstance(value, list) else [value])]
        except BadInput as wanted:
            # Whole or not at all: the executor could not mask half of a secret.
            shown = f' is "{text}", but' if len(text := as_text(value)) <= _LONGEST_SHOWN else ""
            raise BadInput(f":{parameter.path}{shown} must {'each ' * parameter.takes_list}be {wanted}") from None
    return arguments
