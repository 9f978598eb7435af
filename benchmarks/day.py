"""Jobs that come after others, on PostgreSQL and NATS or on an embedded server. It prints a JSON line for each measure.

    .venv/bin/python benchmarks/day.py

handover  from the end of a job's last input to its own start, in a chain of --chain jobs that runs for --dates dates
day       seconds from `POST /days/{date}/start` until all of --jobs jobs have succeeded, and to read that day
redo      seconds to plan and to carry out a redo of one of that day's first jobs
map       after --history further dates have run, seconds to predict the next date, first and then again, and to open
          its map in Chromium with an empty cache. It needs the built console

The day has --levels levels. Each job below the first waits for jobs of the level above, --edges in all. Every job is
one no-op node. Times are those that the runs record, and the day counts as ended when its last run does.
"""

import argparse
import asyncio
import base64
import json
import random
import secrets
import shutil
import sys
import time
from datetime import date, datetime, timedelta
from pathlib import Path

import aiohttp
from playwright.async_api import async_playwright
from stack import HOST, Stack, free_port, program, retry
from triggers import FLOW

from console import Bench

DAY = "2025-09-30"
DAILY = {"triggers": {"night": {"type": "cron", "expression": "0 18 * * *", "paused": True}}}


def seconds_of(text):
    return datetime.fromisoformat(text).timestamp()


class Server:
    def __init__(self, stack, session):
        self.stack, self.session = stack, session

    async def start(self, mode):
        self.token, address = secrets.token_urlsafe(), f"{HOST}:{free_port()}"
        cluster = ()
        if mode == "cluster":
            cluster = "--database", await self.stack.postgres(), "--nats", await self.stack.nats()
        self.stack.spawn(
            *(Path(sys.executable).with_name("batonflow"), "serve", "--data", f"{self.stack.dir}/data"),
            *("--listen", address, *cluster),
            env={"BATONFLOW_TOKEN": self.token, "BATONFLOW_SECRET_KEY": secrets.token_urlsafe()},
        )
        self.url = f"http://{address}/api/v1/"
        await retry(lambda: self.call("GET", "jobs"))

    async def call(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}"}
        async with self.session.request(method, self.url + path, json=body, headers=headers) as response:
            if response.status != 200:
                raise RuntimeError(f"{path}: {response.status} {(await response.text())[:500]}")
            return await response.json()

    async def define(self, jobs):
        flows = dict.fromkeys(jobs, base64.b64encode(FLOW.encode()).decode())
        await self.call("POST", "apply", {"jobs": jobs, "flows": flows})

    async def runs(self, query):
        page = {"next": ""}
        while page["next"] is not None:
            page = await self.call("GET", f"runs?limit=1000&{query}&cursor={page['next']}")
            for run in page["items"]:
                yield run

    async def come_to_rest(self, day, pause):
        """Return the date's runs once none is live."""
        async with asyncio.timeout(900):
            # Twice, as a run may go from running to pending, or the other way, between two questions.
            for status in ("pending", "running") * 2:
                while (await self.call("GET", f"runs?limit=1&business_date={day}&status={status}"))["items"]:
                    await asyncio.sleep(pause)
        return [run async for run in self.runs(f"business_date={day}")]


