"""Shows that no load stops the others, with one JSON line for each load. It exits with 1 if a bound is broken.

    python benchmarks/bench_isolation.py [LOAD ...] [--size 1] [--stack cluster]

Each load runs on fresh servers, at a tenth of its size and then in full. Beside it, a small run of another job is
started every 20 ms. Those must finish within 250 ms at p99, no lease may be lost, no server may pass 500 MB, and time
and storage may grow at most twelvefold.

To add a load, write a function under `@load`. It gets a `Scene` and its size, and returns when the load is over.
"""

import argparse
import asyncio
import contextlib
import io
import json
import sqlite3
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import psutil
import uvloop
from aiohttp import web

from tests.faults.deployment import EVERY_ROLE, Deployment
from tests.support.diagrams import END, START, call, chain, diagram, each, element, extensions, id_of, path, task
from tests.support.servers import HOST
from tests.support.stacks import TOKEN
from tests.support.web import Service

LONGEST_P99_MS = 250
MOST_MB = 500
MOST_GROWTH = 12
SMALL_RUN_EVERY_SECONDS = 0.02
LEASE_LOST = "dropping the state in memory"
RUN_TABLES = [
    ("journal", "events", "run"),
    ("large_value", "content", "root"),
    ("snapshot", "state", "run"),
    ("past_visits", "views", "run"),
]
COUNT = {"n": "${n + 1}"}


class Load(NamedTuple):
    run: Callable[["Scene", int], Awaitable[None]]
    size: int
    engines: int
    linear: bool


LOADS: dict[str, Load] = {}


def load(size, engines=1, linear=True):
    """`engines` applies to the cluster. It is not `linear` if the flow's own expressions are not."""

    def register(function):
        LOADS[function.__name__] = Load(function, size, engines, linear)
        return function

    return register


class Scene:
    """The servers that a load runs on. What it puts in `notes` is printed with its figures."""

    def __init__(self, deployment):
        self.deployment, self.api, self.notes = deployment, deployment.api, {}
        self.afterwards = None  # a last measurement, made without the small runs

    async def finish(self, xml, variables, job="load"):
        await self.api.publish(xml, job)
        run = await self.api.start(job, variables)
        while run["status"] in ("pending", "running"):
            run = await self.api.run(run, wait=30)
        assert run["status"] == "succeeded", run["error"]
        return run

    @contextlib.contextmanager
    def timing(self, note):
        began = time.monotonic()
        yield
        self.notes[note] = round((time.monotonic() - began) * 1000)

    async def stored_bytes(self):
        """Without the small runs' rows, whose number depends on how long the load took."""
        total = 0
        for table, column, run in RUN_TABLES:
            others = f"{run} NOT IN (SELECT id FROM run WHERE job = 'small')"
            total += (await self.sql(f"SELECT sum(length({column})) FROM {table} WHERE {others}"))[0][0] or 0
        return total

    async def sql(self, statement):
        if self.deployment.postgres:
            return await self.deployment.sql(statement)
        with contextlib.closing(sqlite3.connect(next(self.deployment.folder.glob("*/*.db")))) as database:
            return database.execute(statement).fetchall()


def rows(count):
    """About 120 bytes each."""
    return [
        {"id": number, "amount": number + 1, "name": f"client {number:06}", "note": "x" * 60} for number in range(count)
    ]


def go_round(*nodes):
    """The nodes again and again, until `n` has reached `rounds`."""
    ids = [id_of(node) for node in nodes]
    ways = path("start", *ids, "again"), path("again", ids[0], when="${n < rounds}")
    return diagram(
        START, END, *nodes, element("exclusiveGateway", "again"), *ways, path("again", "end", when="${n >= rounds}")
    )


@load(1500, engines=2, linear=False)
async def slow_passes(scene, size):
    share = extensions(outputs={"share": "${row.amount / sum(rows, 'amount')}"})
    await scene.finish(
        chain(element("task", "share", share, each("rows", "row", sequential=True))), {"rows": rows(size)}
    )


@load(50_000)
async def one_slow_step(scene, size):
    sums = {f"sum{number}": "${sum(rows, 'amount') + sum(rows, 'id')}" for number in range(30)}
    await scene.finish(chain(task("sums", outputs=sums)), {"rows": [{"id": n, "amount": n} for n in range(size)]})


