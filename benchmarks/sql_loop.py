"""A parallel loop of one-row SQL writes, on PostgreSQL and NATS, beside bare asyncpg. Prints one JSON line.

    python benchmarks/sql_loop.py [--rows N] [--repeats N]

Both sides write to a database of the same PostgreSQL server as Batonflow's own, through ten connections. The bare side
uses asyncpg's pool, and gives each row a transaction as the node does. The sides take turns, and each gives its median.
"""

import argparse
import base64
import json
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import aiohttp
import asyncpg
import harness
import uvloop
from beside_airflow import fresh_stack
from day import Server

from tests.support.diagrams import chain, each, task

CONNECTIONS = 10
TABLE = "create table posting (id bigint primary key, account text not null)"


async def in_a_flow(server, rows):
    began = time.perf_counter()
    run = await server.call("POST", "jobs/job/runs?wait=600&nodes=false", {"variables": {"ids": list(range(rows))}})
    assert run["status"] == "succeeded", run["error"]
    return time.perf_counter() - began


async def bare(pool, rows):
    async def write(id):
        async with pool.acquire() as link, link.transaction():
            await link.execute("insert into posting values ($1, 'cash')", id)

    return await harness.each(range(rows), write, CONNECTIONS)


async def compare(stack, session, options):
    server = Server(stack, session)
    await server.start("cluster")
    async with asyncpg.create_pool(server.database, min_size=1, max_size=1) as admin:
        await admin.execute("create database ledger")
    url = server.database.rpartition("/")[0] + "/ledger"
    inputs = {"connection": "ledger", "sql": "insert into posting values (:id, 'cash')"}
    flow = base64.b64encode(chain(task("post", "sql", inputs, loop=each("${ids}", "id")))).decode()
    bundle = {"connections": {"ledger": {"url": url}}, "jobs": {"job": {}}, "flows": {"job": flow}}
    await server.call("POST", "apply", bundle)
    async with asyncpg.create_pool(url, min_size=CONNECTIONS, max_size=CONNECTIONS) as pool:
        await pool.execute(TABLE)

        async def rate(work):
            seconds = await work
            assert await pool.fetchval("select count(*) from posting") == options.rows
            await pool.execute("truncate posting")
            return options.rows / seconds

        turns = [
            (await rate(in_a_flow(server, options.rows)), await rate(bare(pool, options.rows)))
            for _ in range(options.repeats)
        ]
    flow_rate, bare_rate = map(statistics.median, zip(*turns, strict=True))
    figures = {"flow_rows_per_s": round(flow_rate), "bare_rows_per_s": round(bare_rate)}
    print(json.dumps({"rows": options.rows, **figures, "ratio": round(flow_rate / bare_rate, 2)}))


async def main(options):
    with fresh_stack() as stack:
        async with aiohttp.ClientSession() as session:
            await compare(stack, session, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=8000)
    parser.add_argument("--repeats", type=int, default=3)
    uvloop.run(main(parser.parse_args()))
