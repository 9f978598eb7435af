"""A mixed load on PostgreSQL and NATS, with one JSON line a minute: its rate, the server's memory, the database's size.

    python benchmarks/soak.py [--minutes N]

Clients take turns through chains, fan-outs, HTTP calls, callbacks, child runs, scripts, caught errors and lists, as
fast as the server answers, while a trigger fires every second.
"""

import argparse
import asyncio
import itertools
import json
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import psutil
import uvloop

from tests.faults.deployment import EVERY_ROLE, Deployment
from tests.support.diagrams import chain, each, element, path, script, task
from tests.support.web import Service

CLIENTS = 64
COUNT = {"n": "${n + 1}"}
MIX = ["chain"] * 10 + ["fan_out", "http", "http", "waits", "waits", "parent", "parent", "caught", "list", "script"]


def flows(url):
    caught = element("boundaryEvent", "caught", "<errorEventDefinition/>", attachedToRef="call") + path("caught", "end")
    return {
        "chain": chain(*(task(f"step{number}", outputs=COUNT) for number in range(10))),
        "fan_out": chain(task("each", outputs=COUNT, loop=each("${items}"))),
        "http": chain(task("call", "http", {"url": url, "method": "POST"})),
        "waits": chain(element("receiveTask", "wait"), task("after")),
        "parent": chain(element("callActivity", "call", calledElement="chain")),
        "caught": chain(task("call", "http", {"url": url, "success": "${false}"}), extra=caught),
        "script": chain(script("talk", "echo hello")),
    }


async def main(minutes):
    async with Deployment(EVERY_ROLE, fsync="on") as deployment, Service() as service:
        api, server = deployment.api, psutil.Process(deployment.nodes[0].process.pid)
        for job, xml in flows(service.url).items():
            await api.publish(xml, job)
        await api.publish(chain(task("tick")), "ticks")
        await api.put("jobs/ticks", {"triggers": {"second": {"type": "cron", "expression": "* * * * * ?"}}})
        turns, done = itertools.count(), 0

        async def client():
            nonlocal done
            for turn in turns:
                job = MIX[turn % len(MIX)]
                if job == "list":
                    await api.get("runs", job="chain")
                    continue
                variables = {"n": 0, "items": list(range(20))}
                run = await api.start(job, variables, wait=0 if job == "waits" else 60, key=str(turn))
                if job == "waits":
                    run = await api.act(run, "complete", "wait", wait=60)
                assert run["status"] == "succeeded", run
                service.requests.clear()
                done += 1

        async with asyncio.TaskGroup() as group:
            clients = [group.create_task(client()) for _ in range(CLIENTS)]
            for minute in range(1, minutes + 1):
                before, began, cpu = done, time.monotonic(), sum(server.cpu_times()[:2])
                await asyncio.sleep(60)
                [(size,)] = await deployment.sql("SELECT pg_database_size(current_database())")
                figures = {
                    "minute": minute,
                    "runs_per_s": round((done - before) / (time.monotonic() - began)),
                    "server_cpu_us_per_run": round((sum(server.cpu_times()[:2]) - cpu) / (done - before) * 1e6),
                    "server_mb": round(server.memory_info().rss / 2**20),
                    "database_mb": round(size / 2**20),
                }
                print(json.dumps(figures), flush=True)
            for each_client in clients:
                each_client.cancel()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=int, default=20)
    uvloop.run(main(parser.parse_args().minutes))
