"""No wait takes a message from work that has since been repeated, or the reply to another run's request."""

import pytest

from tests.behaviour.test_replies import (
    ASK,
    BACK,
    DAYS,
    GO,
    QUOTE,
    define,
    define_quoter,
    got,
    hear,
    let_go,
    quoters,
    quotes,
    redo,
    start,
    tell,
)
from tests.support.days import latest
from tests.support.diagrams import call, chain, script, task, with_messages
from tests.support.messages import becomes, send, shown, subscribed
from tests.support.stacks import embedded_only


async def define_sender(stack, *nodes, shape="trigger"):
    """`asker` sends, `quoter` answers and `sum` collects."""
    await define(stack, "asker", *nodes or [ASK])
    await define_quoter(stack, shape)
    await define(stack, "sum", BACK)


async def ended(stack, run):
    assert (await stack.run(run, wait=10))["status"] == "succeeded"
    return run


async def rerun(stack, run, amount, **fields):
    return await ended(stack, await stack.post(f"runs/{run['id']}/rerun", {"variables": {"amt": amount}, **fields}))


async def collected(stack):
    return await got(stack, await stack.start("sum", business_date=DAYS[0]))


@pytest.mark.parametrize("waiter", ["asker", "child"])
async def test_the_late_reply_to_a_terminated_run_goes_to_no_other(stack, waiter):
    await define(stack, "child", BACK)
    await define(stack, "asker", ASK, BACK if waiter == "asker" else call("call"))
    await define_quoter(stack, "held")
    first = await start(stack, 0)
    [quoter] = await quoters(stack, 1)
    await stack.act(first, "terminate", wait=10)
    await let_go(stack, quoter)
    await quotes(stack, 1)
    second = await stack.start("asker", {"amt": 7}, business_date=DAYS[0])
    await let_go(stack, (await quoters(stack, 2))[1])
    assert await got(stack, second) == 70
    assert first["id"] in (await quotes(stack, 2))[0]["reason"]


async def test_an_older_run_that_waits_leaves_the_reply_to_the_run_that_asked(stack):
    await define(stack, "asker", ASK, BACK)
    await stack.put("jobs/asker", {"overlap": "allow"})
    await define_quoter(stack, "held")
    runs = []
    for day in (0, 1):
        runs.append(await start(stack, day))
        await subscribed(stack, runs[day])
        asked = await quoters(stack, day + 1)
    for day in (1, 0):
        await let_go(stack, asked[day])
        assert await got(stack, runs[day]) == 10 * (day + 1)


@pytest.mark.parametrize(
    "nodes",
    [(BACK, ASK), (BACK, call("call", "asks")), (call("call", "hears"), ASK)],
    ids=["own", "child asks", "child waits"],
)
@embedded_only
async def test_a_run_that_is_past_its_wait_hands_on_to_the_next_date_through_another_job(stack, nodes):
    await define(stack, "asks", ASK)
    await define(stack, "hears", BACK)
    await define(stack, "asker", *nodes)
    await define_quoter(stack)
    await send(stack, "ACME", "quote", variables={"got": 0})
    assert [await got(stack, await start(stack, day)) for day in range(3)] == [0, 10, 20]


@embedded_only
async def test_the_rerun_of_a_child_gets_the_reply_to_its_parent(stack):
    await define(stack, "child", GO, BACK)
    await define(stack, "asker", ASK, call("call"))
    await define_quoter(stack)
    run = await stack.until(await start(stack, 0), lambda seen: seen["children"])
    await quotes(stack, 1)
    await stack.act(run, "terminate", wait=10)
    again = await stack.post(f"runs/{run['children'][0]}/rerun", {})
    await let_go(stack, again)
    assert await got(stack, again) == 10


