"""How each database takes rows in bulk."""

import pkgutil

from batonflow.connectors.load.targets.base import Target
from batonflow.connectors.sql.session import Session
from batonflow.schemas.nodes.load import LoadInputs

# By dialect. They are given as text so that a driver is imported only when it is used.
_TARGETS = {
    "mysql": "mysql:MysqlTarget",
    "oracle": "oracle:OracleTarget",
    "postgres": "postgresql:PostgresTarget",
    "sqlite": "sqlite:SqliteTarget",
    "tsql": "mssql:MssqlTarget",
}


def target_for(session: Session, inputs: LoadInputs) -> Target:
    target: Target = pkgutil.resolve_name(f"{__name__}.{_TARGETS[session.dialect.sqlglot_name]}")(session, inputs)
    return target