@load(10_000, engines=2)
async def looped_calls(scene, size):
    await scene.api.publish(chain(task("work", outputs={"seen": "${row.id}"}), job="child"), "child")
    await scene.finish(chain(call("call", loop=each("rows", "row"))), {"rows": rows(size)})


@load(1500, linear=False)  # each pass copies the text so far
async def growing_variable(scene, size):
    line = task("line", outputs={"report": "${report}${loopCounter} " + "x" * 195}, loop=each("items", sequential=True))
    run = await scene.finish(chain(line), {"report": "", "items": list(range(size))})
    assert run["variables"]["report"].count(" ") == size


@load(450_000)
async def reading_a_huge_run(scene, size):
    run = await scene.finish(chain(element("task", "pass", each("items"))), {"items": [0] * size})
    for _ in range(5):
        with scene.timing("read_ms"):
            await scene.api.run(run)


@load(100_000)
async def steps_in_a_row(scene, size):
    """It ends at a wait, so that the run is then loaded again by a server that has just started."""
    xml = go_round(task("step", outputs=COUNT)).replace(END.encode(), element("receiveTask", "end").encode())
    await scene.api.publish(xml, "load")
    run = await scene.api.start("load", {"n": 0, "rounds": size})
    while run["variables"]["n"] < size:
        run = await scene.api.run(run, wait=0.25)
    scene.afterwards = lambda: load_again(scene, run)


async def load_again(scene, run):
    node = scene.deployment.nodes[0]
    await node.stop()
    await node.start()
    await scene.api.start("small", {"n": 0}, wait=60)
    with scene.timing("load_ms"):
        assert (await scene.api.act(run, "complete", "end", wait=60))["status"] == "succeeded"


