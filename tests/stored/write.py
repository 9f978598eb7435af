"""Writes the present format's data set for each store: `python -m tests.stored.write`.

Run it only while that format is unreleased. A released data set stands for users' databases, and is never rewritten.
"""

import asyncio
import json
import tempfile
from pathlib import Path

from tests.stored.data_set import PRESENT, SECRET, SETTINGS, USER, WRITTEN_AT, dump
from tests.support.diagrams import chain, each, element, script, task, timer
from tests.support.gates import awaits
from tests.support.messages import receive, send, subscribed, with_message
from tests.support.servers import Nats, Postgres
from tests.support.stacks import Stack, eventually
from tests.support.web import Service

# Every flow ends with this call. Its address is the project's, which a reader can point at a service of its own.
POST = task("post", "http", {"url": "/post/${run.job}", "method": "POST", "headers": '{"X-Key": "${key}"}'})
FIRST = task("first", "http", {"url": "/first", "method": "POST"}, {"fee": "${amount * 2}"})
MIDDLES = {
    "callback": task("wait", "http", {"url": "/async", "method": "POST", "mode": "async"}, timeout="P30D"),
    "timer": element("intermediateCatchEvent", "wait", timer("PT1H")),
    "user_task": element("userTask", "wait", each("${markets}")),
    "child": element("userTask", "wait"),
    "parent": element("callActivity", "wait", calledElement="child"),
    "failed": script("wait", 'echo "对账 differs"; test "$fixed" = true'),
    "finished": task("wait"),
    "condition": task("wait"),
    "nightly": task("wait"),
    "addressed": receive(),
    "approval": element("userTask", "wait", **{"baton:approvers": USER["name"]}),
    "follower": task("wait"),
}
JOB_SETTINGS = {
    "condition": {"conditions": {"timer_done": {"type": "job", "job": "timer"}}},
    "follower": {"after": ["failed"], "resources": ["books"]},
    "nightly": {"triggers": {"close": {"type": "cron", "expression": "0 16 * * *", "timezone": "Asia/Shanghai"}}},
}
PARAMETERS = {
    "amount": {"type": "decimal", "value": "1234567890123456.78"},
    "markets": {"type": "list", "value": ["沪", "深"]},
}


async def _fill(stack, service):
    """Returns what a reader needs to know beside the tables."""
    await stack.put("projects/root", {"addresses": [service.url]})
    await stack.put("parameters/key", {"type": "secret", "value": SECRET})
    await stack.put(f"users/{USER['name']}", {"password": USER["password"], "role": "operator"})
    await stack.put("resources/books", {"capacity": 1})
    webhook = await stack.put("webhooks/bank", {"message": "paid", "key": "${body}"})
    await send(stack, "early")
    for job, middle in MIDDLES.items():
        await stack.publish(with_message(chain(FIRST, middle, POST, job=job), key="${run.job}"), job)
        settings = {"parameters": PARAMETERS, "shared_parameters": ["key"], **JOB_SETTINGS.get(job, {})}
        await stack.put(f"jobs/{job}", settings)

    runs = {job: await stack.start(job, key=job) for job in MIDDLES if job not in ("child", "nightly", "follower")}
    runs["child"] = {"id": (await stack.until(runs["parent"], lambda run: run["children"]))["children"][0]}
    for job in ("callback", "timer", "user_task", "child", "addressed", "approval"):
        await stack.reaches(runs[job], "wait", "waiting")
    await awaits(stack, runs["condition"], "")
    for job, status in (("failed", "failed"), ("finished", "succeeded")):
        assert (await stack.run(runs[job], wait=20))["status"] == status
    [runs["follower"]] = (await stack.get("runs", job="follower"))["items"]
    await subscribed(stack, runs["addressed"])
    await stack.get("audit/verify")
    call = await eventually(lambda: next((each for each in service.requests if each.path == "/async"), None))
    return {
        "runs": {job: {"id": run["id"], "status": (await stack.run(run))["status"]} for job, run in runs.items()},
        "callback": call.headers["Batonflow-Callback"].removeprefix(stack.url),
        "webhook": webhook["url"].removeprefix(stack.url),
    }


async def _write(store, *urls):
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Path(folder), *urls)
        stack.clock.move_to(WRITTEN_AT)
        try:
            await stack.restart(**SETTINGS)
            async with Service() as service:
                notes = await _fill(stack, service)
        finally:
            await stack.close()
        dump(stack, PRESENT / f"{store}.sql.gz")
    (PRESENT / f"{store}.json").write_text(json.dumps(notes, indent=2) + "\n")
    print(f"wrote {PRESENT / store}.sql.gz")


if __name__ == "__main__":
    PRESENT.mkdir(exist_ok=True)
    asyncio.run(_write("sqlite"))
    with Postgres() as postgres, Nats() as nats:
        asyncio.run(_write("postgresql", postgres.create_database(), nats.url))
