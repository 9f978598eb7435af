"""A message condition gives the run the variables of the newest message for its date."""

import sqlite3
from urllib.parse import unquote

import pytest

from tests.support import messages
from tests.support.callers import new_user
from tests.support.diagrams import chain, element, task
from tests.support.gates import DAY, awaits, becomes, define, define_held, finish, queues
from tests.support.stacks import embedded_only, eventually

RATES = {"type": "message", "message": "rates"}
JOB = {"conditions": {"rates": RATES}, "parameters": {"rate": {"type": "integer", "value": 1}}}


async def send(stack, name="rates", key="", day=DAY, **variables):
    return await messages.send(stack, key, name, business_date=day, variables=variables)


async def start(stack, **variables):
    return await stack.start("job", variables, business_date=DAY)


async def result(stack, run):
    return (await becomes(stack, run, "succeeded"))["variables"]


async def rerun(stack, run, **fields):
    return await stack.post(f"runs/{run['id']}/rerun", fields)


async def corrected(stack, run, **query):
    return (await stack.get(f"runs/{run['id']}/rerun", **query))["corrected_conditions"]


async def redo(stack):
    redone = await stack.post("jobs/job/redo", {"business_date": DAY})

    async def new_runs():
        return (await stack.get(f"redos/{redone['id']}"))["items"][0]["runs"]

    return {"id": (await eventually(new_runs))[0]}


async def flagged(stack, run):
    async def flag():
        return (await stack.run(run))["inputs_changed"]

    return await eventually(flag)


async def alerts(stack):
    await stack.idle()
    return [each for each in (await stack.get("alerts"))["items"] if each["kind"] == "input_replaced"]


async def test_every_run_of_the_date_gets_the_newest_message_that_meets_the_condition(stack):
    await define(stack, "job", task("a"), **JOB)
    first = await send(stack, rate=2, stale=True)
    await send(stack, rate="3")
    await send(stack, day=None, rate=666)
    await send(stack, day="2027-10-30", rate=667)
    for _ in range(2):
        assert await result(stack, await start(stack)) == {"rate": 3}
    await messages.becomes(stack, first, "matched")  # or it would raise an alert when it expires
    assert not await alerts(stack)


async def test_a_key_that_names_the_date_takes_the_newest_whether_dated_or_not(stack):
    await define(stack, "job", task("a"), conditions={"rates": RATES | {"key": "${run.business_date}"}})
    await send(stack, key=DAY, rate=2)
    await send(stack, key=DAY, day=None, rate=3)
    run = await start(stack)
    assert await result(stack, run) == {"rate": 3}
    await send(stack, key=DAY, day=None, rate=4)
    await flagged(stack, run)


async def test_a_run_that_queues_reads_its_message_when_it_starts(stack):
    await define_held(stack, overlap="queue", **JOB)
    await send(stack, rate=2, fee=2)
    first = await stack.reaches(await start(stack), "work", "waiting")
    second = await start(stack)
    await queues(stack, second)
    await stack.post(f"runs/{second['id']}/variables", {"variables": {"fee": 9}})
    await send(stack, rate=3, fee=3)
    await stack.restart()
    assert (await finish(stack, first))["variables"] == {"rate": 2, "fee": 2, "code": 0}
    assert (await finish(stack, second))["variables"] == {"rate": 3, "fee": 9, "code": 0}
    assert await flagged(stack, first) and await alerts(stack) == []


async def test_a_run_whose_message_is_discarded_while_it_queues_waits_again(stack):
    await define_held(stack, overlap="queue", **JOB)
    wrong = await send(stack, rate=2)
    first = await stack.reaches(await start(stack), "work", "waiting")
    second = await start(stack)
    await queues(stack, second)
    await stack.post(f"messages/{wrong['message']}/discard")
    await finish(stack, first)
    await awaits(stack, second, "it has not come")


async def test_a_correction_flags_the_run_once_and_a_redo_takes_it(stack):
    await define(stack, "job", task("a"), **JOB)
    await send(stack, rate=2)
    run = await becomes(stack, await start(stack), "succeeded")
    await stack.restart()
    await send(stack, rate=2)
    await send(stack, day=None, rate=666)
    assert not await alerts(stack) and not (await stack.run(run))["inputs_changed"]
    correction = await send(stack, rate=3)
    await send(stack, rate=3)
    assert correction["message"] in await flagged(stack, run)
    [alert] = await alerts(stack)
    assert f"batonflow redo job --business-date {DAY}" in alert["text"]
    stack.advance(8 * 86_400)  # the correction does not expire
    again = await redo(stack)
    assert await result(stack, again) == {"rate": 3}
    await send(stack, rate=4)
    await flagged(stack, again)
    assert sorted(alert["run"] for alert in await alerts(stack)) == [run["id"], again["id"]]


async def test_only_a_rerun_from_a_node_keeps_the_old_values(stack):
    await define(stack, "job", task("a"), task("b"), **JOB)
    old = (await send(stack, rate=2, stale=True))["message"]
    run = await becomes(stack, await start(stack), "succeeded")
    later = (await send(stack, rate=3))["message"]
    for _ in range(2):
        assert await corrected(stack, run) == []
        assert await corrected(stack, run, **{"from": "b"}) == [
            {"condition": "rates", "old": old, "later": later, "variables": ["rate", "stale"]}
        ]
        detail = (await stack.act(run, "rerun", status=409, **{"from": "b"}))["detail"]
        assert f"{later} has corrected rate, stale" in detail and "--same-messages" in detail
        run = await rerun(stack, run, same_messages=True, **{"from": "b"})
        assert await result(stack, run) == {"rate": 2, "stale": True}
        assert later in await flagged(stack, run)
    run = await rerun(stack, run)
    assert await result(stack, run) == {"rate": 3}
    run = await rerun(stack, run, variables={"rate": 1})
    assert await result(stack, run) == {"rate": 1}
    assert await result(stack, await redo(stack)) == {"rate": 1}


