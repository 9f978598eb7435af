"""The reply to a repeated request never passes for another run's."""

import re

import pytest

from tests.support.days import day_of, latest
from tests.support.diagrams import call, chain, element, extensions, script, task, with_messages
from tests.support.messages import send, subscribed
from tests.support.stacks import embedded_only, eventually

DAYS = "2026-11-01", "2026-11-02", "2026-11-03"
GO = element("userTask", "go")


def tell(id, name, **inputs):
    return element("sendTask", id, extensions(inputs), messageRef=f"m_{name}")


def hear(id, name):
    return element("receiveTask", id, messageRef=f"m_{name}")


ASK, BACK, QUOTE = tell("ask", "wanted", amt="${amt}"), hear("back", "quote"), tell("tell", "quote", got="${amt * 10}")


async def define(stack, job, *nodes, trigger=None):
    if trigger:
        await stack.put(f"jobs/{job}", {"triggers": {"in": {"type": "message", "message": trigger}}})
    await stack.publish(with_messages(chain(*nodes, job=job), wanted="ACME", quote="ACME", relayed="ACME"), job)


async def define_quoter(stack, shape="trigger"):
    if shape == "relay":
        await define(stack, "relay", tell("on", "relayed", amt="${amt}"), trigger="wanted")
        await define(stack, "quoter", QUOTE, trigger="relayed")
    elif shape == "child":
        await define(stack, "child", QUOTE)
        await define(stack, "quoter", call("call"), trigger="wanted")
    elif shape == "server":
        await define(stack, "quoter", *(each for n in range(4) for each in (hear(f"in{n}", "wanted"), _quote(n))))
        await stack.start("quoter")
    else:
        await define(stack, "quoter", *([GO] if shape == "held" else []), QUOTE, trigger="wanted")


def _quote(number):
    return tell(f"out{number}", "quote", got="${amt * 10}")


def start(stack, day):
    return stack.start("asker", {"amt": day + 1}, business_date=DAYS[day])


async def got(stack, run):
    seen = await stack.run(run, wait=10)
    assert seen["status"] == "succeeded"
    return seen["variables"]["got"]


async def quotes(stack, count):
    async def look():
        found = (await stack.get("messages", name="quote"))["items"]
        return len(found) == count and found[::-1]

    return await eventually(look)


async def redo(stack, status=200, **fields):
    reply = await stack.post("jobs/asker/redo", {"business_date": DAYS[0], **fields}, status=status)
    return {"id": reply["items"][0]["runs"][0]} if status == 200 else reply


async def alerts(stack):
    return [each for each in (await stack.get("alerts"))["items"] if each["kind"] == "input_replaced"]


async def let_go(stack, run):
    await stack.act(await stack.reaches(run, "go", "waiting"), "complete", "go")


async def quoters(stack, count):
    async def look():
        found = (await stack.get("runs", job="quoter"))["items"]
        return len(found) == count and found[::-1]

    return await eventually(look)


@pytest.mark.parametrize("choice", ["same", "discard"])
@pytest.mark.parametrize("shape", ["trigger", "relay", "child", "server"])
async def test_a_redo_asks_first_and_each_date_gets_its_own_reply(stack, shape, choice):
    await define(stack, "asker", ASK, BACK)
    await define_quoter(stack, shape)
    results = [await got(stack, await start(stack, 0))]
    [old] = await quotes(stack, 1)
    detail = (await redo(stack, 409))["detail"]
    assert old["message"] in detail and "asked for it is repeated too" in detail
    if choice == "discard":
        await stack.post(f"messages/{old['message']}/discard")
    again = await redo(stack, same_messages=choice == "same")
    results.append(await got(stack, again))
    await quotes(stack, 2)
    results += [await got(stack, await start(stack, day)) for day in (1, 2)]
    assert results == [10, 10, 20, 30]
    new = (await quotes(stack, 4))[1]
    assert [each["run"] for each in new["matches"]] == ([] if choice == "same" else [again["id"]])
    assert choice == "discard" or again["id"] in new["reason"]
    assert not await alerts(stack)


@pytest.mark.parametrize("waits_first", [True, False])
async def test_the_new_reply_passes_an_older_run_that_waits(stack, waits_first):
    await define(stack, "asker", ASK, GO, BACK)
    await stack.put("jobs/asker", {"overlap": "allow"})
    await define_quoter(stack, "held")
    first = await start(stack, 0)
    await let_go(stack, first)
    await let_go(stack, (await quoters(stack, 1))[0])
    await got(stack, first)
    await stack.post(f"messages/{(await quotes(stack, 1))[0]['message']}/discard")
    second = await start(stack, 1)
    await quoters(stack, 2)
    again = await stack.post(f"runs/{first['id']}/rerun", {"variables": {"amt": 7}})
    _, for_second, for_rerun = await quoters(stack, 3)
    if waits_first:
        for run in (second, again):
            await let_go(stack, run)
            await subscribed(stack, run)
        order = for_rerun, for_second
    else:
        order = for_second, for_rerun
    for count, quoter in enumerate(order, 2):
        await let_go(stack, quoter)
        await quotes(stack, count)
    if not waits_first:
        await let_go(stack, again)
        await got(stack, again)
        await let_go(stack, second)
    assert (await got(stack, again), await got(stack, second)) == (70, 20)


