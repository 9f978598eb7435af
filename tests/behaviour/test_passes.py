"""Loops, children and stopped work on real servers. tests/engine has the rules one by one."""

import asyncio

from aiohttp import web

from tests.support.diagrams import call, chain, each, element, path, script, subprocess, task, timer
from tests.support.stacks import embedded_only, eventually, states

CLIENTS = {"clients": ["ann", "bob", "cy"]}


def paths(service):
    return sorted(request.path for request in service.requests)


async def alerts(stack):
    async def look():
        return (await stack.get("alerts"))["items"]

    return await eventually(look)


async def test_each_client_gets_their_own_balance_also_in_a_rerun(stack, service):
    get = script(
        "get", 'echo "balance=${#client}$client" >> "$BATONFLOW_OUTPUT"; echo "n=$((n + 1))" >> "$BATONFLOW_OUTPUT"'
    )
    send = task("send", "http", {"url": service.url + "/${client}/${balance}"})
    run = await stack.play(chain(subprocess("each", get, send, loop=each("${clients}", "client"))), CLIENTS | {"n": 0})
    assert (paths(service), run["variables"]["n"]) == (["/ann/3ann", "/bob/3bob", "/cy/2cy"], 3)
    first = paths(service)
    await stack.restart()
    await stack.post(f"runs/{run['id']}/rerun", {"from": "send", "variables": {"clients": ["cy"]}}, status=409)
    rerun = await stack.post(f"runs/{run['id']}/rerun", {"from": "send"}, wait=20)
    assert (paths(service), rerun["variables"]) == (sorted(first * 2), run["variables"])


async def test_an_alert_names_the_item_and_a_correction_reaches_the_child(stack, service):
    async def refuse_bad(request):
        return web.Response(status=500 if "bad" in request.path else 200)

    service.handler = refuse_bad
    send = task("send", "http", {"url": service.url + "/${to}"})
    await stack.publish(chain(send), "child")
    run = await stack.play(chain(call("each", loop=each("${all}", "to", width=1))), {"all": ["bad", "a"]})
    assert (run["status"], paths(service)) == ("failed", ["/a", "/bad"])
    assert "to bad" in (await alerts(stack))[0]["text"]
    run = await stack.act(run, "retry", "each", variables={"to": "good"}, wait=20)
    assert (run["status"], paths(service)) == ("succeeded", ["/a", "/bad", "/good"])


@embedded_only
async def test_a_correction_that_does_not_fit_the_child_fails_the_call(stack):
    await stack.publish(chain(task("half", outputs={"x": "${1 / n}"})), "child")
    await stack.put("jobs/child", {"parameters": {"n": {"type": "integer"}}})
    run = await stack.play(chain(call("call")), {"n": 0})
    run = await stack.act(run, "resume", variables={"n": "many"}, wait=20)
    assert (run["status"], "is not a number" in run["error"]) == ("failed", True)
    assert (await stack.act(run, "resume", variables={"n": 2}, wait=20))["status"] == "succeeded"


@embedded_only
async def test_a_childs_query_is_not_replaced_by_its_siblings_rows(stack, books, service):
    await stack.publish(chain(task("tell", "http", {"url": service.url + "/${own}"})), "child")
    own = {"type": "sql", "connection": "books", "value": "select upper(:client)"}
    await stack.put("jobs/child", {"parameters": {"own": own}})
    await stack.play(chain(call("each", loop=each("${clients}", "client", True))), CLIENTS)
    assert paths(service) == ["/ANN", "/BOB", "/CY"]


async def interrupt(stack, service, method):
    async def never_answer(request):
        return await asyncio.Future() if request.path == "/pay" else web.Response()

    service.handler = never_answer
    late = element("boundaryEvent", "late", timer("PT1H"), attachedToRef="pay") + path("late", "other")
    pay, other = (task(id, "http", {"url": f"{service.url}/{id}", "method": method}) for id in ("pay", "other"))
    await stack.publish(chain(pay, extra=late + other))
    run = await stack.start()
    await service.received(1)
    return await stack.act(run, "fire", "late")


async def test_a_post_that_a_timer_interrupts_is_unknown_and_alerts(stack, service):
    run = await stack.reaches(await interrupt(stack, service, "POST"), "pay", "unknown")
    assert ([alert["kind"] for alert in await alerts(stack)], paths(service)) == (["unknown_outcome"], ["/pay"])
    assert ((await stack.act(run, "skip", "pay", wait=20))["status"], paths(service)) == (
        "succeeded",
        ["/other", "/pay"],
    )


@embedded_only
async def test_a_get_that_a_timer_interrupts_is_only_cancelled(stack, service):
    run = await stack.run(await interrupt(stack, service, "GET"), wait=20)
    assert (run["status"], states(run, "pay")) == ("succeeded", ["cancelled"])


@embedded_only
async def test_a_parents_date_that_replaces_a_different_one_gets_a_warning(stack):
    def dated(value):
        return {"parameters": {"day": {"type": "trade_date", "value": value}}}

    await stack.publish(chain(task("work")), "child")
    await stack.put("jobs/child", dated("T-1"))
    await stack.put("jobs/job", dated("T"))
    (warning,) = (await stack.publish(chain(call("call"))))["warnings"]
    assert "passes its own day to child, in place of that job's T-1" in warning["cause"]
    for value, warnings in (("T-2", 1), ("T", 0)):
        assert len((await stack.post("apply", {"jobs": {"child": dated(value)}}))["warnings"]) == warnings
    assert (await stack.publish(chain(call("call", inputs={"day": "${day}"}))))["warnings"] == []
