"""Each child of a rerun gets its own old message, and the rerun is flagged only for one that may be a correction."""

import pytest

from tests.support.diagrams import START, call, chain, diagram, each, element, path, task
from tests.support.messages import define_waiting, receive, send, with_message
from tests.support.stacks import embedded_only

GO, WORK = element("userTask", "go"), element("userTask", "work")
LEAF = element("callActivity", "call", calledElement="leaf")


async def start_two(stack, waiter):
    """Two children side by side, each of which waits for the same message once it is let go."""
    await define_waiting(stack, "leaf")
    await define_waiting(stack, "child", GO, receive() if waiter == "child" else LEAF)
    await stack.publish(chain(call("call", loop=each("${items}", collectInto="got", collect="${result.n}"))))
    return await stack.start("job", {"order": 1, "items": [0, 1]})


async def children_of(stack, run):
    return (await stack.until(run, lambda seen: len(seen["children"]) == 2))["children"]


async def let_go(stack, *ids):
    for id in ids:
        child = await stack.reaches({"id": id}, "go", "waiting")
        await stack.act(child, "complete", "go")
        assert (await stack.run(child, wait=10))["status"] == "succeeded"


async def rerun(stack, run, **fields):
    return await stack.post(f"runs/{run['id']}/rerun", fields)


async def got(stack, run):
    return (await stack.run(run, wait=10))["variables"]["got"]


@pytest.mark.parametrize("waiter", ["child", "leaf"])
async def test_parallel_children_do_not_swap_their_messages(stack, waiter):
    run = await start_two(stack, waiter)
    for n in (100, 200):
        await send(stack, 1, variables={"n": n})
    await let_go(stack, *await children_of(stack, run))
    assert await got(stack, run) == [100, 200]
    again = await rerun(stack, run)
    await let_go(stack, *reversed(await children_of(stack, again)))
    assert await got(stack, again) == [100, 200]


@pytest.mark.parametrize("waiter", ["child", "leaf"])
@embedded_only
async def test_nor_those_that_their_own_reruns_received(stack, waiter):
    run = await start_two(stack, waiter)
    children = await children_of(stack, run)
    await stack.act(run, "terminate", wait=10)
    for id, n in zip(children, (100, 200), strict=True):
        await send(stack, 1, variables={"n": n})
        await let_go(stack, (await rerun(stack, {"id": id}))["id"])
    again = await rerun(stack, run)
    await let_go(stack, *reversed(await children_of(stack, again)))
    assert await got(stack, again) == [100, 200]


@embedded_only
async def test_a_child_follows_its_item_when_the_list_changes(stack):
    run = await start_two(stack, "child")
    for n in (100, 200):
        await send(stack, 1, variables={"n": n})
    await let_go(stack, *await children_of(stack, run))
    await got(stack, run)
    again = await rerun(stack, run, variables={"items": [1, 0]})
    await let_go(stack, *await children_of(stack, again))
    assert await got(stack, again) == [200, 100]


@embedded_only
async def test_matches_that_do_not_name_their_call_are_repeated_in_order(stack):
    run = await start_two(stack, "child")
    for n in (100, 200):
        await send(stack, 1, variables={"n": n})
    await let_go(stack, *await children_of(stack, run))
    await got(stack, run)
    await stack.idle()
    await stack.server.app.database.fetch("UPDATE message_match SET place = element")
    again = await rerun(stack, run)
    await let_go(stack, *await children_of(stack, again))
    assert await got(stack, again) == [100, 200]


async def flag_after(stack, again, *amounts):
    for n in amounts:
        await stack.idle()
        await send(stack, 1, variables={"n": n})
    await stack.act(await stack.reaches(again, "work", "waiting"), "complete", "work", wait=10)
    await stack.idle()
    ended = await stack.run(again)
    assert ended["status"] == "succeeded"
    return ended["inputs_changed"]


async def stopped_after_one_message(stack):
    await send(stack, 1, variables={"n": 100})
    run = await stack.start("job", {"order": 1})
    await stack.reaches(run, "book", "succeeded")
    await stack.idle()
    await stack.act(run, "terminate", wait=10)
    return run


@pytest.mark.parametrize(("last", "is_flagged"), [(200, False), (300, True)])
@embedded_only
async def test_a_copy_of_a_message_that_the_rerun_took_is_no_correction(stack, last, is_flagged):
    await define_waiting(stack, "job", receive(), task("book"), receive("next"), WORK)
    again = await rerun(stack, await stopped_after_one_message(stack))
    assert bool(await flag_after(stack, again, 200, last)) == is_flagged


@pytest.mark.parametrize("shape", ["cycle", "calls"])
@embedded_only
async def test_a_message_that_only_kept_work_had_is_not_overtaken(stack, shape):
    await define_waiting(stack, "child")
    flows = path("start", "wait", "book") + path("book", "wait", when="${n == 100}")
    cycle = diagram(START, receive(), task("book"), WORK, flows, path("book", "work", when="${n != 100}"))
    await stack.publish(with_message(cycle) if shape == "cycle" else chain(call("a"), task("book"), call("b"), WORK))
    again = await rerun(stack, await stopped_after_one_message(stack), **{"from": "book"})
    assert not await flag_after(stack, again, 200, 300)
