"""A total that passes share is right, or the flow or the action is refused."""

import json

import pytest

from batonflow.definitions import read_folder
from tests.support.stacks import embedded_only

OUT = '>> "$BATONFLOW_OUTPUT"'
ADDS = {"set": {"total": "${total + item}"}}
FAILS_FIRST = {"id": "check", "bash": 'test "$item" != 1'}


@pytest.fixture
def publish(stack, tmp_path):
    async def publish(job, *steps, status=200):
        folder = tmp_path / "definitions" / job
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{job}.yaml").write_text(json.dumps({"steps": steps}))
        return await stack.put(f"jobs/{job}/flow", read_folder(folder).flows[job], status=status)

    return publish


def loop(*steps, items=(1, 2, 3), width=1):
    return {"id": "each", "for_each": list(items), "width": width, "steps": list(steps)}


def bash(source):
    return {"id": "add", "bash": source}


async def failed(stack, **variables):
    run = await stack.start("job", {"total": 100, **variables}, wait=20)
    assert run["status"] == "failed"
    return run


async def asked_for(stack, run, node="add"):
    return [each["name"] for each in (await stack.get(f"runs/{run['id']}/nodes/{node}/outputs"))["items"]]


@pytest.mark.parametrize(("items", "width"), [([1, 2, 3], 1), ([1], 3)])
@pytest.mark.parametrize("called", ["middle", "${which}"])
async def test_completing_a_call_needs_the_share_of_a_job_that_it_never_reached(stack, publish, called, items, width):
    await publish("adder", ADDS)
    await publish("inner", {"call": "adder"})
    await publish("middle", FAILS_FIRST, {"call": "inner"})
    await publish("job", loop({"id": "add", "call": called}, items=items, width=width))
    run = await failed(stack, which="middle", other=5)
    assert "total would lack this node's share" in (await stack.act(run, "complete", "add", status=409))["detail"]
    assert await asked_for(stack, run) == ["total+"]
    done = await stack.act(run, "complete", "add", variables={"total+": 1}, wait=20)
    assert (done["status"], done["variables"]["total"]) == ("succeeded", 100 + sum(items))


@embedded_only
async def test_also_of_a_job_that_could_not_be_started(stack, publish):
    await publish("adder", ADDS)
    await publish("job", loop({"id": "add", "call": "adder", "with": {"part": "${6 / (item - 1)}"}}))
    run = await failed(stack)
    assert run["children"] == []
    await stack.act(run, "complete", "add", status=409)
    assert (await stack.act(run, "complete", "add", variables={"total+": 1}, wait=20))["variables"]["total"] == 106


@embedded_only
@pytest.mark.parametrize("called", ["missing", "${missing}"])
@pytest.mark.parametrize("depth", [0, 1])
async def test_the_operator_must_say_what_an_unknown_job_adds(stack, publish, called, depth):
    await publish("middle", FAILS_FIRST, {"call": called})
    await publish("job", loop({"id": "add", "call": "middle" if depth else called}, items=[1]))
    run = await failed(stack)
    assert "may add to total" in (await stack.act(run, "complete", "add", status=409))["detail"]
    assert (await stack.act(run, "complete", "add", variables={"total+": 1}, wait=20))["variables"]["total"] == 101


@embedded_only
@pytest.mark.parametrize("adds", [ADDS, {"call": "adder"}])
async def test_a_loop_that_never_began_lacks_its_shares_too(stack, publish, adds):
    await publish("adder", ADDS)
    await publish("job", loop(loop(adds) | {"id": "add", "for_each": "${missing}"}, items=[1]))
    run = await failed(stack)
    await stack.act(run, "complete", "add", status=409)
    assert (await stack.act(run, "complete", "add", variables={"total+": 6}, wait=20))["variables"]["total"] == 106


@embedded_only
@pytest.mark.parametrize("call", [{"with": {"total": 0}}, {"set": {"seen": "${item}"}}, {"call": "middle"}])
async def test_a_job_whose_sum_would_not_come_back_needs_no_share(stack, publish, call):
    await publish("adder", ADDS)
    await publish("middle", FAILS_FIRST, {"call": "adder"} | call)
    await publish("job", loop({"id": "add", "call": "middle"}, items=[1]))
    assert (await stack.act(await failed(stack), "complete", "add", wait=20))["status"] == "succeeded"


