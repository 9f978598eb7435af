"""A script whose text is not in the diagram loses no other pass's share of a total."""

import pytest

from tests.support.diagrams import call, chain, each, script

ADDS = 'echo "total=$((total + item))" >> "$BATONFLOW_OUTPUT"'
SETS = 'total=$((item * 2)); echo "total=$total" >> "$BATONFLOW_OUTPUT"'


async def play(stack, tmp_path, source, where, *, sequential=False):
    (file := tmp_path / "work.sh").write_text(source)
    await stack.put("snippets/work", {"text": source})
    inputs = {"file": str(file)} if where == "file" else {"snippet": "work"}
    flow = chain(script("work", "", inputs=inputs, loop=each("${items}", sequential=sequential)))
    return await stack.play(flow, {"items": [1, 2, 3], "total": 0})


@pytest.mark.parametrize("where", ["file", "snippet"])
async def test_a_lost_update_fails_only_a_parallel_pass(stack, tmp_path, where):
    run = await play(stack, tmp_path, ADDS, where)
    assert run["status"] == "failed" and "would be lost" in run["error"]
    assert (await play(stack, tmp_path, ADDS, where, sequential=True))["variables"]["total"] == 6
    assert (await play(stack, tmp_path, SETS, where))["variables"]["total"] == 6


async def test_nor_is_one_lost_in_a_child(stack, tmp_path):
    (file := tmp_path / "work.sh").write_text(ADDS)
    await stack.publish(chain(script("work", "", inputs={"file": str(file)}), job="child"), "child")
    start = {"items": [1, 2, 3], "total": 0}
    run = await stack.play(chain(call("each", loop=each("${items}"))), start)
    assert run["status"] == "failed" and "total" in run["error"]
    run = await stack.play(chain(call("each", loop=each("${items}", sequential=True))), start)
    assert run["variables"]["total"] == 6
