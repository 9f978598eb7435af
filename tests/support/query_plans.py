"""How a stack's database would run a query."""

from batonflow.storage.databases.schema import POSTGRES_TYPES


async def query_plan(stack, sql, *values):
    database = stack.server.app.database
    async with database.transaction() as session:
        if is_postgres := database.column_types is POSTGRES_TYPES:
            await session.fetch("SET LOCAL enable_seqscan = off")  # it would rather read an empty table
        rows = await session.fetch(f"{'EXPLAIN' if is_postgres else 'EXPLAIN QUERY PLAN'} {sql}", *values)
    return " ".join(row[-1] for row in rows)