@pytest.mark.parametrize("sender", ["asker", "inner"])
async def test_a_wait_takes_the_answer_to_the_repeated_send(stack, sender):
    await define(stack, "inner", ASK)
    await define_sender(stack, ASK if sender == "asker" else call("call", "inner"))
    first = await ended(stack, await start(stack, 0))
    [old] = await quotes(stack, 1)
    again = await rerun(stack, first, 7)
    await quotes(stack, 2)
    assert await collected(stack) == 70
    assert again["id"] in (await shown(stack, old))["reason"]


async def test_a_redo_takes_neither_its_old_message_nor_the_middle_one(stack):
    await define_sender(stack)
    await stack.put("jobs/sum", {"after": ["asker", "quoter"]})
    first = await ended(stack, await start(stack, 0))
    assert await got(stack, await latest(stack, "sum")) == 10
    await rerun(stack, first, 2)
    await quotes(stack, 2)
    await redo(stack)
    last = (await quotes(stack, 3))[2]
    [match] = (await becomes(stack, last, "matched"))["matches"]
    assert await got(stack, {"id": match["run"]}) == 20
    assert (await quotes(stack, 3))[1]["state"] == "kept"


async def test_a_late_answer_to_the_old_send_passes_a_run_that_waits(stack):
    await define_sender(stack, shape="held")
    first = await ended(stack, await start(stack, 0))
    await quoters(stack, 1)
    await rerun(stack, first, 7)
    total = await stack.start("sum")
    await subscribed(stack, total)
    for count, quoter in enumerate(await quoters(stack, 2), 1):
        await let_go(stack, quoter)
        await quotes(stack, count)
    assert await got(stack, total) == 70


@pytest.mark.parametrize("sender", ["asker", "inner"])
@pytest.mark.parametrize(("nodes", "expected"), [(["end1"], 10), (["ask"], 70), (["end1", "ask"], 70)])
@embedded_only
async def test_a_rerun_from_a_node_supersedes_only_what_it_repeats(stack, sender, nodes, expected):
    await define(stack, "inner", ASK)
    await define_sender(stack, ASK if sender == "asker" else call("ask", "inner"), task("end1"))
    run = await ended(stack, await start(stack, 0))
    for node in nodes:
        run = await rerun(stack, run, 7, **{"from": node})
    await stack.idle()
    assert await collected(stack) == expected


@embedded_only
async def test_a_cancelled_redo_supersedes_nothing(stack):
    await define_sender(stack)
    await ended(stack, await start(stack, 0))
    await stack.put("jobs/asker", {"conditions": {"open": {"type": "message", "message": "open"}}})
    asked = await stack.post("jobs/asker/redo", {"business_date": DAYS[0]})
    await stack.post(f"redos/{asked['id']}/cancel")
    await stack.idle()
    assert (await stack.run({"id": asked["items"][0]["runs"][0]}))["status"] == "skipped"
    assert await collected(stack) == 10


@pytest.mark.parametrize(("same", "expected"), [(True, 10), (False, 70)])
@embedded_only
async def test_only_a_rerun_that_chose_the_same_messages_has_it_again_and_passes_it_on(stack, same, expected):
    await define_sender(stack)
    await define(stack, "sum", BACK, tell("on", "relayed", got="${got}"))
    await define(stack, "last", hear("in", "relayed"))
    first = await ended(stack, await start(stack, 0))
    await collected(stack)
    await rerun(stack, first, 7)
    await stack.idle()
    assert await got(stack, await rerun(stack, await latest(stack, "sum"), 0, same_messages=same)) == expected
    assert await got(stack, await stack.start("last")) == expected


@embedded_only
async def test_a_run_that_serves_many_keeps_its_answer_to_another_job(stack):
    await define(stack, "other", ASK)
    await define(stack, "asker", ASK, GO, BACK)
    await define(stack, "quoter", hear("one", "wanted"), hear("two", "wanted"), QUOTE)
    other = await ended(stack, await stack.start("other", {"amt": 5}))
    await stack.start("quoter")
    await stack.idle()
    run = await start(stack, 0)
    await quotes(stack, 1)
    await rerun(stack, other, 6)
    await let_go(stack, run)
    assert await got(stack, run) == 10


