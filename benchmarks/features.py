"""Times features through the interfaces that users call, each at one size and at ten times that. Prints JSON lines.

    python benchmarks/features.py [--stack cluster|embedded] [CASE]...

Each size gets a fresh server, whose peak memory is reported too.
"""

import argparse
import asyncio
import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import aiohttp
import asyncpg
import msgspec
import nats
import uvloop

from tests.faults.deployment import EVERY_ROLE, Deployment
from tests.support.diagrams import END, START, chain, diagram, each, element, path, script, task
from tests.support.mail_server import MailServer
from tests.support.servers import Postgres
from tests.support.stacks import TOKEN, eventually

COUNT = {"n": "${n + 1}"}
COMMAND = Path(sys.executable).with_name("batonflow")


class Started(msgspec.Struct):
    status: str


async def seconds(work):
    began = time.perf_counter()
    await work
    return round(time.perf_counter() - began, 3)


async def command(*arguments, url=""):
    environment = {**os.environ, "BATONFLOW_URL": url, "BATONFLOW_TOKEN": TOKEN}
    process = await asyncio.create_subprocess_exec(
        COMMAND, *arguments, env=environment, stdout=asyncio.subprocess.DEVNULL
    )
    assert await process.wait() == 0


async def finish(api, variables):
    """Start the job and read its whole reply."""
    url, headers = f"{api.url}/api/v1/jobs/job/runs?wait=600", {"Authorization": f"Bearer {TOKEN}"}
    async with api.session.post(
        url, json={"variables": variables}, headers=headers, timeout=aiohttp.ClientTimeout()
    ) as reply:
        body = await reply.read()
    assert msgspec.json.decode(body, type=Started).status == "succeeded", body[:1000]


async def run_and_reload(api, variables):
    ran = await seconds(finish(api, variables))
    [run] = (await api.get("runs"))["items"]
    return {
        "run_s": ran,
        "show_s": await seconds(command("show", run["id"], url=api.url)),
        "show_json_s": await seconds(command("show", run["id"], "--json", url=api.url)),
    }


async def publish(deployment, api, size):
    xml = chain(*(task(f"call{number}", "http", {"url": "/fees/${market}"}, COUNT) for number in range(size)))
    (deployment.folder / "job.bpmn").write_bytes(xml)
    return {
        "publish_s": await seconds(api.publish(xml)),
        "validate_s": await seconds(command("validate", deployment.folder / "job.bpmn")),
    }


async def loop(deployment, api, size):
    await api.publish(chain(task("work", outputs=COUNT, loop=each("${items}", collectInto="all", collect="${item}"))))
    return await run_and_reload(api, {"n": 0, "items": [f"account-{number}" for number in range(size)]})


async def steps(deployment, api, size):
    flows = path("start", "work", "again") + path("again", "work", when=f"${{n < {size}}}")
    flows += path("again", "end", when=f"${{n >= {size}}}")
    await api.publish(diagram(START, task("work", outputs=COUNT), element("exclusiveGateway", "again"), END, flows))
    return await run_and_reload(api, {"n": 0})


