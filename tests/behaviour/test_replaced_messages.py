"""A run that has taken a superseded message, or was started by one, does not go unnoticed."""

import pytest

from tests.behaviour.test_replies import (
    ASK,
    BACK,
    DAYS,
    GO,
    QUOTE,
    alerts,
    define,
    got,
    hear,
    let_go,
    quoters,
    quotes,
    redo,
    start,
    tell,
)
from tests.behaviour.test_superseded_messages import collected, define_sender, ended, rerun
from tests.support.days import day_of, latest, runs_of
from tests.support.diagrams import call, task
from tests.support.messages import send, subscribed
from tests.support.stacks import embedded_only, eventually

OPEN = {"conditions": {"open": {"type": "message", "message": "open"}}}


async def flag_of(stack, run):
    return (await stack.run(run))["inputs_changed"]


async def flagged(stack, run):
    return await eventually(lambda: flag_of(stack, run))


async def asked(stack, *nodes):
    """Returns the asker's run and the quoter's."""
    await define(stack, "child", BACK)
    await define(stack, "asker", *nodes or (ASK, BACK))
    await define(stack, "quoter", QUOTE, trigger="wanted")
    run = await start(stack, 0)
    await quotes(stack, 1)
    await stack.idle()
    return run, await ended(stack, (await quoters(stack, 1))[0])


@pytest.mark.parametrize("taker", ["ended", "live", "called"])
async def test_a_new_reply_flags_the_run_that_took_the_old_one(stack, taker):
    wait = {"ended": [BACK], "live": [BACK, GO], "called": [call("call")]}[taker]
    run, quoter = await asked(stack, ASK, *wait)
    await stack.put("jobs/total", {"after": ["asker"]})
    await define(stack, "total", task("add"))
    total = await stack.start("total", business_date=DAYS[0])
    await (stack.reaches(run, "go", "waiting") if taker == "live" else ended(stack, total))
    await rerun(stack, quoter, 5)
    assert (await quotes(stack, 2))[1]["message"] in await flagged(stack, run)
    if taker == "live":
        await let_go(stack, run)
    assert await flag_of(stack, await ended(stack, total))
    assert (await latest(stack, "asker"))["inputs_changed"]
    assert (await day_of(stack, DAYS[0]))["asker"]["inputs_changed"]
    assert taker != "called" or await flag_of(stack, await latest(stack, "child"))
    [alert] = await eventually(lambda: alerts(stack))
    assert f"batonflow redo asker --business-date {DAYS[0]}" in alert["text"]
    again = await redo(stack)
    if taker == "live":
        await let_go(stack, again)
    await ended(stack, again)
    await stack.idle()
    assert not await flag_of(stack, again) and len(await alerts(stack)) == 1


async def test_the_same_variables_flag_nothing(stack):
    run, quoter = await asked(stack)
    await rerun(stack, quoter, 1)
    await quotes(stack, 2)
    await stack.idle()
    assert not await flag_of(stack, run) and not await alerts(stack)


@pytest.mark.parametrize("sender", ["direct", "called", "relayed"])
@embedded_only
async def test_a_message_that_is_no_reply_flags_its_taker_once(stack, sender):
    await define(stack, "inner", QUOTE)
    await define_sender(stack, {"direct": QUOTE, "called": call("call", "inner"), "relayed": ASK}[sender])
    run = await ended(stack, await start(stack, 0))
    await collected(stack)
    for amount in (7, 8):
        run = await rerun(stack, run, amount)
        await stack.idle()
        assert await flag_of(stack, await latest(stack, "sum"))
    assert len(await alerts(stack)) == 1


@pytest.mark.parametrize(("amount", "expected"), [(1, [False, False]), (7, [False, True])])
@embedded_only
async def test_each_instalment_is_compared_with_its_own(stack, amount, expected):
    await define(stack, "asker", tell("first", "quote", got="${5}"), QUOTE)
    await define(stack, "sum", BACK)
    run = await ended(stack, await start(stack, 0))
    assert [await collected(stack), await collected(stack)] == [5, 10]
    await rerun(stack, run, amount)
    await stack.idle()
    assert [bool(each["inputs_changed"]) for each in await runs_of(stack, "sum")] == expected