@embedded_only
async def test_a_superseded_message_expires_without_an_alert(stack):
    await define_sender(stack)
    first = await ended(stack, await start(stack, 0))
    [old] = await quotes(stack, 1)
    again = await rerun(stack, first, 7)
    await collected(stack)
    stack.advance(8 * 86_400)
    assert again["id"] in (await becomes(stack, old, "expired"))["reason"]
    await stack.idle()
    assert "message_expired" not in [each["kind"] for each in (await stack.get("alerts"))["items"]]


@embedded_only
async def test_a_reply_is_kept_from_other_dates_in_a_job_that_is_called_by_an_expression(stack):
    await define(stack, "child", BACK)
    await define(stack, "asker", ASK, call("call", "${amt > 0 ? 'child' : 'none'}"))
    await define_quoter(stack)
    first = await ended(stack, await start(stack, 0))
    await rerun(stack, first, 7, same_messages=True)
    await quotes(stack, 2)
    assert await got(stack, await start(stack, 1)) == 20


async def test_a_condition_passes_over_a_late_answer_to_the_old_send(stack):
    await define(stack, "asker", ASK)
    await stack.put("jobs/quoter", {"triggers": {"in": {"type": "message", "message": "wanted"}}})
    await stack.publish(with_messages(chain(GO, QUOTE, job="quoter"), quote="${run.business_date}"), "quoter")
    awaited = {"type": "message", "message": "quote", "key": "${run.business_date}"}
    await stack.put("jobs/sum", {"conditions": {"quote": awaited}})
    await define(stack, "sum", task("add"))
    first = await ended(stack, await start(stack, 0))
    await quoters(stack, 1)
    await rerun(stack, first, 7)
    for count, quoter in enumerate((await quoters(stack, 2))[::-1], 1):
        await let_go(stack, quoter)
        await quotes(stack, count)
    assert await collected(stack) == 70


@pytest.mark.parametrize("old_asker", ["terminated", "waiting"])
async def test_the_run_that_a_redo_starts_gets_the_reply_to_its_own_request(stack, old_asker):
    await define(stack, "feed", tell("go", "relayed", amt="${amt}"))
    await define(stack, "asker", ASK, BACK, trigger="relayed")
    await define_quoter(stack, "held")
    feed = await ended(stack, await stack.start("feed", {"amt": 1}, business_date=DAYS[0]))
    await subscribed(stack, old := await latest(stack, "asker"))
    await quoters(stack, 1)
    if old_asker == "terminated":
        await stack.act(old, "terminate", wait=10)
    await stack.post("jobs/feed/redo", {"business_date": feed["business_date"]})
    for count, quoter in enumerate(await quoters(stack, 2), 1):
        await let_go(stack, quoter)
        await quotes(stack, count)
    await got(stack, new := await latest(stack, "asker"))
    assert [[each["run"] for each in it["matches"]] for it in await quotes(stack, 2)] == [[], [new["id"]]]


@embedded_only
async def test_a_long_chain_of_sends_is_superseded_to_its_end(stack):
    names = [f"hop{number}" for number in range(11)] + ["quote"]
    keys = dict.fromkeys(names, "ACME")
    for job, trigger, name in zip(["asker", *names], [None, *names], names, strict=False):
        if trigger:
            await stack.put(f"jobs/{job}", {"triggers": {"in": {"type": "message", "message": trigger}}})
        await stack.publish(with_messages(chain(tell("on", name, amt="${amt}", got="${amt}"), job=job), **keys), job)
    await define(stack, "sum", BACK)
    first = await ended(stack, await start(stack, 0))
    await quotes(stack, 1)
    await rerun(stack, first, 7)
    assert await collected(stack) == 7


