"""A rerun or redo does not use an old message unasked while a later one may be its correction."""

import pytest

from tests.support.callers import granted, with_token
from tests.support.days import day_of, latest
from tests.support.diagrams import call, chain, element, task
from tests.support.gates import DAY
from tests.support.messages import define_waiting, receive, send
from tests.support.stacks import embedded_only

TELL = element(
    "sendTask",
    "tell",
    '<extensionElements><baton:input name="by">${run.id}</baton:input></extensionElements>',
    messageRef="m",
)


async def first_run(stack, job="job", **message):
    old = (await send(stack, 1, variables={"n": 100}, **message))["message"]
    return old, await stack.start(job, {"order": 1}, business_date=DAY, wait=20)


async def correct(stack, **message):
    return (await send(stack, 1, variables={"n": 200}, **message))["message"]


async def preview(caller, run, **query):
    choices = (await caller.get(f"runs/{run['id']}/rerun", **query))["messages"]
    return [(each["job"], *([one["message"] for one in each[kind]] for kind in ("old", "later"))) for each in choices]


async def ask(caller, how, run, status=200, **fields):
    if how == "rerun":
        return await caller.post(f"runs/{run['id']}/rerun", fields, status=status)
    return await caller.post(f"jobs/{run['job']}/redo", {"business_date": DAY, **fields}, status=status)


async def result(stack, job="job"):
    run = await stack.run(await latest(stack, job), wait=20)
    assert run["status"] == "succeeded"
    return run


@pytest.mark.parametrize("how", ["rerun", "redo"])
@pytest.mark.parametrize("waiter", ["job", "child"])
async def test_it_is_refused_until_the_person_has_chosen(stack, how, waiter):
    await define_waiting(stack, waiter)
    if waiter == "child":
        await stack.publish(chain(call("call")))
    old, run = await first_run(stack)
    assert await preview(stack, run) == []
    later = await correct(stack, business_date=DAY)
    assert await preview(stack, run) == [(waiter, [old], [later])]
    planned = await ask(stack, "redo", run, dry_run=True)
    assert planned["messages"] == (await stack.get(f"runs/{run['id']}/rerun"))["messages"]
    detail = (await ask(stack, how, run, 409))["detail"]
    assert all(part in detail for part in (old, later, "discard", "same_messages"))
    assert (await latest(stack, "job"))["id"] == run["id"]

    await ask(stack, how, run, same_messages=True)
    again = await result(stack)
    assert again["variables"]["n"] == 100
    await ask(stack, how, again, 409)
    await stack.post(f"messages/{old}/discard")
    await ask(stack, how, again)
    corrected = await result(stack)
    assert corrected["variables"]["n"] == 200 and await preview(stack, corrected) == []


@embedded_only
async def test_the_rerun_of_a_child_passes_the_old_messages_to_the_jobs_that_it_calls(stack):
    await define_waiting(stack, "leaf")
    await stack.publish(chain(element("callActivity", "call", calledElement="leaf"), job="child"), "child")
    await stack.publish(chain(call("first"), call("second")))
    await send(stack, 1, variables={"n": 50})
    old, run = await first_run(stack)
    later, child = await correct(stack), {"id": run["children"][1]}
    for _ in range(2):
        again = await ask(stack, "rerun", child, same_messages=True)
        assert (await stack.run(again, wait=5))["variables"]["n"] == 100
        assert await preview(stack, child) == [("leaf", [old], [later])]
        child = again


@embedded_only
async def test_a_rerun_gets_what_only_the_rerun_of_its_child_received(stack):
    await define_waiting(stack, "child")
    await stack.publish(chain(call("call")))
    run = await stack.until(await stack.start("job", {"order": 1}), lambda seen: seen["children"])
    await stack.idle()
    await stack.act(run, "terminate", wait=10)
    old = (await send(stack, 1, variables={"n": 100}))["message"]
    await ask(stack, "rerun", {"id": run["children"][0]})
    await result(stack, "child")
    later = await correct(stack)
    again = await ask(stack, "rerun", run, same_messages=True)
    assert (await stack.run(again, wait=5))["variables"]["n"] == 100
    assert await preview(stack, run) == [("child", [old], [later])]


@pytest.mark.parametrize("how", ["rerun", "redo"])
@pytest.mark.parametrize("waiter", ["job", "child"])
@pytest.mark.parametrize("held_first", [True, False])
@embedded_only
async def test_a_correction_that_comes_after_the_check_flags_the_rerun(stack, how, waiter, held_first):
    nodes = [element("userTask", "work"), receive() if waiter == "job" else call("call")]
    await define_waiting(stack, "child")
    await define_waiting(stack, "job", *(nodes if held_first else nodes[::-1]))

    async def with_meanwhile(n, discard=False):
        await stack.idle()
        run = await stack.reaches(await latest(stack, "job"), "work", "waiting")
        late = n and (await send(stack, 1, variables={"n": n}))["message"]
        if discard:
            await stack.post(f"messages/{old}/discard")
        await stack.act(run, "complete", "work", wait=20)
        await stack.idle()
        stack.advance(1)
        return late, await result(stack)

    old = (await send(stack, 1, variables={"n": 100}))["message"]
    await stack.start("job", {"order": 1}, business_date=DAY)
    _, run = await with_meanwhile(None)
    await ask(stack, how, run)
    late, flagged = await with_meanwhile(200)
    assert flagged["variables"]["n"] == 100 and late in (flagged["inputs_changed"] or "")
    assert late in (await day_of(stack))["job"]["inputs_changed"]
    await ask(stack, how, flagged, same_messages=True)
    assert not (await with_meanwhile(100))[1]["inputs_changed"]
    [alert] = [each for each in (await stack.get("alerts"))["items"] if each["kind"] == "input_replaced"]
    assert alert["run"] == flagged["id"]
    if not held_first:  # it has the old message by the time that is discarded
        await ask(stack, how, await result(stack), same_messages=True)
        assert (await with_meanwhile(300, discard=True))[1]["inputs_changed"]


