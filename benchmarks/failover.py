"""Measure takeovers, a million waiting runs, and the cost of a step as servers are added. Prints JSON lines.

    python benchmarks/failover.py [--case takeover|waiting|scale]... [--repeats N] [--waiting N] [--seconds N]

It starts its own servers, PostgreSQL (with fsync) and NATS, on loopback.
"""

import argparse
import asyncio
import json
import signal
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import psutil
import uvloop
from yarl import URL

from tests.faults.deployment import EVERY_ROLE, Deployment
from tests.support.diagrams import chain, element, task, timer
from tests.support.stacks import states
from tests.support.web import Service

CALLBACKS, CALLBACK_GAP_SECONDS = 400, 0.005
ORIGINALS = 200
STEPS, IN_FLIGHT = 10, 256


def report(case, **figures):
    rounded = {name: round(value, 3) if isinstance(value, float) else value for name, value in figures.items()}
    print(json.dumps({"case": case, **rounded}), flush=True)


async def takeover(options):
    """From the signal on, callbacks go steadily to the other server. Each run's next step shows when it moved."""
    async with Deployment(EVERY_ROLE, EVERY_ROLE, fsync="on") as deployment:
        owner, survivor = deployment.nodes
        for number, target in [(signal.SIGKILL, 5), (signal.SIGTERM, 1)] * options.repeats:
            async with Service() as service:
                await _take_over_once(deployment.api.at(survivor), owner, service, number, target)
            await asyncio.to_thread(owner.process.popen.wait)
            await owner.start()
            await deployment.balanced()


async def _take_over_once(api, owner, service, number, target):
    call = task("call", "http", {"url": service.url, "mode": "async"})
    await api.publish(chain(call, task("next")))
    runs = await asyncio.gather(*(api.start() for _ in range(CALLBACKS)))
    for run in runs:
        await api.reaches(run, "call", "waiting")

    async def call_back(position, request):
        await asyncio.sleep(position * CALLBACK_GAP_SECONDS)
        sent, path = time.monotonic(), URL(request.headers["Batonflow-Callback"]).path
        status, _ = await api.post(path, {}, status=None)
        run = await api.run({"id": request.headers["Idempotency-Key"].partition("-")[0]}, wait=60)
        assert run["status"] == "succeeded", run
        return status, time.monotonic() - sent

    owner.process.popen.send_signal(number)
    answers = await asyncio.gather(*(call_back(*each) for each in enumerate(service.requests)))
    statuses = Counter(status for status, _ in answers)
    longest = max(seconds for _, seconds in answers)
    report("takeover", signal=number.name, longest_standstill_s=longest, target_s=target, callback_statuses=statuses)


def _megabytes(node):
    return psutil.Process(node.process.pid).memory_info().rss / 2**20


async def waiting(options):
    async with Deployment(EVERY_ROLE, fsync="on") as deployment:
        api, node = deployment.api, deployment.nodes[0]
        late = element("boundaryEvent", "late", timer("P30D"), attachedToRef="wait")
        late += element("sequenceFlow", "give-up", sourceRef="late", targetRef="end")
        await api.publish(chain(task("before"), element("receiveTask", "wait"), task("after"), extra=late))
        idle = _megabytes(node)
        for run in await asyncio.gather(*(api.start() for _ in range(ORIGINALS))):
            await api.reaches(run, "wait", "waiting")
        await node.stop()
        await _copy_runs(deployment, options.waiting // ORIGINALS - 1)

        began = time.monotonic()
        await node.start()
        await api.get("/readyz")
        ready = time.monotonic() - began
        for (run_id,) in await deployment.sql("SELECT id FROM run ORDER BY random() LIMIT 200"):
            run = await api.act({"id": run_id}, "complete", "wait", wait=30)
            assert states(run, "after") == ["succeeded"], run
        report(
            "waiting",
            runs=(await deployment.sql("SELECT count(*) FROM run"))[0][0],
            made=f"{ORIGINALS} through the API, the rest copied from them in SQL; 200 at random were then finished",
            idle_mb=idle,
            above_idle_mb=_megabytes(node) - idle,
            target_mb=50,
            ready_s=ready,
            target_s=2,
        )


async def _copy_runs(deployment, copies):
    """A copy's id differs from its original's in the middle, so it stays in the same partition."""
    for table, key in (("run", "id"), ("journal", "run"), ("cause", "run")):
        columns = await deployment.sql("SELECT * FROM information_schema.columns WHERE table_name = $1", table)
        names = [column["column_name"] for column in columns]
        changed = {
            key: f"overlay({key} PLACING lpad(to_hex(copy), 6, '0') FROM 12)",
            "digest": "decode(md5(run || copy), 'hex')",
        }
        values = ", ".join(changed.get(name, name) for name in names)
        await deployment.sql(
            f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM {table}, generate_series(1, {copies}) copy"
        )
    await deployment.sql("ANALYZE")


def _cpu_seconds(*processes):
    roots = [psutil.Process(process.pid) for process in processes]
    return sum(sum(each.cpu_times()[:4]) for root in roots for each in (root, *root.children(recursive=True)))


async def scale(options):
    for count in (1, 2, 4):
        async with Deployment(*[EVERY_ROLE] * count, fsync="on") as deployment:
            count_up = {"n": "${n + 1}"}
            await deployment.api.publish(chain(*(task(f"step{number}", outputs=count_up) for number in range(STEPS))))
            groups = {
                "servers": [node.process for node in deployment.nodes],
                "postgres": [deployment.postgres.process],
                "nats": [deployment.nats[0].process],
            }
            await _load(deployment, 1)
            began, before = time.monotonic(), {name: _cpu_seconds(*group) for name, group in groups.items()}
            steps = await _load(deployment, options.seconds)
            each = {name: (_cpu_seconds(*group) - before[name]) / steps * 1e6 for name, group in groups.items()}
            report(
                "scale",
                servers=count,
                cores=psutil.cpu_count(),
                steps_per_s=round(steps / (time.monotonic() - began)),
                cpu_us_per_step={name: round(cost, 1) for name, cost in each.items()},
                postgres_share=each["postgres"] / sum(each.values()),
                estimated_steps_per_s_for_each_postgres_core=round(1e6 / each["postgres"]),
            )


async def _load(deployment, seconds):
    until = time.monotonic() + seconds

    async def one_after_another(api):
        steps = 0
        while time.monotonic() < until:
            steps += (await api.start(variables={"n": 0}, wait=60))["variables"]["n"]
        return steps

    apis = [deployment.api.at(node) for node in deployment.nodes]
    return sum(await asyncio.gather(*(one_after_another(apis[number % len(apis)]) for number in range(IN_FLIGHT))))


CASES = {"takeover": takeover, "waiting": waiting, "scale": scale}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--repeats", type=int, default=3, help="takeovers of each kind")
    parser.add_argument("--waiting", type=int, default=1_000_000, help="runs that wait")
    parser.add_argument("--seconds", type=float, default=5, help="of load for each number of servers")
    arguments = parser.parse_args()
    for name in arguments.case or CASES:
        uvloop.run(CASES[name](arguments))
