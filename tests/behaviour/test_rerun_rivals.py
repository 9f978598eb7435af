"""A failed run and its rerun never both do the work."""

import asyncio

import pytest

from tests.support.diagrams import element, script
from tests.support.gates import DAY, becomes, define, define_held, finish
from tests.support.stacks import eventually


@pytest.mark.parametrize("settings", [{}, {"overlap": "queue"}, {"once": True}])
async def test_a_rerun_takes_over_from_a_failed_run(stack, settings):
    await define_held(stack, **settings)
    failed = await finish(stack, await stack.start(), "failed")
    again = await stack.act(failed, "rerun", key="fix")
    await stack.act(failed, "resume", status=409)
    await stack.act(failed, "rerun", status=409)
    await finish(stack, again)
    assert (await stack.act(failed, "rerun", key="fix"))["id"] == again["id"]
    for action in ("retry", "skip", "complete"):
        assert again["id"] in (await stack.act(failed, action, "last", status=409))["detail"]
    [outcome] = (await stack.post("runs/actions", {"action": "resume", "status": "failed"}))["items"]
    assert again["id"] in outcome["refusal"]
    assert (await stack.act(failed, "terminate"))["status"] == "terminated"


async def failed_family(stack):
    await define_held(stack, "child")
    await define(stack, "job", element("callActivity", "call", calledElement="child"))
    parent = await stack.start()

    async def children():
        return (await stack.get("runs", job="child"))["items"]

    child = await finish(stack, (await eventually(children))[0], "failed")
    return await becomes(stack, parent, "failed"), child


async def test_the_old_runs_child_cannot_revive_it(stack):
    parent, child = await failed_family(stack)
    await stack.act(parent, "rerun")
    await stack.act(child, "resume", status=409)


async def test_a_parent_cannot_resume_a_child_that_was_rerun(stack):
    parent, child = await failed_family(stack)
    again = await finish(stack, await stack.act(child, "rerun"))
    assert again["id"] in (await stack.act(parent, "resume", status=409))["detail"]
    await stack.act(parent, "retry", "call", status=409)
    assert (await stack.act(parent, "complete", "call", wait=10))["status"] == "succeeded"


async def test_of_a_racing_resume_and_rerun_one_is_refused(stack):
    await define(stack, "job", element("userTask", "work"), script("last", 'test -n "$fixed" && sleep 5'))
    for actions in (("resume", "rerun"), ("rerun", "resume"), ("rerun", "rerun")):
        failed = await finish(stack, await stack.start(), "failed")
        replies = await asyncio.gather(
            *(stack.act(failed, each, status=None, variables={"fixed": 1}) for each in actions)
        )
        assert sorted(status for status, _ in replies) == [200, 409]


async def test_once_holds_for_the_rerun_of_a_failed_run(stack):
    await define_held(stack, once=True)
    failed = await finish(stack, await stack.start(business_date=DAY), "failed")
    second = await becomes(stack, await stack.start(business_date=DAY), "running")
    assert (await stack.act(failed, "rerun", wait=10))["status"] == "skipped"
    await finish(stack, second)
    assert second["id"] in (await stack.act(failed, "rerun", status=409))["detail"]


async def test_a_later_rerun_takes_over_from_one_that_failed(stack):
    await define_held(stack)
    original = await finish(stack, await stack.start(), "failed")
    first = await finish(stack, await stack.act(original, "rerun"), "failed")
    stack.advance(1)
    second = await finish(stack, await stack.act(original, "rerun"), "failed")
    await stack.act(first, "resume", status=409)
    assert (await stack.act(second, "resume", variables={"code": 0}, wait=10))["status"] == "succeeded"
