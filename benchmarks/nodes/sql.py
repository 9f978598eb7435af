"""Compare the SQL node with its bare library on a large export. Prints one JSON line for each case.

    python benchmarks/nodes/sql.py [--rows N] [--repeats N] [--case NAME]...

It starts its own PostgreSQL and MariaDB. Each measurement runs in a fresh process, after a small warm-up export.
"""

import argparse
import asyncio
import contextlib
import csv
import sqlite3
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from batonflow.connectors import load_connector
from batonflow.connectors.base import ConnectorSettings
from batonflow.schemas.connections import Connection
from batonflow.schemas.nodes.sql import SqlInputs
from benchmarks.nodes.side_by_side import compare
from tests.support.mariadb import MariaDB
from tests.support.servers import Postgres
from tests.support.tasks import make_task

CASES = ("postgresql-csv", "postgresql-xlsx", "mysql-csv", "sqlite-csv")
COLUMNS = ["id", "account", "side", "amount", "day"]
BATCH = 5000
TABLE = "create table trade (id bigint, account varchar(20), side varchar(4), amount decimal(14,2), day date)"
FILL = {
    "postgresql": "select n, 'A' || n, 'buy', n * 0.37 - 500, date '2025-09-30' from generate_series(1, {}) n",
    "mysql": "select seq, concat('A', seq), 'buy', seq * 0.37 - 500, '2025-09-30' from seq_1_to_{}",
    "sqlite": "with recursive s(n) as (select 1 union all select n + 1 from s limit {}) "
    "select n, 'A' || n, 'buy', round(n * 0.37 - 500, 2), '2025-09-30' from s",
}


async def with_node(url, sql, path=None):
    folder = path.parent if path else Path(tempfile.gettempdir())
    connector = load_connector("sql", ConnectorSettings(folder))
    inputs = SqlInputs(connection="bench", sql=sql, file=path and str(path))
    await connector.run(make_task(inputs, folder, connection=Connection(url=url)))
    await connector.close()


async def bare_batches(url, sql):
    address = urlsplit(url)
    if address.scheme == "postgresql":
        import asyncpg

        link = await asyncpg.connect(url)
        async with link.transaction():
            cursor = await link.cursor(sql)
            while batch := await cursor.fetch(BATCH):
                yield batch
        await link.close()
    elif address.scheme == "mysql":
        import asyncmy.cursors

        link = await asyncmy.connect(host=address.hostname, port=address.port, user="root", database=address.path[1:])
        async with link.cursor(asyncmy.cursors.SSCursor) as cursor:
            await cursor.execute(sql)
            while batch := await cursor.fetchmany(BATCH):
                yield batch
        link.close()
    else:
        with contextlib.closing(sqlite3.connect(address.path)) as link:
            cursor = link.execute(sql)
            while batch := cursor.fetchmany(BATCH):
                yield batch


async def with_library(url, sql, path):
    if path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(COLUMNS)
            async for batch in bare_batches(url, sql):
                writer.writerows(batch)
        return
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"constant_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
        sheet, number = book.add_worksheet(), 0
        sheet.write_row(0, 0, COLUMNS)
        async for batch in bare_batches(url, sql):
            for row in batch:
                number += 1
                sheet.write_row(number, 0, row)


def run_case(case, rows, repeats):
    kind, suffix = case.split("-")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = {"postgresql": Postgres, "mysql": MariaDB}.get(kind)
        url = stack.enter_context(server()).create_database() if server else f"sqlite://{folder}/bench.db?mode=rwc"
        asyncio.run(with_node(url, f"{TABLE}; insert into trade {FILL[kind].format(rows)}"))
        asyncio.run(with_node(url, "select count(*) from trade"))  # so that neither side pays for the first scan
        path = folder / f"out.{suffix}"
        compare(
            {"case": f"sql-export-{case}", "rows": rows},
            with_node,
            with_library,
            warm_up=(url, "select * from trade limit 10", path),
            arguments=(url, "select * from trade", path),
            repeats=repeats,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--case", action="append", choices=CASES)
    options = parser.parse_args()
    for name in options.case or CASES:
        run_case(name, options.rows, options.repeats)
