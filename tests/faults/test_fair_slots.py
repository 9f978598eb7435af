"""Slots are shared between tenants, then by priority, then between runs, wherever the executor is."""

import asyncio

import pytest

from tests.support.diagrams import call, chain, each, task
from tests.support.stacks import eventually
from tests.support.turnstile import Turnstile

OTHER = {"Batonflow-Tenant": "other"}
LAYOUTS = [("embedded", "own"), ("cluster", "apart"), ("cluster", "two engines")]
in_each_layout = pytest.mark.parametrize(("stack", "layout"), LAYOUTS, indirect=["stack"])


async def arrange(stack, layout, slots):
    await stack.restart(slots=slots, **({"roles": ("api", "engine")} if layout == "apart" else {}))
    if layout == "apart":
        await stack.add_server(roles=("executor",), database=None, listen=None, slots=slots)
    elif layout == "two engines":
        await stack.add_server(roles=("engine",), listen=None)
        await eventually(lambda: len(stack.server.router.me.partitions) == len(stack.server.router.peers.owners))


async def start_other(stack, job, wait=0, **variables):
    return await stack.post(f"jobs/{job}/runs", {"variables": variables}, headers=OTHER, wait=wait)


@in_each_layout
@pytest.mark.parametrize("through_children", [False, True])
async def test_a_small_run_passes_a_wide_loop_of_calls_that_never_end(stack, layout, service, through_children):
    await arrange(stack, layout, slots=32)
    calls = Turnstile(service)
    await stack.publish(chain(calls.node("slow"), job="child"), "child")
    loop = call("each", loop=each("items")) if through_children else calls.node("slow", loop=each("items"))
    await stack.publish(chain(loop))
    wide = await stack.start(variables={"items": list(range(100))})
    await calls.holds(30)

    urgent = await stack.play(chain(task("a"), task("b"), task("c"), job="urgent"), job="urgent")

    assert urgent["status"] == "succeeded" and len(calls.inside) == 30
    calls.open()
    assert (await stack.run(wide, wait=30))["status"] == "succeeded"


@in_each_layout
async def test_a_tenant_passes_another_that_has_more_runs_than_there_are_slots(stack, layout, service):
    await arrange(stack, layout, slots=32)
    calls = Turnstile(service)
    await stack.put("tenants/other", {"pools": ["default"]})
    await stack.publish(chain(calls.node("slow")), headers=OTHER)
    await stack.put("jobs/job", {"priority": 100}, headers=OTHER)
    await asyncio.gather(*(start_other(stack, "job") for _ in range(60)))
    await calls.holds(31)

    assert (await stack.play(chain(task("a"), task("b"))))["status"] == "succeeded"


@in_each_layout
async def test_freed_slots_go_to_whoever_holds_least_until_the_shares_are_even(stack, layout, service):
    await arrange(stack, layout, slots=8)
    calls = Turnstile(service)
    await stack.put("tenants/other", {"pools": ["default"]})
    for headers in ({}, OTHER):
        await stack.publish(chain(calls.node("slow", "${who}", loop=each("items"))), headers=headers)
    items = list(range(40))
    await stack.start(variables={"who": "first", "items": items})
    await calls.holds(8)
    await stack.start(variables={"who": "second", "items": items})
    await start_other(stack, "job", who="other", items=items)
    await heard_of_all(stack, layout)

    for _ in range(12):
        await calls.replace_oldest()

    assert sorted(calls.inside) == ["first"] * 2 + ["other"] * 4 + ["second"] * 2


async def heard_of_all(stack, layout):
    """A full executor has been told of the tasks on each other engine."""
    for server in stack._tasks:
        if server.executor:
            others = [each for each in stack._tasks if each.engine and each is not server]
            loads = {each.router.me.server: await each.monitor.measure_load(None) for each in others}
            busy = {name for name, load in loads.items() if load.queues}
            await eventually(lambda server=server, busy=busy: busy <= server.executor.puller._waiting.keys())


@in_each_layout
async def test_higher_priority_goes_first_and_keeps_its_slot_from_step_to_step(stack, layout, service):
    await arrange(stack, layout, slots=1)
    calls = Turnstile(service)
    await stack.publish(chain(calls.node("a", "high"), calls.node("b", "high"), job="high"), "high")
    await stack.publish(chain(calls.node("a", "child"), job="child"), "child")
    await stack.publish(chain(call("call"), job="middle"), "middle")
    for job in ("plain", "low"):
        await stack.publish(chain(calls.node("a", job), job=job), job)
    for job, priority in {"high": 10, "middle": 5, "low": -1}.items():
        await stack.put(f"jobs/{job}", {"priority": priority})
    await stack.start("plain")
    await calls.holds(1)
    for job in ("low", "plain", "plain", "middle", "high"):
        await stack.start(job)

    async def all_are_queued():
        return sum(queue["queued"] for queue in (await stack.get("cluster"))["queues"]) == 5

    await eventually(all_are_queued)
    await heard_of_all(stack, layout)
    for _ in range(6):
        await calls.replace_oldest()

    assert calls.arrived == ["plain", "high", "high", "child", "plain", "plain", "low"]
