"""Compiled plans are kept in memory, up to a number of nodes."""

import asyncio

from batonflow.storage.catalog import flows
from tests.support.diagrams import chain, task
from tests.support.stacks import embedded_only


@embedded_only
async def test_small_plans_stay_until_a_large_one_needs_their_room(stack, monkeypatch):
    monkeypatch.setattr(flows, "_NODES_KEPT", 12)
    for job, tasks in {"a": 1, "b": 1, "c": 1, "large": 7}.items():
        await stack.publish(chain(*(task(f"n{number}") for number in range(tasks))), job)
    plans = flows.Plans(stack.server.app.database)
    a, b, c, *_ = await asyncio.gather(*(plans.get("default", job, 1) for job in "abcabc"))
    for job, plan in {"c": c, "b": b, "a": a}.items():
        assert await plans.get("default", job, 1) is plan
    await plans.get("default", "large", 1)
    assert await plans.get("default", "a", 1) is a
    assert await plans.get("default", "b", 1) is not b