async def handover(server, options):
    names = [f"link{number}" for number in range(options.chain)]
    await server.define({names[0]: {}} | {name: {"after": [names[at]]} for at, name in enumerate(names[1:])})
    gaps, chains = [], []
    for number in range(options.dates):
        day = date(2024, 1, 1) + timedelta(days=number)
        await server.call("POST", f"jobs/{names[0]}/runs", {"business_date": str(day)})
        runs = {}
        while len(runs) < len(names) or any(run["status"] != "succeeded" for run in runs.values()):
            await asyncio.sleep(0.3)
            runs = {run["job"]: run for run in await server.come_to_rest(day, 0.3)}
        starts, ends = ([seconds_of(runs[name][field]) for name in names] for field in ("started_at", "ended_at"))
        gaps += [start - end for start, end in zip(starts[1:], ends, strict=False)]
        chains.append(ends[-1] - starts[0])
    gaps.sort()
    shares = {"p50_ms": 0.5, "p99_ms": 0.99, "last_ms": 1}
    figures = {name: round(gaps[round(share * (len(gaps) - 1))] * 1000) for name, share in shares.items()}
    return {"handovers": len(gaps), **figures, "chain_p50_s": round(sorted(chains)[len(chains) // 2], 3)}


def graph(options):
    choose, width = random.Random(0), options.jobs // options.levels
    names = [f"job{number}" for number in range(options.jobs)]
    jobs, (each, extra) = dict.fromkeys(names[:width], DAILY), divmod(options.edges, options.jobs - width)
    for number in range(width, options.jobs):
        above = (number // width - 1) * width
        count = each + (number - width < extra)
        jobs[names[number]] = {"after": choose.sample(names[above : above + width], count)}
    return jobs


async def run_day(server, day, jobs):
    await server.call("POST", f"days/{day}/start", {})
    runs = {}
    while len(runs) < len(jobs) or any(run["status"] != "succeeded" for run in runs.values()):
        runs = {run["job"]: run for run in await server.come_to_rest(day, 0.5)}
    return runs


async def whole_day(server, options):
    jobs = graph(options)
    await server.define(jobs)
    await server.stack.settle()
    began, cpu = time.time(), server.stack.cpu()
    runs = await run_day(server, DAY, jobs)
    cpu, asked = server.stack.cpu() - cpu, time.perf_counter()
    shown = (await server.call("GET", f"days/{DAY}"))["jobs"]
    read_s = time.perf_counter() - asked
    assert [each["state"] for each in shown] == ["succeeded"] * len(jobs)
    edges = [(other, name) for name, job in jobs.items() for other in job.get("after", ())]
    assert all(runs[other]["ended_at"] <= runs[name]["started_at"] for other, name in edges)
    seconds = max(seconds_of(run["ended_at"]) for run in runs.values()) - began
    return {
        "jobs": len(jobs),
        "edges": len(edges),
        "seconds": round(seconds, 1),
        "cpu_s": round(cpu, 1),
        "read_s": round(read_s, 2),
    }


async def redo(server, options):
    began, cpu = time.time(), server.stack.cpu()
    await server.call("POST", "jobs/job0/redo", {"business_date": DAY, "dry_run": True})
    planned = time.time()
    view = await server.call("POST", "jobs/job0/redo", {"business_date": DAY})
    while view["status"] == "running":
        await server.come_to_rest(DAY, 0.5)
        view = await server.call("GET", f"redos/{view['id']}")
    assert view["status"] == "succeeded", view["error"]
    runs = await server.come_to_rest(DAY, 0.5)
    seconds = max(seconds_of(run["ended_at"]) for run in runs) - planned
    figures = {"plan_s": planned - began, "seconds": seconds, "cpu_s": server.stack.cpu() - cpu}
    return {"jobs": len(view["items"])} | {name: round(value, 1) for name, value in figures.items()}


async def day_map(server, options):
    jobs, figures = graph(options), {}
    await server.define(jobs)
    *earlier, day = (date(2025, 10, 6) + timedelta(days=number) for number in range(options.history + 1))
    for each in earlier:
        await run_day(server, each, jobs)
    await server.stack.settle()
    for name, query in {"first": "", "again": "", "what_if": "?what_if=job0=21:00"}.items():
        began, cpu = time.perf_counter(), server.stack.cpu()
        shown = (await server.call("GET", f"days/{day}{query}"))["jobs"]
        figures |= {f"{name}_s": time.perf_counter() - began, f"{name}_cpu_s": server.stack.cpu() - cpu}
        assert sum(bool(each["expected_end"]) for each in shown) == len(jobs)
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-gpu"]) as browser,
    ):
        bench = Bench(server.url.removesuffix("/api/v1/"), server.session, browser)
        await server.call("PUT", "users/bench", {"password": bench.account["password"], "role": "viewer"})
        for name, shown_day in (("open_expected_s", day), ("open_ended_s", earlier[-1])):
            async with bench.opened(f"/today?date={shown_day}", ".map-box") as (_, ms):
                figures[name] = ms / 1000
    return {"jobs": len(jobs), "history": len(earlier)} | {name: round(value, 2) for name, value in figures.items()}


MEASURES = {"handover": handover, "day": whole_day, "redo": redo, "map": day_map}


async def main(options):
    stack = Stack()
    try:
        async with aiohttp.ClientSession() as session:
            server = Server(stack, session)
            await server.start(options.mode)
            for name in options.measures:
                figures = await MEASURES[name](server, options)
                print(json.dumps({"measure": name, "mode": options.mode, **figures}), flush=True)
    finally:
        stack.kill()
        shutil.rmtree(stack.dir)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mode", choices=("cluster", "embedded"), default="cluster")
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=list(MEASURES), help="redo needs day first")
    sizes = {"chain": 20, "dates": 50, "jobs": 10_000, "edges": 30_000, "levels": 20, "history": 7}
    for option, default in sizes.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    asyncio.run(main(parser.parse_args()))