async def variables(deployment, api, size):
    await api.publish(chain(*(task(f"step{number}", outputs=COUNT) for number in range(10)), script("read", "true")))
    rows = [{"id": number, "name": f"客户 {number}", "amount": 12.5, "note": "x" * 35} for number in range(size // 100)]
    return await run_and_reload(api, {"n": 0, "rows": rows})


async def log(deployment, api, size):
    await api.publish(chain(script("talk", f"seq -f 'line %094.0f' {size // 100}")))
    ran = await seconds(finish(api, {}))
    [run] = (await api.get("runs"))["items"]
    return {"run_s": ran, "logs_s": await seconds(command("logs", run["id"], url=api.url))}


async def mail(deployment, api, size):
    body = "<#list rows as row><tr><td>${row.name}</td><td>${row.amount?string('#,##0.00')}</td></tr></#list>"
    await api.publish(chain(task("send", "mail", {"to": "ops@example.com", "subject": "Report", "body": body})))
    with MailServer() as server:
        await api.put("connections/mail", msgspec.to_builtins(server.connection()))
        return {
            "run_s": await seconds(
                finish(api, {"rows": [{"name": f"客户 {n}", "amount": n + 0.5} for n in range(size)]})
            )
        }


async def sql_loop(deployment, api, size):
    """One-row writes, ten at a time, beside bare asyncpg with a transaction for each."""
    with Postgres(fsync="on") as books:
        async with asyncpg.create_pool(books.url, min_size=10, max_size=10) as pool:
            await pool.execute("create table fee (id bigint primary key, account text)")

            async def write_bare(numbers):
                for number in numbers:
                    async with pool.acquire() as link, link.transaction():
                        await link.execute("insert into fee values ($1, $2)", number, "A1")

            await api.put("connections/books", {"url": books.url})
            inputs = {"connection": "books", "sql": "insert into fee values (:item, :account)"}
            await api.publish(chain(task("write", "sql", inputs, loop=each("${items}"))))
            run_s = await seconds(finish(api, {"account": "A1", "items": list(range(size))}))
            numbers = iter(range(size, 2 * size))
            bare_s = await seconds(asyncio.gather(*(write_bare(numbers) for _ in range(10))))
            assert await pool.fetchval("select count(*) from fee") == 2 * size
    return {"run_s": run_s, "bare_s": bare_s}


async def apply(deployment, api, size):
    folder = deployment.folder / "jobs"
    folder.mkdir()
    for number in range(size):
        (folder / f"job{number}.bpmn").write_bytes(
            chain(*(task(f"step{step}") for step in range(10)), job=f"job{number}")
        )
        (folder / f"job{number}.yaml").write_text("triggers:\n  close: {type: cron, expression: '0 30 15 1 1 ?'}\n")
    return {
        "apply_s": await seconds(command("apply", folder, url=api.url)),
        "export_s": await seconds(command("export", deployment.folder / "export", url=api.url)),
        "forecast_s": await seconds(command("forecast", "2030-01-01", url=api.url)),
    }


async def nats_rate(deployment, messages, status):
    """Publish them all, and return how many a second brought their run to `status`."""
    client = await nats.connect(deployment.nats[0].url)

    async def all_are_there():
        await asyncio.sleep(0.05)
        return (await deployment.sql("SELECT count(*) FROM run WHERE status = $1", status))[0][0] == len(messages)

    began = time.perf_counter()
    for subject, body in messages:
        await client.publish(f"batonflow.in.default.{subject}", body)
    await eventually(all_are_there, 120)
    await client.close()
    return round(len(messages) / (time.perf_counter() - began))


def starts(size):
    return [("start.job", b'{"key": "%d"}' % number) for number in range(size)]


async def nats_starts(deployment, api, size):
    await api.publish(chain(task("work")))
    return {"runs_per_s": await nats_rate(deployment, starts(size), "succeeded")}


async def nats_signals(deployment, api, size):
    await api.publish(chain(element("receiveTask", "wait"), task("work")))
    await nats_rate(deployment, starts(size), "running")
    signals = [(f"signal.{run['id']}.wait", b"{}") for run in await deployment.sql("SELECT id FROM run")]
    return {"signals_per_s": await nats_rate(deployment, signals, "succeeded")}


async def command_line(deployment, api, size):
    (deployment.folder / "job.bpmn").write_bytes(chain(*(script(f"step{number}", "true") for number in range(size))))
    lines = {"help_s": ["--help"], "run_s": ["run", deployment.folder / "job.bpmn"], "runs_s": ["runs"]}
    return {
        name: statistics.median([await seconds(command(*line, url=api.url)) for _ in range(5)])
        for name, line in lines.items()
    }


CASES = {
    "command_line": (command_line, 3),
    "publish": (publish, 200),
    "loop": (loop, 10_000),
    "steps": (steps, 10_000),
    "variables": (variables, 500_000),
    "log": (log, 10_000_000),
    "mail": (mail, 1000),
    "sql_loop": (sql_loop, 800),
    "apply": (apply, 100),
    "nats_starts": (nats_starts, 2000),
    "nats_signals": (nats_signals, 2000),
}


async def measure(name, stack, size):
    async with Deployment(EVERY_ROLE, nats_nodes=stack == "cluster", fsync="on") as deployment:
        node = deployment.nodes[0]
        figures = await CASES[name][0](deployment, deployment.api.at(node), size)
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())[1]) // 1024
        print(json.dumps({"case": name, "size": size, **figures, "server_peak_mb": peak}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=" ".join(CASES))
    parser.add_argument("--stack", choices=["cluster", "embedded"], default="cluster")
    arguments = parser.parse_args()
    for case in arguments.cases or [name for name in CASES if arguments.stack == "cluster" or "nats" not in name]:
        for scale in (1, 10):
            uvloop.run(measure(case, arguments.stack, CASES[case][1] * scale))
