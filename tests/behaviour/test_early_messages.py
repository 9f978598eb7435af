"""A message that is already kept never loses to the work or the timer that it competes with."""

import pytest

from tests.support.diagrams import (
    START,
    chain,
    diagram,
    element,
    event_subprocess,
    on_message,
    path,
    subprocess,
    task,
    timer,
    with_messages,
)
from tests.support.messages import becomes, send
from tests.support.stacks import states

PAST = timer("2020-01-01T00:00", "timeDate")
CANCEL = event_subprocess("edge", on_message("cancel"))


def boundary(host, definition, interrupts=True):
    return element("boundaryEvent", "edge", definition, attachedToRef=host, cancelActivity=str(interrupts).lower())


def catch(id, definition):
    return element("intermediateCatchEvent", id, definition)


def gateway(**events):
    ways = (catch(id, definition) + path("first", id) for id, definition in events.items())
    return diagram(START, element("eventBasedGateway", "first"), path("start", "first"), *ways)


async def publish(stack, xml):
    await stack.publish(with_messages(xml, cancel="${order}", paid="${order}"))


async def play(stack, order=1):
    return await stack.start("job", {"order": order}, wait=20)


def was_begun(run, node):
    return any(each["attempts"] or each["state"] == "succeeded" for each in run["nodes"] if each["id"] == node)


@pytest.mark.parametrize(
    "flow",
    [
        chain(task("work"), extra=boundary("work", on_message("cancel"))),
        chain(subprocess("sub", task("work")), extra=boundary("sub", on_message("cancel"))),
        chain(task("work"), extra=CANCEL),
        chain(element("task", "work"), extra=CANCEL),
    ],
    ids=["task", "subprocess", "event subprocess", "no task"],
)
async def test_an_early_cancel_keeps_the_work_from_starting_in_each_run_and_its_rerun(stack, flow):
    await publish(stack, flow)
    await send(stack, 1, "cancel")
    first = await play(stack)
    for run in (first, await stack.post(f"runs/{first['id']}/rerun", {}, wait=20)):
        assert (run["status"], states(run, "edge"), was_begun(run, "work")) == ("succeeded", ["succeeded"], False)
    run = await play(stack)  # the message is used up
    assert (run["status"], states(run, "edge"), states(run, "work")) == ("succeeded", [], ["succeeded"])


async def test_a_cancel_that_came_while_the_run_was_failed_is_heard_before_it_goes_on(stack):
    await publish(stack, chain(catch("gate", timer("${missing}")), task("work"), extra=CANCEL))
    run = await play(stack)
    assert run["status"] == "failed"
    await send(stack, 1, "cancel")
    await stack.act(run, "skip", "gate")
    run = await stack.run(run, wait=20)
    assert (run["status"], states(run, "edge"), was_begun(run, "work")) == ("succeeded", ["succeeded"], False)


async def test_an_event_that_does_not_interrupt_takes_all_that_came_before_quick_work(stack):
    await publish(stack, chain(element("task", "work"), extra=boundary("work", on_message("paid"), False)))
    for _ in range(3):
        await send(stack, 1)
    run = await play(stack)
    assert (states(run, "edge"), states(run, "work")) == (["succeeded"] * 3, ["succeeded"])


@pytest.mark.parametrize(
    "flow",
    [
        gateway(edge=PAST, wait=on_message("paid")),
        chain(element("receiveTask", "wait", messageRef="m_paid"), extra=boundary("wait", PAST)),
    ],
    ids=["gateway", "boundary"],
)
async def test_an_early_message_beats_a_timer_whose_time_is_past(stack, flow):
    await publish(stack, flow)
    await send(stack, 1)
    run = await play(stack)
    assert (states(run, "wait"), states(run, "edge")) == (["succeeded"], [])
    assert states(await play(stack), "edge") == ["succeeded"]


async def test_the_oldest_message_wins_at_a_gateway_and_again_in_a_rerun(stack):
    await publish(stack, gateway(paid=on_message("paid"), cancel=on_message("cancel")))
    for order, (older, newer) in enumerate([("paid", "cancel"), ("cancel", "paid")] * 2):
        await send(stack, order, older)
        stack.advance(1)
        unused = await send(stack, order, newer)
        first = await play(stack, order)
        for run in (first, await stack.post(f"runs/{first['id']}/rerun", {}, wait=20)):
            assert (states(run, older), states(run, newer)) == (["succeeded"], [])
        await becomes(stack, unused, "kept")
