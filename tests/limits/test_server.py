"""Limits that a server enforces on requests, runs and users. Those that take long to reach are lowered."""

import asyncio
import gzip
from datetime import datetime, timedelta

import nats
import pytest
from nats.js.errors import APIError

from batonflow.transport.nats import streams
from tests.limits.page import stated
from tests.support import firing
from tests.support.callers import PASSWORD, Caller, logged_in, new_user
from tests.support.diagrams import END, START, chain, diagram, each, element, path, task
from tests.support.servers import Nats
from tests.support.stacks import embedded_only

WAITS = chain(element("userTask", "wait"))


@embedded_only
@pytest.mark.parametrize(("pack", "headers"), [(bytes, {}), (gzip.compress, {"Content-Encoding": "gzip"})])
async def test_request_body(stack, pack, headers):
    await stack.publish(WAITS)
    body = b"{}".ljust(stated("Request body"))
    await stack.post("jobs/job/runs", pack(body), headers=headers)
    refusal = await stack.post("jobs/job/runs", pack(body + b" "), status=413, headers=headers)
    assert "16 MiB" in refusal["detail"]


async def test_variables(stack):
    await stack.publish(WAITS)
    half = stated("A run's variables") // 2
    run = await stack.start(variables={"a": "x" * half})
    room = half - len('{"a":"","b":""}')
    refusal = await stack.post(f"runs/{run['id']}/variables", {"variables": {"b": "x" * (room + 1)}}, status=422)
    assert "16 MiB" in refusal["detail"]
    await stack.post(f"runs/{run['id']}/variables", {"variables": {"b": "x" * room}})
    assert len((await stack.run(run))["variables"]["b"]) == room


@embedded_only
async def test_steps(stack, monkeypatch):
    monkeypatch.setattr("batonflow.engine.machine.drive.MAX_VISITS", 20)
    within, past = [await stack.play(chain(*(task(f"t{n}") for n in range(steps - 2)))) for steps in (20, 21)]
    assert (within["status"], past["status"]) == ("succeeded", "failed") and "20 steps" in past["error"]


@embedded_only
async def test_passes_over_a_list(stack, monkeypatch):
    monkeypatch.setattr("batonflow.engine.machine.loops.MAX_LOOP_ITEMS", 20)
    within, past = [await stack.play(chain(task("a", loop=each("${xs}"))), {"xs": [0] * n}) for n in (20, 21)]
    assert (within["status"], past["status"]) == ("succeeded", "failed") and "limit is 20" in past["error"]


@embedded_only
async def test_call_depth(stack):
    nodes = task("less", outputs={"n": "${n - 1}"}), element("exclusiveGateway", "g", default="g-end")
    call = element("callActivity", "call", calledElement="job")
    flows = path("start", "g", "end"), path("g", "less", "call", "end", when="${n > 0}")
    most = stated("Depth of jobs calling jobs")
    within, past = [await stack.play(diagram(START, END, *nodes, call, *flows), {"n": n}) for n in (most, most + 1)]
    assert (within["status"], past["status"]) == ("succeeded", "failed") and "32 deep" in past["error"]


@embedded_only
async def test_starts_waiting(stack, monkeypatch):
    monkeypatch.setattr("batonflow.actors.runs.starts.MOST_WAITING_STARTS", 5)
    await stack.publish(WAITS)
    await asyncio.gather(*(stack.start() for _ in range(5)))
    replies = await asyncio.gather(*(stack.post("jobs/job/runs", {"key": str(n)}, status=None) for n in range(100)))
    statuses = [status for status, _ in replies]
    assert set(statuses) == {200, 429}
    assert len((await stack.get("runs", limit=1000))["items"]) == 5 + statuses.count(200)


