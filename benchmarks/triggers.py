"""Triggers at scale on PostgreSQL, beside APScheduler with its PostgreSQL job store. It prints a JSON line for each.

    .venv/bin/python benchmarks/triggers.py
    .venv-peers/bin/python benchmarks/triggers.py --peer apscheduler

idle    the share of a core that the peer and its servers use with --stored triggers and none due
burst   seconds until all of --burst triggers that are due in the same second have fired
steady  lateness while --rate triggers fire in each of --seconds seconds

A Batonflow fire counts when PostgreSQL commits its run, which then goes through admission and one no-op node. An
APScheduler fire counts when its function is called, which stores nothing.
"""

import argparse
import asyncio
import base64
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import asyncpg
from stack import HOST, Stack, free_port, retry

STORED_FOR_A_JOB = 100
SHARES = {"p50_ms": 0.5, "p99_ms": 0.99, "last_ms": 1}
FLOW = (
    '<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" xmlns:baton="urn:batonflow:bpmn"><process id="p">'
    '<startEvent id="a"/><serviceTask id="b" baton:type="noop"/><endEvent id="c"/>'
    '<sequenceFlow id="ab" sourceRef="a" targetRef="b"/><sequenceFlow id="bc" sourceRef="b" targetRef="c"/>'
    "</process></definitions>"
)


def utc(instant):
    return datetime.fromtimestamp(instant, UTC)


def far_off(number):
    """A time of day that differs for each trigger, in the year after next."""
    return {
        "second": number % 60,
        "minute": number // 60 % 60,
        "hour": number // 3600 % 24,
        "year": utc(time.time()).year + 2,
    }


