"""NATS as sites set it up, on the oldest nats-server that works and on a current one."""

import asyncio
import contextlib

import pytest

from batonflow.schemas.errors import BadInput
from tests.faults.deployment import nats_cluster
from tests.support.diagrams import chain, task
from tests.support.programs import require, unpacked
from tests.support.servers import Nats
from tests.support.stacks import serving

ENGINE = ("api", "engine")


@pytest.fixture(params=["oldest", "current"])
def program(request):
    return require("nats-server") if request.param == "oldest" else unpacked("new-nats", "usr/*bin/nats-server")


async def test_large_values_travel_with_no_memory_storage_and_a_small_max_payload(tmp_path, postgres_url, program):
    text = "清算" * 40_000
    with Nats("max_payload: 16KB", program=program, limits="max_memory_store: 0") as server:
        async with serving(tmp_path, postgres_url, server.url, roles=("engine", "api")) as stack:
            await stack.add_server(roles=("executor",))
            stack.url = (await stack.add_server(roles=("api",))).url

            run = await stack.play(chain(task("a", outputs={"copy": "${text}"})), {"text": text})

    assert (run["status"], run["variables"]["copy"]) == ("succeeded", text)


async def test_a_max_payload_that_is_too_small_is_refused_by_name(tmp_path, postgres_url):
    with Nats("max_payload: 4KB") as server, pytest.RaisesGroup(pytest.RaisesExc(BadInput, match="max_payload")):
        async with serving(tmp_path, postgres_url, server.url):
            pass


async def test_tasks_run_once_two_of_three_stopped_servers_are_back(tmp_path, postgres_url):
    with contextlib.ExitStack() as running:
        cluster = nats_cluster(3, program=unpacked("new-nats", "usr/*bin/nats-server"))
        urls = ",".join(running.enter_context(server).url for server in cluster)
        async with serving(tmp_path, postgres_url, urls, roles=ENGINE) as stack:
            await stack.add_server(roles=("executor",))
            assert (await stack.start(wait=30))["status"] == "succeeded"

            await asyncio.gather(*(asyncio.to_thread(server.stop) for server in cluster))
            await asyncio.gather(*(asyncio.to_thread(server.start) for server in cluster[:2]))

            await stack.until(await stack.start(), lambda run: run["status"] == "succeeded", 90)