@pytest.mark.parametrize(("old_run", "booked"), [("is slow", [70]), ("is resumed as it is", [10, 70])])
async def test_a_message_that_is_superseded_before_it_is_sent_starts_no_run(stack, old_run, booked):
    await define(stack, "asker", ASK)
    await define(stack, "quoter", GO, script("check", "exit ${code:-0}"), QUOTE, trigger="wanted")
    await define(stack, "booker", task("book"), trigger="quote")
    first = await ended(stack, await start(stack, 0))
    [old] = await quoters(stack, 1)
    await rerun(stack, first, 7)
    await let_go(stack, (await quoters(stack, 2))[1])
    await quotes(stack, 1)
    if old_run == "is slow":
        await let_go(stack, old)
    else:
        await stack.act(await stack.reaches(old, "go", "waiting"), "complete", "go", variables={"code": 1})
        assert (await stack.run(old, wait=20))["status"] == "failed"
        await stack.act(old, "resume", variables={"code": 0}, same_messages=True)
    await quotes(stack, 2)
    await stack.idle()
    assert sorted([await got(stack, run) for run in (await stack.get("runs", job="booker"))["items"]]) == booked


async def test_a_start_by_hand_supersedes_what_it_sends_again(stack):
    await define_sender(stack, GO, ASK)
    for count, amount in enumerate([1, 7], 1):
        run = await stack.start("asker", business_date=DAYS[0])
        await stack.act(await stack.reaches(run, "go", "waiting"), "complete", "go", variables={"amt": amount})
        await ended(stack, run)
        old = (await quotes(stack, count))[0]
    assert await collected(stack) == 70
    assert run["id"] in (await shown(stack, old))["reason"]


@pytest.mark.parametrize("other", ["variables", "date", "key", "no key", "job", "request"])
@embedded_only
async def test_a_start_by_hand_for_other_work_supersedes_nothing(stack, other):
    first_node = hear("in", "relayed") if other == "request" else GO
    for job in ("asker", "twin"):
        flow = with_messages(
            chain(first_node, ASK, job=job), wanted="" if other == "no key" else "${order}", relayed="ACME"
        )
        await stack.publish(flow, job)
    await define_quoter(stack)
    await define(stack, "sum", BACK)
    for turn, amount in enumerate([1, 7]):
        differs = other if turn else None
        job, day = "twin" if differs == "job" else "asker", DAYS[differs == "date"]
        run = await stack.start(job, {"market": "SZ" if differs == "variables" else "SH"}, business_date=day)
        values = {"amt": amount, "order": "B" if differs == "key" else "A"}
        if other == "request":
            await send(stack, "ACME", "relayed", variables=values)
        else:
            await stack.act(await stack.reaches(run, "go", "waiting"), "complete", "go", variables=values)
        await ended(stack, run)
        await quotes(stack, turn + 1)
    assert await collected(stack) == 10


@embedded_only
async def test_runs_that_a_schedule_starts_do_not_supersede_each_other(stack):
    await define_sender(stack)
    every_minute = {"type": "cron", "expression": "0 * * * * ?", "variables": {"amt": 1}}
    await stack.put("jobs/asker", {"triggers": {"often": every_minute}})
    await stack.idle()
    for count in (1, 2):
        stack.advance(60)
        old = (await quotes(stack, count))[0]
    await collected(stack)
    assert (await shown(stack, old))["state"] == "matched"


async def discard(stack, message):
    await stack.post(f"messages/{message['message']}/discard")


@pytest.mark.parametrize("shape", ["trigger", "relay", "child", "server"])
async def test_no_wait_takes_the_answer_to_a_discarded_message(stack, shape):
    await define_sender(stack, shape=shape)
    wrong = await send(stack, "ACME", "wanted", variables={"amt": 99})
    await quotes(stack, 1)
    await send(stack, "ACME", "wanted", variables={"amt": 7})
    answer = (await quotes(stack, 2))[0]
    await discard(stack, wrong)
    assert await collected(stack) == 70
    assert wrong["message"] in (await shown(stack, answer))["reason"]


async def test_the_answer_to_a_discarded_message_is_no_later_choice(stack):
    await define_sender(stack)
    await send(stack, "ACME", "wanted", variables={"amt": 1})
    assert await collected(stack) == 10
    wrong = await send(stack, "ACME", "wanted", variables={"amt": 99})
    await quotes(stack, 2)
    await discard(stack, wrong)
    assert await got(stack, await rerun(stack, await latest(stack, "sum"), 0)) == 10


