"""Waiting for a query to find something."""

from batonflow.engine.observations import Observation, observe_rows
from batonflow.engine.sql import check_sql
from batonflow.engine.sql.dialects import DIALECTS
from batonflow.engine.sql.statements import split_statements
from batonflow.engine.urls import scheme_of
from batonflow.schemas.conditions import SqlCondition
from batonflow.schemas.connections import SQL_SCHEMES, Connection
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.sql import SqlInputs, bound_names
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables
from batonflow.services.conditions.base import ConditionKind, Look, WaitingRun, naming
from batonflow.services.conditions.probing import Query, bind_query
from batonflow.storage.catalog.kinds import CONNECTION

_MOST_JUDGED_ROWS = 1000


class SqlKind(ConditionKind[SqlCondition, Query]):
    """Runs the query on an executor of the job's pool."""

    connection_schemes = SQL_SCHEMES

    def validate(self) -> None:
        with naming("sql"):
            check_sql(self.condition.sql)
            if not SqlInputs(connection=self.condition.connection, sql=self.condition.sql).safe_to_repeat():
                raise BadInput(say("a condition only reads, so it must be a select"))

    def variables(self) -> set[str]:
        return {name for name, _ in bound_names(self.condition.sql)}

    def required_variables(self, connection: Connection | None) -> set[str]:
        dialect = DIALECTS.get(scheme_of(connection.url)) if connection else None
        try:
            statements = split_statements(self.condition.sql, dialect) if dialect else ()
        except BadInput:  # the first look says why
            return set()
        return {name for statement in statements for name in statement.variables()}

    def describe(self, names: Variables) -> str:
        return say(
            "a row from connection {connection}: {sql}",
            connection=self.condition.connection,
            sql=" ".join(self.condition.sql.split()),
        )

    def target(self, run: WaitingRun) -> Query:
        return bind_query(self.condition.connection, self.condition.sql, run.names, run.secrets)

    @staticmethod
    async def observe(target: Query, look: Look) -> Observation:
        from batonflow.engine.query_shapes import value_query  # sqlglot is slow to import

        connection = look.prober.app.catalog.need(CONNECTION, look.tenant, target.connection)
        dialect = DIALECTS.get(scheme_of(connection.url))  # the prober refuses a connection that has none
        shape = value_query(target.sql, dialect) if dialect else None
        rows = await look.prober.rows(look.tenant, look.pool, target, limit=_MOST_JUDGED_ROWS if shape else 1)
        return observe_rows(rows, shape)
