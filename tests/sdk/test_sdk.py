"""The SDK against a real server, mounted in aiohttp and behind uvicorn."""

import asyncio
import contextlib
import functools
import hmac
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from unittest import mock

import aiohttp
import pytest
import uvicorn
from aiohttp import web
from batonflow_sdk import AsyncClient, BatonflowError, Context, Tasks, task
from batonflow_sdk import web as sdk_web

from tests.support import diagrams
from tests.support.diagrams import chain, element
from tests.support.messages import define_waiting
from tests.support.servers import Process, free_port
from tests.support.stacks import TOKEN, embedded_only, eventually

pytestmark = embedded_only
SDK = Path(__file__).parents[2] / "sdk"
KEY = "the project's signing key"


@dataclass
class Trade:
    amount: Decimal


@contextlib.asynccontextmanager
async def in_aiohttp(tasks, port):
    app = web.Application()
    tasks.mount(app, "/billing")
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    yield
    await runner.cleanup()


@contextlib.asynccontextmanager
async def in_uvicorn(tasks, port):
    server = uvicorn.Server(uvicorn.Config(tasks.asgi(prefix="/billing"), port=port, log_config=None))
    serving = asyncio.create_task(server.serve())
    await eventually(lambda: server.started)
    yield
    server.should_exit = True
    await serving


@pytest.fixture(params=[in_aiohttp, in_uvicorn])
async def tasks(request, stack):
    tasks, port = Tasks(signing_key=KEY), free_port()
    tasks.url = f"http://127.0.0.1:{port}"
    await stack.put("projects/root", {"addresses": [tasks.url], "context_path": "/billing", "signing_key": KEY})
    async with request.param(tasks, port):
        yield tasks


def bean(id, **inputs):
    return diagrams.task(id, "bean", inputs)


@pytest.mark.parametrize("mode", ["sync", "async"])
async def test_functions_and_methods_of_every_shape_are_called(stack, tasks, mode):
    seen = []

    @tasks.task
    def bare():
        seen.append("bare")

    @tasks.task(bean="fees", method="double")
    async def double(trade: Trade) -> Trade:
        return Trade(trade.amount * 2)

    class Ledger:
        @task
        def post(self, context: Context, variables):
            seen.append((context.node, variables["amount"]))
            return context.run_id

    tasks.add("ledger", Ledger())
    flow = chain(
        bean("a", bean="bare", mode=mode),
        bean("b", bean="fees", method="double", mode=mode),
        bean("post", bean="ledger", mode=mode),
    )
    run = await stack.play(flow, {"amount": Decimal("1234567891011.1213141")})
    assert run["variables"] == {"amount": Decimal("2469135782022.2426282"), "result": run["id"]}
    assert seen == ["bare", ("post", Decimal("2469135782022.2426282"))]


@pytest.mark.parametrize("mode", ["sync", "async"])
async def test_a_failure_reaches_the_node_with_its_cause(stack, tasks, mode):
    @tasks.task
    def fees(trade: Trade):
        return 1 / trade.amount

    for name, variables, cause in [
        ("fees", {"amount": 0}, "DivisionByZero"),
        ("fees", {}, "amount"),
        ("nope", {}, "no task nope"),
    ]:
        run = await stack.play(chain(bean("call", bean=name, mode=mode)), variables)
        assert run["status"] == "failed" and cause in run["error"]


async def test_an_async_function_behind_a_plain_decorator_is_awaited(stack, tasks):
    async def fees(trade: Trade):
        return trade.amount + 1

    tasks.task(functools.wraps(fees)(lambda **arguments: fees(**arguments)))
    assert (await stack.play(chain(bean("call", bean="fees")), {"amount": 1}))["variables"]["result"] == 2