@load(120)
async def parameters_at_once(scene, size):
    for _ in range(5):
        body = {"type": "string", "value": str(time.monotonic())}
        await asyncio.gather(*(scene.api.put(f"parameters/p{number}", body) for number in range(size // 10)))


@load(34, linear=False)
async def piled_up_runs(scene, size):
    """Another tenant starts runs of 16 MB on a pool that no one serves, until it is refused and beyond."""
    other, api = {"Batonflow-Tenant": "other"}, scene.api.at(scene.deployment.nodes[0])
    await api.put("tenants/other", {"pools": ["typo"]})
    await api.publish(chain(task("work", pool="typo")), headers=other)
    statuses, filler = [], b"x" * 16_000_000
    for number in range(size):
        body = b'{"variables": {"text": "%d%b"}}' % (number, filler)
        async with api.session.post(
            f"{api.url}/api/v1/jobs/job/runs", data=io.BytesIO(body), headers=signed(other)
        ) as reply:
            async for _ in reply.content.iter_any():
                pass
            statuses.append(reply.status)
    assert set(statuses) <= {200, 429}, statuses
    scene.notes["refused"] = statuses.count(429)


def signed(headers):
    return {"Authorization": f"Bearer {TOKEN}", **headers}


@load(1000)
async def slow_calls(scene, size):
    async def answer_slowly(request):
        await asyncio.sleep(3)
        return web.json_response({})

    async with Service() as service:
        service.handler = answer_slowly
        await scene.finish(chain(task("call", "http", {"url": service.url}, loop=each("items"))), {"items": [0] * size})


@load(1000)
async def slow_calls_on_a_remote_executor(scene, size):
    """On the cluster, they are for a pool that one separate executor serves, and so are the small runs."""
    if scene.deployment.postgres:
        await scene.deployment.add("executor", "--pool", "apart")
        await scene.api.put("projects/root", {"pool": "apart"})
    await slow_calls(scene, size)


@load(1100)
async def idle_connections(scene, size):
    psutil.Process(scene.deployment.nodes[0].process.pid).rlimit(psutil.RLIMIT_NOFILE, (1024, 1024))
    await hold_connections(scene, [b""] * size)


@load(60)
async def stalled_uploads(scene, size):
    """Half are logins and half callbacks. Each sends all but the last byte of 16 MB."""
    head, body = b"POST %b HTTP/1.1\r\nHost: here\r\nContent-Length: 16000001\r\n\r\n", bytes(16_000_000)
    paths = [b"/api/v1/login", b"/callbacks/unknown"] * (size // 2)
    await hold_connections(scene, [head % path for path in paths], body)


async def hold_connections(scene, heads, body=b""):
    async def hold(head):
        _, writer = await asyncio.open_connection(HOST, scene.deployment.nodes[0].port)
        with contextlib.suppress(ConnectionError, TimeoutError):
            async with asyncio.timeout(5):
                writer.write(head)
                for start in range(0, len(body), 65_536):
                    writer.write(body[start : start + 65_536])
                    await writer.drain()
                    await asyncio.sleep(0.01)
                await asyncio.Event().wait()
        writer.transport.abort()

    await asyncio.gather(*map(hold, heads))


async def time_small_runs(api, times_ms, over):
    """They start on a timetable, so that a stall counts against every run that it holds up."""

    async def one():
        began = time.monotonic()
        run = await api.start("small", {"n": 0}, wait=60)
        assert run["status"] == "succeeded", run
        times_ms.append((time.monotonic() - began) * 1000)

    async with asyncio.TaskGroup() as group:
        while not over.is_set():
            group.create_task(one())
            await asyncio.sleep(SMALL_RUN_EVERY_SECONDS)


def peak_mb(node):
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1024


async def measure(chosen, size, stack):
    layout, nats_nodes = ([EVERY_ROLE] * chosen.engines, 1) if stack == "cluster" else ([EVERY_ROLE], 0)
    async with Deployment(*layout, nats_nodes=nats_nodes, fsync="on") as deployment:
        scene, times_ms, over = Scene(deployment), [], asyncio.Event()
        await scene.api.publish(chain(*(task(f"step{n}", outputs=COUNT) for n in range(3)), job="small"), "small")
        await scene.api.start("small", {"n": 0}, wait=60)
        servers = [psutil.Process(node.process.pid) for node in deployment.nodes]
        cpu_s, began = sum(sum(server.cpu_times()[:2]) for server in servers), time.monotonic()
        async with asyncio.TaskGroup() as group:
            group.create_task(time_small_runs(scene.api, times_ms, over))
            await chosen.run(scene, size)
            seconds = time.monotonic() - began
            over.set()
        figures = {
            "size": size,
            "seconds": round(seconds, 2),
            "cpu_seconds": round(sum(sum(server.cpu_times()[:2]) for server in servers) - cpu_s, 2),
            "small_runs": len(times_ms),
            "small_p99_ms": round(sorted(times_ms)[len(times_ms) * 99 // 100]),
            "leases_lost": sum(node.log.read_text().count(LEASE_LOST) for node in deployment.nodes),
            "server_mb": max(map(peak_mb, deployment.nodes)),
            "stored_bytes": await scene.stored_bytes(),
        }
        if scene.afterwards:
            await scene.afterwards()
        return figures | scene.notes


def broken_bounds(chosen, tenth, full):
    bounds = {
        "small_p99_ms": LONGEST_P99_MS,
        "leases_lost": 0,
        "server_mb": MOST_MB,
        "stored_bytes": tenth["stored_bytes"] * MOST_GROWTH,
    }
    if chosen.linear:
        bounds["seconds"] = tenth["seconds"] * MOST_GROWTH
    return [name for name, most in bounds.items() if full[name] > most]


async def main(options):
    failed = False
    for name in options.loads or LOADS:
        chosen = LOADS[name]
        size = max(10, round(chosen.size * options.size))
        tenth, full = [await measure(chosen, each_size, options.stack) for each_size in (size // 10, size)]
        broken = broken_bounds(chosen, tenth, full)
        failed |= bool(broken)
        print(json.dumps({"load": name, **full, "tenth": tenth, "broken": broken}), flush=True)
    return failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("loads", nargs="*", metavar="LOAD", help=f"any of {', '.join(LOADS)}; all by default")
    parser.add_argument("--size", type=float, default=1, help="multiplies each load's size")
    parser.add_argument("--stack", choices=("cluster", "embedded"), default="cluster")
    sys.exit(uvloop.run(main(parser.parse_args())))