async def test_a_condition_passes_over_the_answer_to_a_discarded_message(stack):
    await stack.put("jobs/quoter", {"triggers": {"in": {"type": "message", "message": "wanted"}}})
    await stack.publish(with_messages(chain(QUOTE, job="quoter"), quote="${run.business_date}"), "quoter")
    awaited = {"type": "message", "message": "quote", "key": "${run.business_date}"}
    await stack.put("jobs/sum", {"conditions": {"quote": awaited}})
    await define(stack, "sum", task("add"))
    for count, amount in enumerate([1, 99], 1):
        wrong = await send(stack, "ACME", "wanted", variables={"amt": amount}, business_date=DAYS[0])
        await quotes(stack, count)
    await discard(stack, wrong)
    assert await collected(stack) == 10


@embedded_only
async def test_a_late_answer_to_a_discarded_message_passes_a_wait_and_a_trigger(stack):
    await define_sender(stack, shape="held")
    await define(stack, "booker", task("book"), trigger="quote")
    await subscribed(stack, total := await stack.start("sum"))
    await discard(stack, await send(stack, "ACME", "wanted", variables={"amt": 99}))
    await send(stack, "ACME", "wanted", variables={"amt": 7})
    for count, quoter in enumerate(await quoters(stack, 2), 1):
        await let_go(stack, quoter)
        await quotes(stack, count)
    await stack.idle()
    assert await got(stack, total) == 70
    assert [await got(stack, run) for run in (await stack.get("runs", job="booker"))["items"]] == [70]


@embedded_only
async def test_the_rerun_that_takes_the_later_message_sends_one_that_stands(stack):
    await define(stack, "quoter", hear("in", "wanted"), QUOTE)
    await define(stack, "sum", BACK)
    old = await send(stack, "ACME", "wanted", variables={"amt": 1})
    first = await ended(stack, await stack.start("quoter"))
    await send(stack, "ACME", "wanted", variables={"amt": 7})
    await discard(stack, old)
    await rerun(stack, first, 0)
    assert await collected(stack) == 70


@embedded_only
async def test_a_rerun_that_chose_a_discarded_message_sends_one_that_stands(stack):
    await define_sender(stack)
    old = await send(stack, "ACME", "wanted", variables={"amt": 1})
    await quotes(stack, 1)
    await discard(stack, old)
    await rerun(stack, await latest(stack, "quoter"), 7, same_messages=True)
    assert await collected(stack) == 70


@embedded_only
async def test_a_run_that_serves_many_keys_loses_only_its_answer_to_the_discarded_one(stack):
    nodes = hear("one", "wanted"), QUOTE, hear("two", "other"), tell("again", "answer", got="${amt * 10}")
    flow = with_messages(chain(*nodes, job="quoter"), wanted="A", quote="A", other="ACME", answer="ACME")
    await stack.publish(
        flow.replace(b'name="other"', b'name="wanted"').replace(b'name="answer"', b'name="quote"'), "quoter"
    )
    await define(stack, "sum", BACK)
    wrong = await send(stack, "A", "wanted", variables={"amt": 99})
    await send(stack, "ACME", "wanted", variables={"amt": 7})
    await ended(stack, await stack.start("quoter"))
    await discard(stack, wrong)
    assert await collected(stack) == 70


@embedded_only
async def test_the_run_that_the_answer_to_a_discarded_message_started_is_not_rerun_unasked(stack):
    await define_quoter(stack)
    await define(stack, "booker", task("book"), trigger="quote")
    wrong = await send(stack, "ACME", "wanted", variables={"amt": 99})
    await stack.idle()
    await discard(stack, wrong)
    refusal = await stack.post(f"runs/{(await latest(stack, 'booker'))['id']}/rerun", {}, status=409)
    assert "discarded" in refusal["detail"]
