"""A rerun gets each old message wherever it now waits for it, and takes none that another place is still to get."""

import pytest

from tests.support.diagrams import (
    END,
    START,
    call,
    chain,
    diagram,
    each,
    element,
    event_subprocess,
    on_message,
    path,
    subprocess,
    task,
    with_messages,
)
from tests.support.messages import send, subscribed
from tests.support.stacks import embedded_only

AMOUNTS = {"a": 1, "b": 10, "c": 100}
ADD = {"total": "${total + n}"}


def receive(id="wait"):
    return element("receiveTask", id, messageRef="m_paid")


def adding(id="wait"):
    return receive(id), task(f"add_{id}", outputs=ADD)


def rows(keys, **more):
    return [{"k": key, **more} for key in keys]


async def publish(stack, xml, key="${item.k}", job="job"):
    await stack.publish(with_messages(xml, paid=key), job)


async def ended(stack, run):
    seen = await stack.run(run, wait=10)
    assert seen["status"] == "succeeded"
    return seen


async def first_run(stack, keys=AMOUNTS, **variables):
    for key, n in zip(keys, AMOUNTS.values(), strict=False):
        await send(stack, key, variables={"n": n})
    return await ended(stack, await stack.start("job", {"total": 0, **variables}))


async def rerun(stack, run, latest=False, **variables):
    return await stack.post(f"runs/{run['id']}/rerun", {"variables": variables, "latest": latest})


def _pass_body(shape):
    caught = element("intermediateCatchEvent", "wait", on_message("paid"))
    boundary = element("boundaryEvent", "wait", on_message("paid"), attachedToRef="work") + path("wait", "loop_end")
    work = element("userTask", "work")
    return {
        "task": ([receive()], ""),
        "gateway": ([element("eventBasedGateway", "either"), caught], ""),
        "boundary": ([work], boundary),
        "handler": ([work], event_subprocess("on_paid", on_message("paid"), task("note"))),
        "child": ([call("call")], ""),
    }[shape]


@pytest.mark.parametrize("sequential", [False, True])
@pytest.mark.parametrize("shape", ["task", "gateway", "boundary", "handler", "child"])
async def test_each_pass_gets_the_message_for_its_key_when_the_list_changes(stack, shape, sequential):
    nodes, inside = _pass_body(shape)
    loop = each("${items}", sequential=sequential, collectInto="got", collect="${n}")
    await publish(stack, chain(receive(), job="child"), job="child")
    await publish(stack, chain(subprocess("loop", *nodes, loop=loop, inside=inside)))
    run = await first_run(stack, items=rows("abc"))
    assert run["variables"]["got"] == [1, 10, 100]
    for items in (rows("bc"), rows("cab"), rows("ca", corrected=True)):
        run = await ended(stack, await rerun(stack, run, items=items))
        assert run["variables"]["got"] == [AMOUNTS[item["k"]] for item in items]


@pytest.mark.parametrize("sequential", [False, True])
async def test_passes_that_share_a_key_keep_their_own_messages(stack, sequential):
    loop = each("${items}", sequential=sequential, collectInto="got", collect="${n}")
    await publish(stack, chain(subprocess("loop", receive(), loop=loop)), "all")
    run = await first_run(stack, ["all"] * 3, items=["a", "b", "b"])
    run = await ended(stack, await rerun(stack, run, items=["b", "b", "a"]))
    assert run["variables"]["got"] == [10, 100, 1]
    grown = await rerun(stack, run, items=["new", "b", "a", "b"])
    await subscribed(stack, grown)
    await stack.idle()
    await send(stack, "all", variables={"n": 7})
    assert (await ended(stack, grown))["variables"]["got"] == [7, 10, 1, 100]


@embedded_only
async def test_an_item_that_has_moved_to_another_outer_pass_keeps_its_message(stack):
    inner = subprocess("inner", *adding(), loop=each("${group.rows}", sequential=True))
    await publish(stack, chain(subprocess("outer", inner, loop=each("${groups}", "group", sequential=True))))
    run = await first_run(stack, groups=[{"rows": rows("a")}, {"rows": rows("bc")}])
    for groups, total in ((["c", "a"], 101), (["b", "ca"], 111)):
        run = await ended(stack, await rerun(stack, run, groups=[{"rows": rows(keys)} for keys in groups]))
        assert run["variables"]["total"] == total


@pytest.mark.parametrize("kind", ["standard", "counted"])
@embedded_only
async def test_so_does_a_pass_that_has_no_item(stack, kind):
    loop = {
        "standard": "<standardLoopCharacteristics><loopCondition>${at &lt; 2}</loopCondition>"
        "</standardLoopCharacteristics>",
        "counted": '<multiInstanceLoopCharacteristics isSequential="true"><loopCardinality>2</loopCardinality>'
        "</multiInstanceLoopCharacteristics>",
    }[kind]
    step = task("next", outputs={"at": "${at + 1}", "total": "${total * 2 + n}"})
    await publish(stack, chain(subprocess("loop", receive(), step, loop=loop)), "${order[at]}")
    run = await first_run(stack, "ab", order=["a", "b"], at=0)
    assert (await ended(stack, await rerun(stack, run, order=["b", "a"])))["variables"]["total"] == 21


@pytest.mark.parametrize("change", ["renamed", "in a subprocess", "in a child"])
async def test_a_node_that_the_latest_version_has_renamed_or_moved_gets_its_messages_in_order(stack, change):
    def steps(first, second):
        return receive(first), task("keep", outputs={"was": "${n}"}), receive(second)

    await publish(stack, chain(*steps("first", "second")), "all")
    run = await first_run(stack, ["all"] * 2)
    stack.advance(8 * 86_400)
    await publish(stack, chain(*steps("one", "two"), job="child"), "all", "child")
    nodes = {"renamed": steps("one", "two"), "in a subprocess": [subprocess("inner", *steps("one", "second"))]}
    await publish(stack, chain(*nodes.get(change, [call("call")])), "all")
    for _ in range(2):
        run = await ended(stack, await rerun(stack, run, latest=True))
        assert (run["variables"]["was"], run["variables"]["n"]) == (1, 10)


@embedded_only
async def test_another_branch_gets_the_message(stack):
    flows = path("start", "which") + path("which", "left", "end", when="${side == 1}")
    flows += path("which", "right", "end", when="${side == 2}")
    nodes = START, element("exclusiveGateway", "which"), receive("left"), receive("right"), END
    await publish(stack, diagram(*nodes, flows), "a")
    run = await first_run(stack, "a", side=1)
    assert (await ended(stack, await rerun(stack, run, side=2)))["variables"]["n"] == 1


@embedded_only
async def test_a_new_wait_leaves_a_later_node_its_message(stack):
    await publish(stack, chain(receive()), "a")
    run = await first_run(stack, "a")
    await publish(stack, chain(receive("new"), task("keep", outputs={"was": "${n}"}), receive()), "a")
    again = await rerun(stack, run, latest=True)
    await subscribed(stack, again)
    await send(stack, "a", variables={"n": 7})
    variables = (await ended(stack, again))["variables"]
    assert (variables["was"], variables["n"]) == (7, 1)