async def test_only_a_fresh_signed_call_runs_and_only_once(tasks):
    calls = []
    tasks.task(bean="pay")(lambda: calls.append(1))
    body = b'{"beanParam": {"beanName": "pay"}, "metaParam": {"actId": "a", "actInstId": "k", "procInstId": "r"}}'

    async def send(key, age=0):
        moment = int(time.time()) - age
        signature = f"t={moment},v1={hmac.new(key.encode(), b'%d.' % moment + body, 'sha256').hexdigest()}"
        url = f"{tasks.url}/billing/api/router/sync"
        async with aiohttp.request("POST", url, data=body, headers={"Batonflow-Signature": signature}) as reply:
            return reply.status

    assert ([await send("wrong"), await send(KEY, 400)], calls) == ([401, 401], [])
    assert ([await send(KEY), await send(KEY)], calls) == ([200, 200], [1])


async def test_a_callback_is_repeated_until_the_server_is_back(stack, tasks, monkeypatch):
    server_is_down = asyncio.Event()
    tasks.task(bean="slow")(server_is_down.wait)
    await stack.publish(chain(bean("call", bean="slow", mode="async")))
    run = await stack.reaches(await stack.start(), "call", "waiting")
    await stack.stop_server(stack.server)
    request = mock.AsyncMock(wraps=sdk_web._request_once)
    monkeypatch.setattr(sdk_web, "_request_once", request)
    server_is_down.set()
    await eventually(lambda: request.call_count > 1)
    await stack.restart()
    assert (await stack.run(run, wait=20))["status"] == "succeeded"


async def test_the_client_starts_delays_signals_and_awaits(stack):
    await stack.publish(chain(element("receiveTask", "first"), element("receiveTask", "second")))
    client = AsyncClient(stack.url, f"{TOKEN}\n")
    run = await client.start("job", Trade(Decimal("1.10")), key="k", business_date="2025-09-30")
    assert (await client.start("job", key="k")).id == run.id
    await client.signal(run.id, "second", {"early": True})
    with pytest.raises(TimeoutError):
        await client.wait(run.id, timeout=0.05)
    for _ in range(2):
        await client.signal(run.id, "first", key="once")
    assert (await client.wait(run.id)).variables == {"amount": Decimal("1.10"), "early": True}

    later = await client.start("job", at=timedelta(hours=1))
    assert (later.status, (await client.terminate(later.id)).status) == ("pending", "terminated")
    with pytest.raises(BatonflowError, match="no published job") as refusal:
        await client.start("nope")
    assert refusal.value.status == 404


async def test_the_client_sends_a_message(stack):
    await define_waiting(stack)
    client = AsyncClient(stack.url, TOKEN)
    sent = [await client.send("paid", 1, Trade(Decimal("1.10")), id="a", keep_for=timedelta(hours=1)) for _ in "12"]
    assert [each.repeated for each in sent] == [False, True]
    run = await client.start("job", {"order": 1})
    assert (await client.wait(run.id)).variables["amount"] == Decimal("1.10")


@pytest.mark.timeout(300)
async def test_the_example_runs_where_only_the_sdk_is_installed(stack, tmp_path):
    python, port = tmp_path / "venv" / "bin" / "python", free_port()
    env = {**os.environ, "SIGNING_KEY": KEY, "BATONFLOW_URL": stack.url, "BATONFLOW_TOKEN": TOKEN, "PYTHONPATH": ""}

    def run(*command, check=True):
        return asyncio.to_thread(
            subprocess.run, command, check=check, env=env, cwd=tmp_path, capture_output=True, text=True
        )

    await run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    await run(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", SDK)
    assert (await run(python, "-c", "import schemas", check=False)).returncode == 1
    await stack.put("projects/root", {"addresses": [f"http://127.0.0.1:{port}"], "signing_key": KEY})
    await stack.publish((SDK / "examples" / "settle.bpmn").read_bytes(), "settle")
    with Process(
        [python, SDK / "examples" / "service.py", str(port)], tmp_path / "log", env=env, cwd=tmp_path
    ) as service:
        await asyncio.to_thread(service.wait_for_port, port)
        assert (await run(python, SDK / "examples" / "start.py")).stdout == "succeeded 249925.00\n"
