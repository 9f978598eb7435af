"""Event-based gateways, event subprocesses and message starts on real servers, with reruns and a crash."""

import pytest

from tests.support.diagrams import (
    END,
    START,
    call,
    chain,
    diagram,
    element,
    event_subprocess,
    on_message,
    path,
    task,
    timer,
    with_messages,
)
from tests.support.messages import becomes, send, start_waiting
from tests.support.stacks import embedded_only, states

WAIT = element("receiveTask", "wait", messageRef="m_paid")


def declared(xml):
    return with_messages(xml, paid="${order}", cancel="${order}")


async def succeeded(stack, run):
    run = await stack.run(run, wait=20)
    assert run["status"] == "succeeded"
    return run


async def rerun(stack, run, node=None, **fields):
    return await succeeded(stack, await stack.post(f"runs/{run['id']}/rerun", {"from": node, **fields}))


async def test_the_reply_or_a_timer_and_a_cancellation_outlive_a_crash(stack):
    late = element("intermediateCatchEvent", "late", timer("${patience}"))
    handler = event_subprocess("on", on_message("cancel"), task("undo", outputs={"undone": "${why}"}))
    race = element("eventBasedGateway", "first") + path("start", "first", "wait") + path("first", "late")
    await stack.publish(declared(diagram(START, WAIT, late, race, handler)))
    paid, cancelled = [await stack.start("job", {"order": order, "patience": "PT1H"}) for order in (1, 2)]
    timed_out = await succeeded(stack, await stack.start("job", {"order": 3, "patience": "PT0.01S"}))
    await stack.restart(crash=True)
    await send(stack, 1, variables={"amount": 5})
    await send(stack, 2, "cancel", variables={"why": "late"})

    assert (states(timed_out, "late"), states(timed_out, "wait")) == (["succeeded"], [])
    for run in (await succeeded(stack, paid), await rerun(stack, paid), await rerun(stack, paid, "wait")):
        assert (run["variables"]["amount"], states(run, "late")) == (5, [])
    for run in (
        await succeeded(stack, cancelled),
        await rerun(stack, cancelled),
        await rerun(stack, cancelled, "undo"),
    ):
        assert (run["variables"]["undone"], states(run, "wait")) == ("late", [])
    for order, name in ((3, "paid"), (2, "paid"), (1, "cancel")):  # the events that lost take nothing
        await becomes(stack, await send(stack, order, name), "kept")


@pytest.mark.parametrize("wait", [WAIT, call("wait")], ids=["itself", "child"])
async def test_a_rerun_that_keeps_a_cycles_first_round_goes_on_with_the_second_message(stack, wait):
    note, again = (
        task("note", outputs={"seen": "${seen * 10 + n}"}),
        element("exclusiveGateway", "again", default="again-end"),
    )
    paths = path("start", "wait", "note", "again", "end") + path("again", "wait", when="${seen < 100}")
    await stack.publish(declared(chain(WAIT, job="child")), "child")
    await stack.publish(declared(diagram(START, END, wait, note, again, paths)))
    for n in (1, 2, 3, 4):
        await send(stack, 7, variables={"n": n})
    run = await succeeded(stack, await stack.start("job", {"order": 7, "seen": 0}))
    for node in ("note", "note", "again", None):
        assert run["variables"]["seen"] == 123
        run = await rerun(stack, run, node, same_messages=True)
    assert run["variables"]["seen"] == 123


async def test_a_message_for_a_failed_run_is_kept_until_it_is_resumed(stack):
    work = task("work", outputs={"n": "${missing}"})
    handler = event_subprocess("on", on_message("cancel"))
    await stack.publish(declared(chain(element("userTask", "go"), work, WAIT, extra=handler)))
    run = await start_waiting(stack, 1)
    await stack.reaches(run, "go", "waiting")
    assert (await stack.act(run, "complete", "go", wait=20))["status"] == "failed"
    await becomes(stack, await send(stack, 1, "cancel"), "kept")
    await stack.act(run, "resume", variables={"missing": 1})
    assert states(await succeeded(stack, run), "on") == ["succeeded"]


@embedded_only
async def test_a_message_start_is_warned_of_until_the_job_has_its_trigger(stack):
    xml = declared(diagram(element("startEvent", "start", on_message("paid"))))
    [warning] = (await stack.publish(xml))["warnings"]
    assert warning["cause"] == "no trigger starts the job on the message paid"
    await stack.put("jobs/job", {"triggers": {"on_paid": {"type": "message", "message": "paid"}}})
    assert (await stack.publish(xml))["warnings"] == []
    [id] = (await send(stack, 1, variables={"n": 1}))["runs"]
    assert (await succeeded(stack, {"id": id}))["variables"]["n"] == 1
