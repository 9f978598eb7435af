"""A run with large variables is shown whole, and any run is let go of once it has ended."""

import asyncio
import gc
import weakref

from batonflow.actors.runs.service import Runs
from batonflow.schemas.limits import MIB
from tests.support.diagrams import chain, element, script, task
from tests.support.stacks import embedded_only, eventually


async def test_a_reply_of_several_mib_arrives_whole_and_leaves_its_connection_usable(stack):
    text = "".join(f"{number}数" for number in range(MIB // 2))
    await stack.publish(chain(element("receiveTask", "wait")))
    run = await stack.start(variables={"text": text})
    url, headers = f"{stack.url}/api/v1/runs/{run['id']}", {"Authorization": f"Bearer {stack.token}"}

    async with stack.session.get(url, headers=headers) as response:
        assert response.content_length == len(await response.read()) > 4 * MIB
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert await response.json() == run

    assert run["variables"]["text"] == text
    assert (await stack.act(run, "complete", "wait", wait=20))["variables"]["text"] == text


def state_of(stack, run):
    runs = next(service for service in stack.server.engine.lease_session.services if isinstance(service, Runs))
    return weakref.ref(runs.registry.actors[run["id"]].run)


async def is_freed(state):
    async def gone():
        await asyncio.sleep(0.1)  # a collection stops the server too, which needs its turns to let go
        gc.collect()
        return state() is None

    return await eventually(gone, 10)


@embedded_only
async def test_an_idle_server_lets_go_of_a_run_that_had_a_heartbeat(stack):
    await stack.restart(claim_timeout=1)
    await stack.publish(chain(script("work", "sleep 0.7")))
    run = await stack.start()
    state = state_of(stack, run)

    assert (await stack.run(run, wait=20))["status"] == "succeeded"
    assert await is_freed(state)


@embedded_only
async def test_an_idle_server_lets_go_of_a_run_that_had_no_executor(stack, enqueued_alerts):
    await stack.publish(chain(task("work", pool="nowhere")))
    run = await stack.start()
    state = state_of(stack, run)
    await eventually(lambda: stack.advance(61) or enqueued_alerts)

    assert (await stack.act(run, "terminate", wait=20))["status"] == "terminated"
    assert await is_freed(state)