@embedded_only
async def test_an_instalment_that_the_rerun_takes_is_no_correction(stack):
    await define_waiting(stack, "job", receive(), element("userTask", "work"), receive("next"))
    await send(stack, 1, variables={"n": 100})
    run = await stack.reaches(await stack.start("job", {"order": 1}), "work", "waiting")
    await stack.act(run, "terminate", wait=10)
    again = await stack.reaches(await ask(stack, "rerun", run), "work", "waiting")
    await correct(stack)
    await stack.act(again, "complete", "work", wait=20)
    await stack.idle()
    assert not (await result(stack))["inputs_changed"]


@embedded_only
async def test_a_rerun_from_a_call_gives_that_child_its_own_old_message(stack):
    await define_waiting(stack, "child")
    await stack.publish(chain(call("first"), call("second")))
    await send(stack, 1, variables={"n": 50})
    _, run = await first_run(stack)
    await correct(stack)
    for _ in range(2):
        run = await ask(stack, "rerun", run, same_messages=True, **{"from": "second"})
        assert (await result(stack))["variables"]["n"] == 100


async def test_only_a_message_that_the_job_has_missed_for_that_date_counts(stack):
    await define_waiting(stack, "job", receive(), task("book"))
    old, run = await first_run(stack)
    await send(stack, 2)
    await correct(stack, business_date="2020-01-01")
    await stack.post(f"messages/{await correct(stack)}/discard")
    await correct(stack)
    await stack.start("job", {"order": 1}, business_date=DAY, wait=20)
    await ask(stack, "rerun", run, key="once")
    assert (await result(stack))["variables"]["n"] == 100

    later = await correct(stack)
    await ask(stack, "rerun", run, key="once")
    await ask(stack, "rerun", run, **{"from": "book"})
    partial = await result(stack)
    assert await preview(stack, partial, **{"from": "book"}) == []
    assert (
        await preview(stack, partial) == await preview(stack, partial, **{"from": "wait"}) == [("job", [old], [later])]
    )
    stack.advance(8 * 86_400)
    assert f"{later} (expired)" in (await ask(stack, "rerun", partial, 409))["detail"]


async def test_a_redo_that_repeats_the_sender_asks_before_the_later_message_has_come(stack):
    await define_waiting(stack, "sender", TELL)
    await stack.put("jobs/job", {"after": ["sender"]})
    await define_waiting(stack, "job", task("set", outputs={"order": "${1}"}), receive())
    sender = await stack.start("sender", {"order": 1}, business_date=DAY, wait=20)
    assert await preview(stack, await result(stack)) == []
    [choice] = (await ask(stack, "redo", sender, dry_run=True))["messages"]
    assert (choice["sent_again"], choice["later"]) == (True, [])
    assert "is repeated too" in (await ask(stack, "redo", sender, 409))["detail"]
    await stack.post(f"messages/{choice['old'][0]['message']}/discard")
    await ask(stack, "redo", sender)
    assert (await result(stack))["variables"]["by"] == (await latest(stack, "sender"))["id"] != sender["id"]


@embedded_only
async def test_a_rerun_from_a_node_asks_only_if_it_repeats_the_sender(stack):
    await define_waiting(stack, "child", TELL)
    await define_waiting(stack, "job", call("call"), receive())
    run = await stack.start("job", {"order": 1}, wait=20)
    await ask(stack, "rerun", run, **{"from": "wait"})
    for each in (run, await result(stack)):
        assert [len(await preview(stack, each, **query)) for query in ({}, {"from": "call"}, {"from": "wait"})] == [
            1,
            1,
            0,
        ]


@embedded_only
async def test_no_message_or_job_is_named_to_one_who_may_not_see_it(stack):
    await stack.put("projects/cash", {})
    await stack.put("jobs/job", {"project": "cash"})
    await define_waiting(stack)
    old, run = await first_run(stack)
    later = await correct(stack)
    ann, blind = await granted(stack, "ann", "operator:cash"), await with_token(stack, actions=["rerun", "redo"])
    assert await preview(ann, run) == [("job", [old], [])]
    for how in ("rerun", "redo"):
        for caller, hidden in ((ann, [later]), (blind, [old, later, "paid"])):
            detail = (await ask(caller, how, run, 409))["detail"]
            assert "may not see" in detail and not any(each in detail for each in hidden)
    [choice] = (await ask(blind, "redo", run, dry_run=True))["messages"]
    assert (choice["old"], choice["later"], choice["hidden"]) == ([], [], True)

    await define_waiting(stack, "child")
    await stack.publish(chain(call("call")))
    for n in (100, 200):
        await send(stack, 2, variables={"n": n})
    run = await stack.start("job", {"order": 2}, wait=20)
    assert await preview(ann, run) == [(None, [], [])]
    await ask(ann, "rerun", run, same_messages=True)
    assert (await result(stack))["variables"]["n"] == 100