AWK = "awk -v t=$total -v x=$item"
NEXT = bash(f'next=$((total+item)); echo "next=$next" {OUT}')
ANY_WORK = {"id": "any", "bash": "true"}
TAKES_NEXT = {"set": {"total": "${next}"}}
LOST = {
    "awk": [bash(f"total=$({AWK} 'BEGIN {{ print t + x }}')\necho \"total=$total\" {OUT}")],
    "awk prints": [bash(f"{AWK} 'BEGIN {{\n  s = t + x; print \"total=\" s\n}}' {OUT}")],
    "through a name": [bash(f"new=$({AWK} 'BEGIN {{ print t + x }}')\n{{\necho total=$new\n}} {OUT}")],
    "a here document": [bash(f"cat {OUT} <<END\ntotal=$(expr $total \\* $item)\nEND")],
    "no sum": [bash(f'total=$((2 * total + item)); echo "total=$total" {OUT}')],
    "next": [NEXT, TAKES_NEXT],
    "next, in one step": [NEXT | TAKES_NEXT],
    "next, after a script": [{"id": "a", "bash": f"echo a=1 {OUT}"}, NEXT, ANY_WORK, TAKES_NEXT],
    "next, handed back": [bash(f'{NEXT["bash"]}; echo "total=$total" {OUT}'), TAKES_NEXT],
}


@embedded_only
@pytest.mark.parametrize("body", LOST)
async def test_a_script_that_would_lose_an_update_is_refused_when_it_is_saved(stack, publish, body):
    refusal = await publish("job", loop(*LOST[body], width=3), status=422)
    assert "makes 'total' from its value outside a parallel loop" in refusal["detail"]
    assert (await publish("job", loop(*LOST[body])))["warnings"] == []
    total = (await stack.start("job", {"total": 100}, wait=20))["variables"]["total"]
    assert total == {"a here document": 600, "no sum": 811}.get(body, 106)


@embedded_only
@pytest.mark.parametrize("body", ["awk", "no sum", "next", "next, handed back"])
async def test_if_earlier_work_may_have_set_the_name_it_is_a_warning_and_the_pass_fails(stack, publish, body):
    [warning] = (await publish("job", loop(ANY_WORK, *LOST[body], width=3)))["warnings"]
    assert "'total'" in warning["cause"]
    assert "other passes" in str((await failed(stack))["error"])


RIGHT = {
    "a share": [
        {
            "id": "add",
            "bash": f"awk -v x=$item 'BEGIN {{ print \"share=\" x }}' {OUT}",
            "set": {"total": "${total + share}"},
        }
    ],
    "a sum": [bash(f'next=$((total + item)); echo "total=$next" {OUT}')],
    "only read": [bash(f"{AWK} 'BEGIN {{ print \"part=\" x / t }}' {OUT}"), ADDS],
    "only logged": [
        bash(f'total=$((total * 2)); echo "total=$total"; echo "twice=$total" {OUT}'),
        ADDS,
    ],
    "handed back": [bash(f'echo "total=$total" {OUT}'), ADDS],
    "its own name": [bash(f'n=1; n=$((n * 2)); echo "n=$n" {OUT}'), ADDS],
    "read from a file": [bash(f'read a n <<< "1 2"; echo "n=$n" {OUT}'), ADDS],
    "a here string": [bash(f'read a <<< one\ntotal=$(expr $total \\* 2)\necho "n=$total" {OUT}'), ADDS],
    "a default": [bash(f'n=${{n:-5}}; echo "n=$n" {OUT}'), ADDS],
}


@embedded_only
@pytest.mark.parametrize("body", RIGHT)
async def test_a_right_script_is_taken_and_adds_up(stack, publish, body):
    assert (await publish("job", loop(*RIGHT[body], width=3)))["warnings"] == []
    run = await stack.start("job", {"total": 100}, wait=20)
    assert (run["status"], run["variables"]["total"]) == ("succeeded", 106)


@embedded_only
@pytest.mark.parametrize(
    ("formula", "total"), [("total + item", 106), ("2 * total + item", None), ("total + total // 100 * item", None)]
)
async def test_a_python_script_adds_its_share_or_fails_its_pass(stack, publish, formula, total):
    source = f"""import os
total, item = int(os.environ["total"]), int(os.environ["item"])
open(os.environ["BATONFLOW_OUTPUT"], "w").write(f"total={{{formula}}}")"""
    await publish("job", loop({"id": "add", "python": source}, width=3))
    run = await stack.start("job", {"total": 100}, wait=20)
    assert (run["status"], run["variables"]["total"]) == (("succeeded", total) if total else ("failed", 100))