@embedded_only
async def test_a_rerun_that_keeps_the_request_can_take_the_reply_that_was_left(stack):
    await define(stack, "asker", ASK, BACK)
    await define_quoter(stack)
    first = await start(stack, 0)
    await got(stack, first)
    assert not (await stack.get(f"runs/{first['id']}/rerun", **{"from": "back"}))["messages"]
    again = await stack.post(f"runs/{first['id']}/rerun", {"variables": {"amt": 7}, "same_messages": True})
    assert await got(stack, again) == 10
    await stack.post(f"messages/{(await quotes(stack, 2))[0]['message']}/discard")
    assert await got(stack, await stack.post(f"runs/{again['id']}/rerun", {"from": "back"})) == 70


@embedded_only
async def test_the_second_reply_of_a_repeated_replier_goes_to_no_other_date(stack):
    await define(stack, "asker", ASK, BACK)
    await define_quoter(stack)
    await got(stack, await start(stack, 0))
    await stack.idle()
    await stack.post(f"runs/{(await latest(stack, 'quoter'))['id']}/rerun", {})
    await quotes(stack, 2)
    assert await got(stack, await start(stack, 1)) == 20


@embedded_only
async def test_a_rerun_still_hands_a_message_on_to_the_next_date(stack):
    await define(stack, "asker", BACK, QUOTE)
    await send(stack, "ACME", "quote", variables={"got": 0})
    first = await start(stack, 0)
    await got(stack, first)
    await stack.post(f"messages/{(await quotes(stack, 2))[1]['message']}/discard")
    await got(stack, await stack.post(f"runs/{first['id']}/rerun", {"variables": {"amt": 7}}))
    assert await got(stack, await start(stack, 1)) == 70


@pytest.mark.parametrize("when", ["during", "after"])
@pytest.mark.parametrize("waiter", ["asker", "child"])
async def test_an_outside_reply_to_a_repeated_request_flags_the_rerun(stack, waiter, when):
    await define(stack, "child", BACK)
    await define(stack, "asker", script("ask", "true"), BACK if waiter == "asker" else call("call"), GO)

    async def answered(run, amount):
        await stack.reaches(run, "ask", "succeeded")
        await send(stack, "ACME", "quote", variables={"got": amount})
        await let_go(stack, run)
        return await got(stack, run)

    await answered(await start(stack, 0), 10)
    again = await redo(stack)
    await stack.reaches(again, "go", "waiting")
    if when == "after":
        await let_go(stack, again)
        await got(stack, again)
    new = (await send(stack, "ACME", "quote", variables={"got": 10}))["message"]
    if when == "during":
        await let_go(stack, again)
    [alert] = await eventually(lambda: alerts(stack))
    assert alert["run"] == again["id"] and new in (await stack.run(again))["inputs_changed"]

    for id in re.findall(r"messages discard (\w+)", alert["text"]):
        await stack.post(f"messages/{id}/discard")
    assert await answered(last := await redo(stack), 11) == 11
    assert await answered(await start(stack, 1), 20) == 20
    assert not (await stack.run(last))["inputs_changed"] and len(await alerts(stack)) == 1


@pytest.mark.parametrize("case", ["no request", "other date", "taken at once"])
@embedded_only
async def test_a_message_for_another_run_flags_nothing(stack, case):
    await define(stack, "asker", task("ask") if case == "no request" else ASK, BACK)
    await send(stack, "ACME", "quote", variables={"got": 10})
    await got(stack, await start(stack, 0))
    await got(stack, await redo(stack))
    await stack.idle()
    second = await start(stack, 1) if case == "taken at once" else None
    await stack.idle()
    await send(stack, "ACME", "quote", variables={"got": 20}, business_date=DAYS[1] if case == "other date" else None)
    assert await got(stack, second or await start(stack, 1)) == 20
    await stack.idle()
    assert not await alerts(stack)


@embedded_only
async def test_a_rerun_does_not_take_the_reply_to_the_first_request(stack):
    await define(stack, "asker", ASK, GO, BACK)
    await define_quoter(stack)
    first = await start(stack, 0)
    await quotes(stack, 1)
    await stack.act(first, "terminate", wait=10)
    stack.advance(1)
    again = await stack.post(f"runs/{first['id']}/rerun", {"variables": {"amt": 7}})
    await quotes(stack, 2)
    await let_go(stack, again)
    assert await got(stack, again) == 70
    await stack.idle()
    assert not await alerts(stack)


async def test_a_run_that_takes_the_outside_reply_to_a_rerun_is_flagged_too(stack):
    await define(stack, "asker", ASK, BACK)
    await send(stack, "ACME", "quote", variables={"got": 10})
    await got(stack, await start(stack, 0))
    await got(stack, await redo(stack))
    stray = (await send(stack, "ACME", "quote", variables={"got": 10}))["message"]
    await eventually(lambda: alerts(stack))
    second = await start(stack, 1)
    await got(stack, second)

    async def is_alerted():
        return second["id"] in [each["run"] for each in await alerts(stack)]

    await eventually(is_alerted)
    assert stray in (await day_of(stack, DAYS[1]))["asker"]["inputs_changed"]
    await send(stack, "ACME", "quote", variables={"got": 20})
    await stack.post(f"messages/{stray}/discard")
    assert await got(stack, await stack.post(f"runs/{second['id']}/rerun", {"from": "back"})) == 20
