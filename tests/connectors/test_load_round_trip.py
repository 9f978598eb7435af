"""Whatever is exported and loaded again, or copied by a query, is unchanged. A killed load changes nothing."""

import asyncio
import sys

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.connectors import test_sql_types as kinds
from tests.support import databases, loads
from tests.support.databases import everywhere

db, load = databases.db, loads.load
COMMON = {"bigint": kinds.integers(64), "text": kinds.TEXT, "date": kinds.DATES, "boolean": st.booleans()}
OF_SERVERS = {"smallint": kinds.integers(16), "decimal(38,10)": kinds.decimals(38, 10), "time(6)": kinds.TIMES}
OF_SERVERS |= {"double precision": kinds.FLOATS, "varchar(80)": kinds.TEXT, "decimal(4,4)": kinds.decimals(4, 4)}
TYPES = {
    "postgresql": COMMON
    | OF_SERVERS
    | {
        "timestamp": kinds.TIMESTAMPS,
        "timestamptz": kinds.TIMESTAMPS,
        "jsonb": kinds.DOCUMENTS | kinds.STRINGS | st.integers(),
        "bytea": kinds.BINARY,
        "text[]": kinds.arrays(kinds.TEXT),
        "numeric(12,2)[]": kinds.arrays(kinds.decimals(12, 2)),
        "money": kinds.decimals(12, 2),
        "uuid": st.uuids().map(str),
        "interval": kinds.one_of("1 mon 2 days", "-00:00:01.5"),
    },
    "mysql": COMMON
    | OF_SERVERS
    | {
        "datetime(6)": kinds.TIMESTAMPS,
        "blob": kinds.BINARY,
        "bit(9)": st.integers(0, 511),
        "bigint unsigned": kinds.integers(64, signed=False),
    },
    "sqlite": COMMON | {"numeric": kinds.decimals(15, 4), "real": kinds.FLOATS, "blob": kinds.BINARY},
}
KILLED = """
import asyncio, pathlib, sys
from tests.support.databases import Database
from tests.support.loads import Loader
from batonflow.connectors.load import totals

def stall(self):
    print("sent", flush=True)
    sys.stdin.read()

totals.ControlTotals.check = stall
asyncio.run(Loader(Database(sys.argv[1], pathlib.Path(sys.argv[2])))(before="delete from t"))
"""


@everywhere
async def test_every_type_comes_back_unchanged(load, db, kind):
    types, rows = TYPES[kind], []

    @settings(max_examples=100, derandomize=True, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.tuples(*(st.none() | values | values for values in types.values())))
    def draw(row):
        rows.append([len(rows), *row])

    draw()
    for table in ("sent", "loaded"):
        await db.run(f"create table {table} (id int, {', '.join(f'c{n} {name}' for n, name in enumerate(types))})")
    await db.run(f"insert into sent values ({', '.join(f':{n + 1}' for n in range(len(types) + 1))})", rows=rows)
    sent, inputs = await load.rows("sent"), {"table": "loaded", "before": "delete from loaded"}
    for file, delimiter in (("out.csv", ""), ("out.txt.gz", "|")):
        await db.run("select * from sent", file=file, delimiter=delimiter, exact=True)
        await load(None, file, **inputs)
        assert await load.rows("loaded") == sent
    await load(source=db.connection, query="select * from sent", **inputs)
    assert await load.rows("loaded") == sent


@everywhere
@pytest.mark.skipif(sys.platform == "win32", reason="needs kill -9")
async def test_a_load_killed_after_sending_its_rows_leaves_the_table_as_it_was(load, db, tmp_path):
    await load("id\n1\n")
    (db.folder / "in.csv").write_text("id,note\n" + "".join(f"{n},{'x' * 100}\n" for n in range(2, 40_000)))
    pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", KILLED, db.connection.url, tmp_path, **pipes)
    try:
        assert await process.stdout.readline() == b"sent\n"
    finally:
        process.kill()
        await process.wait()
    await db.run("update t set note = note")  # waits until the database has noticed
    assert await load.rows() == [(1, None, None, None)]