@pytest.mark.parametrize("wait", [BACK, call("call")], ids=["own", "called"])
@pytest.mark.parametrize("is_rerun_first", [True, False])
@embedded_only
async def test_a_rerun_that_keeps_the_old_reply_is_flagged(stack, wait, is_rerun_first):
    run, quoter = await asked(stack, ASK, wait, task("last"))
    if not is_rerun_first:
        await rerun(stack, quoter, 5)
        await flagged(stack, run)
    again = await rerun(stack, await ended(stack, run), 1, **{"from": "last"})
    if is_rerun_first:
        await rerun(stack, quoter, 5)
    await stack.idle()
    assert await flag_of(stack, again)
    assert bool(await flag_of(stack, run)) != is_rerun_first


@embedded_only
async def test_the_alert_is_put_off_until_a_redo_of_the_taker_is_called_off(stack):
    run, quoter = await asked(stack)
    await stack.put("jobs/asker", OPEN)
    pending = await stack.post("jobs/asker/redo", {"business_date": DAYS[0], "same_messages": True})
    await rerun(stack, quoter, 5)
    await flagged(stack, run)
    await stack.idle()
    assert not await alerts(stack)
    await stack.post(f"redos/{pending['id']}/cancel")
    [alert] = await eventually(lambda: alerts(stack))
    assert "batonflow redo asker" in alert["text"]


@embedded_only
async def test_a_superseded_taker_is_not_flagged(stack):
    await define(stack, "feed", tell("go", "relayed", amt="${amt}"))
    await define(stack, "asker", ASK, BACK, trigger="relayed")
    await define(stack, "quoter", QUOTE, trigger="wanted")
    feed = await ended(stack, await stack.start("feed", {"amt": 1}))
    assert await got(stack, old := await latest(stack, "asker")) == 10
    await rerun(stack, feed, 7)
    await quotes(stack, 2)
    await stack.idle()
    assert not await flag_of(stack, old) and not await alerts(stack)


@embedded_only
async def test_the_flag_of_any_key_reaches_a_dependant(stack):
    await define(stack, "asker", ASK, BACK, trigger="relayed")
    await define(stack, "quoter", QUOTE, trigger="wanted")
    await stack.put("jobs/total", {"after": ["asker"]})
    await define(stack, "total", task("add"))
    for key in "AB":
        await send(stack, key, "relayed", variables={"amt": 1}, business_date=DAYS[0])
        await stack.idle()
    total = await ended(stack, await stack.start("total", business_date=DAYS[0]))
    await rerun(stack, (await quoters(stack, 2))[0], 5, same_messages=True)
    assert await flagged(stack, total)


@pytest.mark.parametrize("overlap", ["allow", "queue"])
async def test_a_live_run_of_a_superseded_message_is_named_as_what_holds_up_the_date(stack, overlap):
    await define(stack, "feed", tell("go", "relayed", amt="${amt}"))
    trigger = {"in": {"type": "message", "message": "relayed"}}
    await stack.put("jobs/asker", {"triggers": trigger, "overlap": overlap})
    await define(stack, "asker", ASK, hear("back", "quote"))
    await define(stack, "quoter", GO, QUOTE, trigger="wanted")
    await stack.put("jobs/total", {"after": ["feed", "asker"]})
    await define(stack, "total", task("add"))
    feed = await ended(stack, await stack.start("feed", {"amt": 1}, business_date=DAYS[0]))
    await subscribed(stack, old := await latest(stack, "asker"))
    total = await stack.start("total", business_date=DAYS[0])
    assert not (await day_of(stack, DAYS[0]))["asker"]["advice"]
    again = await rerun(stack, feed, 7)
    if overlap == "allow":
        await let_go(stack, (await quoters(stack, 2))[1])
    await stack.until(total, lambda seen: f"batonflow terminate {old['id']}" in str(seen))
    advice = (await day_of(stack, DAYS[0]))["asker"]["advice"]
    assert again["id"] in advice and f"batonflow terminate {old['id']}" in advice
    await stack.act(old, "terminate", wait=10)
    if overlap == "queue":
        await let_go(stack, (await quoters(stack, 2))[1])
    await ended(stack, total)
    assert not (await day_of(stack, DAYS[0]))["asker"]["advice"]