@embedded_only
async def test_bulk_actions(stack, monkeypatch):
    monkeypatch.setattr("batonflow.services.bulk_actions.MAX_RUNS_AT_ONCE", 3)
    await stack.publish(WAITS)
    runs = [await stack.start() for _ in range(4)]
    bulk = {"action": "terminate", "job": "job"}
    assert "more than 3" in (await stack.post("runs/actions", bulk, status=422))["detail"]
    await stack.act(runs[0], "terminate")
    await stack.post("runs/actions", bulk)
    assert {run["status"] for run in (await stack.get("runs"))["items"]} == {"terminated"}


@embedded_only
@pytest.mark.parametrize(("extra", "status"), [(0, 200), (1, 422)])
async def test_backfills_and_forecasts(stack, extra, status):
    count = stated("Runs in a backfill or forecast") + extra
    trigger = {"type": "calendar_interval", "unit": "second", "start": "2025-09-30T01:00", "repeat_count": count - 1}
    await firing.define(stack, {"t": trigger})
    await stack.post("jobs/job/backfills", {"from": "2025-09-30", "to": "2025-09-30", "dry_run": True}, status=status)
    await stack.get("forecast/2025-09-30", status=status)


@embedded_only
async def test_time_between_checks(stack):
    await stack.publish(WAITS)
    least = stated("Time between a condition's checks")
    for ms, status in ((least, 200), (least - 1, 422)):
        condition = {"type": "local_file", "path": str(stack.folder / "a"), "every": f"PT{ms / 1000}S"}
        await stack.put("jobs/job", {"conditions": {"c": condition}}, status=status)


@embedded_only
async def test_tokens_and_sessions(stack, monkeypatch):
    monkeypatch.setattr("batonflow.services.access.tokens._MOST_TOKENS", 2)
    monkeypatch.setattr("batonflow.services.access.logins._MOST_SESSIONS", 2)
    first = await new_user(stack, "ann", "viewer")
    second = await logged_in(stack, "ann")
    for number, status in enumerate((200, 200, 409)):
        await first.post("tokens", {"name": f"t{number}"}, status=status)
    await logged_in(stack, "ann")
    await first.get("runs", status=401)
    await second.get("runs")


@embedded_only
@pytest.mark.parametrize("limit", ["_MOST_FOR_NAME_AND_ADDRESS", "_MOST_FOR_NAME", "_MOST_FOR_ADDRESS"])
async def test_failed_logins(stack, monkeypatch, limit):
    monkeypatch.setattr(f"batonflow.services.access.logins.{limit}", 2)
    for status in (401, 401, 429):
        await Caller(stack).post("login", {"name": "ann", "password": PASSWORD}, status=status)


async def test_nats_messages(tmp_path):
    most = stated("NATS message")
    with Nats(f"max_payload: {2 * most}") as server:
        async with await nats.connect(server.url) as client:
            await streams.ensure_stream(client.jetstream(), streams.INCOMING, 1)
            assert (await client.jetstream().publish("batonflow.in.any", bytes(most))).seq == 1
            with pytest.raises(APIError, match="exceeds maximum"):
                await client.jetstream().publish("batonflow.in.any", bytes(most + 1))


@embedded_only
@pytest.mark.parametrize("extra", [0, 1])
async def test_missed_fires_caught_up(stack, extra):
    most = stated("Missed fires caught up")
    await firing.move(stack, "2025-01-01T00:00:01Z")
    last = datetime(2025, 1, 1) + timedelta(minutes=most + extra)
    await firing.define(stack, {"t": firing.cron("* * * * *", misfire="all", end=last.isoformat())}, overlap="allow")
    await firing.move(stack, "2025-01-02T00:00Z")
    times = await firing.fired(stack)
    assert (len(times), times[0]) == (most, f"2025-01-01T00:0{1 + extra}")


@embedded_only
async def test_runs_with_open_tasks(stack, monkeypatch):
    monkeypatch.setattr("batonflow.actors.runs.starts.MOST_WORKING_RUNS", 3)
    await stack.publish(chain(task("a", pool="nowhere")))
    for status in (200, 200, 200, 429):
        await stack.post("jobs/job/runs", {}, status=status)
