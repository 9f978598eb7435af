"""Lists, details and retention with a million stored runs, on each stack. Prints JSON lines.

    python benchmarks/history.py [--runs N] [--stack cluster|embedded]...

One real ten-step run is copied in SQL: over 100 old business dates and 500 jobs, half of the copies in one job, and
one in a hundred failed.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import sqlite3
import sys
import time
from datetime import date, timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import uvloop

from batonflow.actors.retention.retention import FIRST_SWEEP_MS
from tests.faults.deployment import EVERY_ROLE, Deployment
from tests.support.diagrams import chain, task

DAY_MS, DAYS, IN_FLIGHT, PHASE_SECONDS = 86_400_000, 100, 256, 20
FIRST_DAY = date.today() - timedelta(days=2 * DAYS)


async def sql(deployment, statement):
    if deployment.postgres:
        return await deployment.sql(statement)
    with contextlib.closing(sqlite3.connect(next(deployment.folder.glob("*/batonflow.db")))) as database, database:
        return database.execute(statement).fetchall()


async def copy_run(deployment, original, count):
    when = f"({int(time.time() * 1000) - 2 * DAYS * DAY_MS} + n * {DAYS * DAY_MS // count})"
    if deployment.postgres:
        id = f"lpad(to_hex({when}), 11, '0') || lpad(to_hex(n), 11, '0') || lpad(to_hex(n % 64), 2, '0')"
        day = f"(date '{FIRST_DAY}' + (n * {DAYS} / {count})::int)::text"
    else:
        id, day = (
            f"printf('%011x%011x%02x', {when}, n, n % 64)",
            f"date('{FIRST_DAY}', (n * {DAYS} / {count}) || ' days')",
        )
    numbers = (
        f"WITH RECURSIVE copy (n) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT n + 1 FROM copy WHERE n < {count - 1})"
    )
    await sql(
        deployment,
        f"""{numbers}
        INSERT INTO run
            (id, tenant, job, version, status, business_date, created_at, started_at, ended_at, troubles, part)
        SELECT {id}, 'default', 'job' || (n % 2 * (n % 997 % 500)), 1,
            CASE WHEN n % 101 = 0 THEN 'failed' ELSE 'succeeded' END, {day}, {when}, {when}, {when} + 50, 0, n % 64
        FROM copy""",
    )
    await sql(
        deployment,
        f"""{numbers} INSERT INTO journal
        SELECT {id}, sequence, format, events FROM copy CROSS JOIN journal WHERE run = '{original}'""",
    )
    if deployment.postgres:
        await deployment.sql("VACUUM ANALYZE")
        await deployment.sql("CHECKPOINT")


async def slowest_ms(api, paths):
    timed = []
    for path in paths:
        began = time.perf_counter()
        await api.get(path)
        timed.append((round((time.perf_counter() - began) * 1000, 1), path))
    return {"requests": len(timed), "median_ms": sorted(timed)[len(timed) // 2][0], "slowest": max(timed)}


async def steps_per_second(api):
    until = time.monotonic() + PHASE_SECONDS

    async def one_after_another():
        steps = 0
        while time.monotonic() < until:
            steps += (await api.start("job0", {"n": 0}, wait=60))["variables"]["n"]
        return steps

    return round(sum(await asyncio.gather(*(one_after_another() for _ in range(IN_FLIGHT)))) / PHASE_SECONDS)


async def measure(stack, count):
    async with Deployment(EVERY_ROLE, nats_nodes=stack == "cluster", fsync="on") as deployment:
        api, node = deployment.api, deployment.nodes[0]
        flow = chain(*(task(f"step{number}", outputs={"n": "${n + 1}"}) for number in range(10)))
        original = (await api.play(flow, {"n": 0}, "job0"))["id"]
        await node.stop()
        await copy_run(deployment, original, count)
        ids = [row[0] for row in await sql(deployment, f"SELECT id FROM run WHERE created_at % {count // 100 + 1} = 0")]
        await node.start()
        sweeps_at = time.monotonic() + FIRST_SWEEP_MS / 1000

        filters = itertools.product(
            ["", "job0", "job7", "absent"],
            ["", "succeeded", "failed", "terminated"],
            ["", FIRST_DAY + timedelta(days=3), "2001-01-01"],
            ["", sorted(ids)[len(ids) // 10]],
        )
        lists = await slowest_ms(
            api, ["runs?job={}&status={}&business_date={}&cursor={}".format(*each) for each in filters]
        )
        details = await slowest_ms(api, [f"runs/{id}" for id in ids[:200]])

        await asyncio.sleep(sweeps_at - PHASE_SECONDS - 1 - time.monotonic())
        before = await steps_per_second(api)
        await asyncio.sleep(2)
        during = await steps_per_second(api)
        [(left,)] = await sql(deployment, f"SELECT count(*) FROM run WHERE id < '{original}'")
        retention = {"steps_per_s_before": before, "steps_per_s_during": during, "runs_deleted": count - left}
        print(
            json.dumps({"stack": stack, "runs": count, "lists": lists, "details": details, "retention": retention}),
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=1_000_000)
    parser.add_argument("--stack", action="append", choices=["cluster", "embedded"])
    arguments = parser.parse_args()
    for name in arguments.stack or ["cluster", "embedded"]:
        uvloop.run(measure(name, arguments.runs))