class Batonflow:
    def __init__(self, stack, options):
        self.stack, self.options = stack, options

    async def start(self, database):
        token, address = secrets.token_urlsafe(), f"{HOST}:{free_port()}"
        self.stack.spawn(
            *(Path(sys.executable).with_name("batonflow"), "serve", "--data", f"{self.stack.dir}/data"),
            *("--listen", address, "--database", database, "--nats", await self.stack.nats()),
            env={"BATONFLOW_TOKEN": token, "BATONFLOW_SECRET_KEY": secrets.token_urlsafe()},
        )
        self.url, self.token, self.database = f"http://{address}", token, database
        await retry(lambda: self.call("GET", "/readyz"))

    async def call(self, method, path, body=None):
        async with aiohttp.request(
            method, self.url + path, json=body, headers={"Authorization": f"Bearer {self.token}"}
        ) as response:
            if response.status != 200:
                raise RuntimeError(f"{path}: {response.status} {(await response.text())[:500]}")

    async def add(self, group, triggers, job_count):
        job_count = min(job_count, len(triggers))
        flow = base64.b64encode(FLOW.encode()).decode()
        for first in range(0, job_count, 100):
            jobs = {
                f"{group}{job}": {
                    "timezone": "UTC",
                    "overlap": self.options.overlap,
                    "triggers": {f"t{number}": each for number, each in enumerate(triggers[job::job_count])},
                }
                for job in range(first, min(first + 100, job_count))
            }
            await self.call("POST", "/api/v1/apply", {"jobs": jobs, "flows": dict.fromkeys(jobs, flow)})

    async def store(self, count):
        line = "{second} {minute} {hour} * * ? {year}"
        triggers = [{"type": "cron", "expression": line.format(**far_off(number))} for number in range(count)]
        await self.add("stored", triggers, -(-count // STORED_FOR_A_JOB))

    async def schedule(self, group, count, first, last):
        span = {"start": utc(first).isoformat(), "end": utc(last).isoformat()}
        await self.add(group, [{"type": "cron", "expression": "* * * * * ?", **span}] * count, self.options.jobs)

    async def lateness(self, group):
        sql = """
            SELECT extract(epoch FROM pg_xact_commit_timestamp(cause.xmin))::float8 - scheduled_at / 1000.0
            FROM cause JOIN run ON run.id = cause.run WHERE job LIKE $1
        """
        connection = await asyncpg.connect(self.database)
        try:
            return [row[0] for row in await connection.fetch(sql, f"{group}%")]
        finally:
            await connection.close()


class APScheduler:
    """Runs in a process of its own, which takes each order as a line of JSON."""

    def __init__(self, stack, options):
        self.stack = stack

    async def start(self, database):
        self.stack.spawn(
            sys.executable, Path(__file__).resolve(), "--host-apscheduler", database, stdin=subprocess.PIPE, text=True
        )
        self.process = self.stack.procs[-1]

    async def order(self, *order):
        answer = Path(self.stack.dir, secrets.token_hex(8))
        print(json.dumps([str(answer), *order]), file=self.process.stdin, flush=True)
        while not answer.exists():
            if self.process.poll() is not None:
                raise RuntimeError("APScheduler's process has ended")
            await asyncio.sleep(0.05)
        return json.loads(answer.read_text())

    async def store(self, count):
        await self.order("add", "stored", [far_off(number) for number in range(count)])

    async def schedule(self, group, count, first, last):
        span = {"second": "*", "start_date": utc(first).isoformat(), "end_date": utc(last).isoformat()}
        await self.order("add", group, [span] * count)

    async def lateness(self, group):
        return await self.order("lateness", group)


CALLS = {}


def note_call(group, number):
    CALLS.setdefault(group, {}).setdefault(number, []).append(time.time())


def host_apscheduler(database):
    import pickle

    from apscheduler.job import Job
    from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
    from apscheduler.schedulers.background import BackgroundScheduler
    from apscheduler.triggers.cron import CronTrigger

    store = SQLAlchemyJobStore(url=database.replace("postgresql:", "postgresql+psycopg:"))
    scheduler = BackgroundScheduler(jobstores={"default": store}, timezone=UTC)
    scheduler.start()
    # By default it drops a fire that is a second late, which would hide its lateness.
    keep_all = {"misfire_grace_time": None, "coalesce": False, "max_instances": 1000, "executor": "default"}
    firsts = {}
    for line in sys.stdin:
        answer, order, group, *triggers = json.loads(line)
        result = None
        if order == "add":  # in one statement, as add_job commits each
            rows = []
            for number, fields in enumerate(triggers[0]):
                trigger = CronTrigger(timezone=UTC, **fields)
                due = trigger.get_next_fire_time(None, utc(time.time()))
                call = {"func": note_call, "args": (group, number), "kwargs": {}}
                job = Job(scheduler, f"{group}{number}", trigger=trigger, next_run_time=due, **call, **keep_all)
                state = pickle.dumps(job.__getstate__())
                rows.append({"id": job.id, "next_run_time": due.timestamp(), "job_state": state})
                firsts[group] = due.timestamp()
            with store.engine.begin() as connection:
                connection.execute(store.jobs_t.insert(), rows)
            scheduler.wakeup()
        else:
            calls = list(CALLS.get(group, {}).values())
            result = [at - firsts[group] - turn for times in calls for turn, at in enumerate(sorted(times))]
        Path(f"{answer}.part").write_text(json.dumps(result))
        os.rename(f"{answer}.part", answer)


async def database_with_commit_times(stack):
    connection = await asyncpg.connect(await stack.postgres())
    await connection.execute("ALTER SYSTEM SET track_commit_timestamp = on")
    await connection.close()
    server = stack.procs.pop()
    server.terminate()
    server.wait()
    return await stack.postgres()


async def fire(peer, stack, group, count, seconds, options):
    first = int(time.time() + options.lead)
    await peer.schedule(group, count, first, first + seconds - 1)
    if time.time() > first - 1:
        raise RuntimeError("saving the triggers took too long: give a longer --lead")
    await asyncio.sleep(first - 0.2 - time.time())
    cpu = stack.cpu()
    await asyncio.sleep(seconds + 2.2)
    await stack.settle(options.patience)
    cpu = stack.cpu() - cpu
    late = sorted(await peer.lateness(group))
    if not late:
        raise RuntimeError("nothing fired")
    at = {name: round(late[min(len(late) - 1, int(len(late) * share))] * 1000) for name, share in SHARES.items()}
    return {"due": count * seconds, "fired": len(late), **at, "cpu_us_per_fire": round(cpu / len(late) * 1e6)}


async def measure(options):
    def report(workload, figures):
        print(json.dumps({"peer": options.peer, "workload": workload, **figures}), flush=True)

    stack = Stack()
    try:
        peer = {"batonflow": Batonflow, "apscheduler": APScheduler}[options.peer](stack, options)
        await peer.start(await database_with_commit_times(stack))
        await peer.store(options.stored)
        await stack.settle()
        cpu, began = stack.cpu(), time.monotonic()
        await asyncio.sleep(options.seconds)
        share = (stack.cpu() - cpu) / (time.monotonic() - began)
        memory = stack.memory()[1] >> 20
        report("idle", {"stored": options.stored, "percent_of_a_core": round(share * 100, 2), "memory_mib": memory})
        report("burst", await fire(peer, stack, "burst", options.burst, 1, options))
        report("steady", await fire(peer, stack, "steady", options.rate, options.seconds, options))
    finally:
        stack.kill()
        shutil.rmtree(stack.dir)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peer", choices=["batonflow", "apscheduler"], default="batonflow")
    parser.add_argument("--stored", type=int, default=100_000)
    parser.add_argument("--burst", type=int, default=10_000)
    parser.add_argument("--rate", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=1000, help="Batonflow jobs that share the due triggers")
    parser.add_argument("--overlap", choices=["queue", "allow"], default="queue")
    parser.add_argument("--lead", type=int, default=15, help="seconds from saving the triggers to their first fire")
    parser.add_argument("--patience", type=int, default=120, help="seconds to wait for late fires")
    parser.add_argument("--host-apscheduler", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.host_apscheduler:
        host_apscheduler(options.host_apscheduler)
        return
    # The caller's settings would change what is measured, and could point at a real database.
    for name in [name for name in os.environ if name.startswith("BATONFLOW_")]:
        del os.environ[name]
    asyncio.run(measure(options))


if __name__ == "__main__":
    main()
