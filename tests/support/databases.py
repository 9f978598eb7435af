"""Fixtures that run SQL nodes against real PostgreSQL, MariaDB and SQLite."""

import asyncio

import pytest

from batonflow.connectors import load_connector
from batonflow.connectors.base import ConnectorSettings, TaskFailed
from batonflow.schemas.connections import Connection
from batonflow.schemas.nodes.sql import SqlInputs
from tests.support.tasks import make_task

HOSTILE = "a'b\"c\\ \n; drop table t; -- ${x} :x {{x}} %s ? ../<b> 清算😀"


def on(*kinds):
    return pytest.mark.parametrize("kind", kinds)


everywhere, servers = on("postgresql", "mysql", "sqlite"), on("postgresql", "mysql")


class Database:
    def __init__(self, url, tmp_path):
        self.connection = Connection(url=url, pool_size=1)
        self.tmp_path = tmp_path
        self.folder = tmp_path / "run-1"
        self.connector = load_connector("sql", ConnectorSettings(tmp_path))

    def task(self, sql, variables=None, *, secrets=None, via=None, zone="UTC", **inputs):
        inputs = SqlInputs(connection="books", sql=sql, **inputs)
        task = make_task(inputs, self.tmp_path, connection=via or self.connection, variables=variables, secrets=secrets)
        task.assignment.run["timezone"] = zone
        return task

    async def run(self, sql, variables=None, **options):
        return await self.connector.run(self.task(sql, variables, **options))

    async def value(self, sql, variables=None, **options):
        return await self.run(sql, variables, shape="value", **options)

    async def fails(self, message, sql, variables=None, **options):
        task = self.task(sql, variables, **options)
        with pytest.raises(TaskFailed, match=message) as failure:
            await self.connector.run(task)
        assert '"books"' in str(failure.value) and not task.in_doubt
        return str(failure.value)


@pytest.fixture
async def db(kind, request, tmp_path):
    if kind == "sqlite":
        url = f"sqlite://{tmp_path}/books.db?mode=rwc"
    elif kind == "mysql":
        pytest.importorskip("asyncmy")
        url = request.getfixturevalue("mariadb").create_database()
    else:
        url = request.getfixturevalue("postgres").create_database()
    database = Database(url, tmp_path)
    await database.run("create table t (id int primary key, note varchar(200), day date, amount decimal(12,2))")
    yield database
    await database.connector.close()


def numbers(kind, count):
    """A table of 1 to `count`, whose column is n."""
    return {
        "postgresql": f"generate_series(1, {count}) n",
        "mysql": f"(select seq n from seq_1_to_{count}) s",
        "sqlite": f"(with recursive s(n) as (select 1 union all select n + 1 from s limit {count}) select n from s)",
    }[kind]


async def cancelled(db, task, after):
    running = asyncio.create_task(db.connector.run(task))
    await after
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
