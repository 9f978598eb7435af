"""A call that a person has decided, and the failed child that it leaves."""

import pytest

from tests.support.diagrams import chain, element, task
from tests.support.gates import becomes


@pytest.mark.parametrize(("action", "left", "resumed"), [("complete", "terminated", 409), ("skip", "failed", 200)])
async def test_a_child_whose_work_was_done_by_hand_cannot_be_resumed(stack, action, left, resumed):
    await stack.publish(chain(task("work", outputs={"n": "${missing}"}), job="kid"), "kid")
    parent = await stack.play(chain(element("callActivity", "call", calledElement="kid")))
    assert (await stack.act(parent, action, "call", wait=20))["status"] == "succeeded"
    await stack.idle()
    child = await becomes(stack, {"id": parent["children"][0]}, left)
    await stack.act(child, "resume", variables={"missing": 1}, status=resumed)
    assert (await stack.run(parent))["status"] == "succeeded"