async def test_a_repeat_a_discarded_message_or_another_dates_corrects_nothing(stack):
    await define(stack, "job", task("a"), task("b"), **JOB)
    await send(stack, rate=2)
    run = await becomes(stack, await start(stack), "succeeded")
    await send(stack, rate=2)
    await send(stack, day="2020-01-02", rate=4)
    await stack.post(f"messages/{(await send(stack, rate=3))['message']}/discard")
    assert await corrected(stack, run, **{"from": "b"}) == []
    assert await result(stack, await rerun(stack, run, **{"from": "b"})) == {"rate": 2}


async def test_the_order_of_defaults_messages_given_values_and_queries(stack, tmp_path):
    sqlite3.connect(tmp_path / "books.db").close()
    await stack.put("connections/books", {"url": f"sqlite:///{tmp_path}/books.db"})
    query = {"type": "sql", "connection": "books", "value": "select :rate * 10"}
    parameters = JOB["parameters"] | {"tenfold": query, "sent": query, "mine": {"type": "integer", "value": 1}}
    conditions = {"rates": RATES, "fees": RATES | {"message": "fees"}}
    await define(stack, "job", task("a"), parameters=parameters, conditions=conditions)
    await send(stack, "fees", rate=3)
    await send(stack, rate=2, sent=5, mine="no number", note="theirs")
    run = await start(stack, mine=1, note="ours")
    assert await result(stack, run) == {"rate": 3, "tenfold": 30, "sent": 5, "mine": 1, "note": "ours"}


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"rate": "high"}, "is not a number"),
        ({}, "no message gave it a value"),
        ({"rate": 2, "token": "x"}, "cannot give the secret token"),
        ({"rate": 2, "market": "SZ"}, "it would change market"),
    ],
)
async def test_a_message_that_does_not_fit_fails_the_run_until_it_is_corrected(stack, variables, cause):
    await send(stack, key="SH", **variables)
    parameters = {
        "rate": {"type": "integer", "required": True},
        "token": {"type": "secret"},
        "market": {"type": "string", "value": "SH"},
    }
    await define(stack, "job", task("a"), parameters=parameters, conditions={"rates": RATES | {"key": "${market}"}})
    run = await becomes(stack, await start(stack), "failed")
    assert cause in run["error"] and run["variables"] == {"market": "SH"}
    await messages.send(stack, "SH", "rates", variables={"token": "x"}, status=422)
    await send(stack, key="SH", rate=3, market="SH")
    await stack.act(run, "resume")
    assert await result(stack, run) == {"market": "SH", "rate": 3}


async def test_whoever_sent_the_values_cannot_approve_them(stack):
    ann, bob = [await new_user(stack, name, "admin") for name in ("ann", "bob")]
    await define(stack, "job", element("userTask", "sign", **{"baton:approvers": "ann, bob"}), **JOB)
    await send(ann, rate=2)
    run = await stack.reaches(await start(stack), "sign", "waiting")
    await stack.restart()
    await ann.act(run, "approve", "sign", status=403)
    await bob.act(run, "approve", "sign")


@embedded_only
async def test_saving_warns_of_a_node_that_receives_the_same_message(stack):
    flow = messages.with_message(chain(messages.receive()), "rates", "SH")
    await stack.publish(flow)
    headers = {"Authorization": f"Bearer {stack.token}"}
    async with stack.session.put(f"{stack.url}/api/v1/jobs/job", json=JOB, headers=headers) as reply:
        assert "takes the oldest" in unquote(reply.headers["Batonflow-Warning"])
    assert "takes the oldest" in str(await stack.post("apply", {"jobs": {"job": JOB}}))
    assert "takes the oldest" in str(await stack.publish(flow))


@pytest.mark.parametrize("start_from", [{}, {"from": "b", "same_messages": True}])
async def test_a_value_given_in_a_rerun_holds_until_a_message_changes_it(stack, start_from):
    async def redo_after(**variables):
        stack.advance(1)
        await send(stack, **variables)
        return (await result(stack, await redo(stack)))["rate"]

    await define(stack, "job", task("a"), task("b"), **JOB)
    await send(stack, rate=2)
    run = await becomes(stack, await start(stack), "succeeded")
    await send(stack, rate=3)
    assert await result(stack, await rerun(stack, run, variables={"rate": 5}, **start_from)) == {"rate": 5}
    assert await redo_after(rate=3, note="sent again") == 5
    assert await redo_after(rate=4) == 4
    assert await redo_after(rate=3) == 3


async def test_a_redo_keeps_an_operators_correction_until_a_message_changes_it(stack):
    await define_held(stack, **JOB)
    await send(stack, rate=2)
    run = await stack.reaches(await start(stack), "work", "waiting")
    await stack.act(run, "variables", variables={"rate": 5})
    await finish(stack, run)
    assert (await finish(stack, await redo(stack)))["variables"]["rate"] == 5
    stack.advance(1)
    await send(stack, rate=3)
    assert (await finish(stack, await redo(stack)))["variables"]["rate"] == 3
