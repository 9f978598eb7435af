"""Gateways, loops, timers and called jobs."""

from decimal import Decimal

import pytest

from tests.support.diagrams import END, START, chain, diagram, each, element, extensions, path, script, task, timer
from tests.support.stacks import embedded_only, eventually, states, visit_of

COUNT = {"n": "${n + 1}"}


def boundary(id, host, definition="<errorEventDefinition/>", *children, **attributes):
    return element("boundaryEvent", id, *children, definition, attachedToRef=host, **attributes)


def either_way(*extra):
    return diagram(
        START,
        element("exclusiveGateway", "pick"),
        *(task(id, outputs=COUNT) for id in "abcd"),
        END,
        path("start", "pick"),
        path("pick", "a", "c", "d", "end", when="${way == 'a'}"),
        path("pick", "b", "c", when="${way == 'b'}"),
        *extra,
    )


@pytest.mark.parametrize("way", "ab")
async def test_what_follows_a_merge_runs_once(stack, way):
    run = await stack.play(either_way(), {"way": way, "n": 0})
    assert [visit["id"] for visit in run["nodes"]] == ["start", "pick", way, "c", "d", "end"]
    assert (run["status"], run["variables"]["n"]) == ("succeeded", 3)


async def test_a_gateway_with_no_true_condition_fails_the_run_until_it_is_corrected(stack):
    run = await stack.play(either_way(), {"way": "neither", "n": 0})
    assert run["status"] == "failed"
    assert "pick" in run["error"] and "${way == 'a'}" in run["error"] and "default" in run["error"]

    run = await stack.act(run, "resume", variables={"way": "b"}, wait=10)
    assert (run["status"], states(run, "b"), run["error"]) == ("succeeded", ["succeeded"], None)


async def test_a_join_that_no_token_can_reach_fails_the_run(stack):
    flow = diagram(
        START,
        element("exclusiveGateway", "pick"),
        task("a"),
        task("b"),
        element("parallelGateway", "join"),
        END,
        path("start", "pick"),
        path("pick", "a", "join", "end", when="${true}"),
        path("pick", "b", "join", when="${false}"),
    )
    assert [warning["element"] for warning in (await stack.publish(flow))["warnings"]] == ["join"]
    run = await stack.start(wait=10)
    assert run["status"] == "failed" and "1 of its 2 tokens" in run["error"]
    assert (await stack.act(run, "complete", "join", wait=10))["status"] == "succeeded"


async def test_an_inclusive_join_stops_waiting_for_a_token_that_went_elsewhere(stack):
    flow = diagram(
        START,
        element("userTask", "slow"),
        element("exclusiveGateway", "pick"),
        element("inclusiveGateway", "join"),
        element("endEvent", "aside"),
        END,
        path("start", "join", "end"),
        path("start", "slow", "pick"),
        path("pick", "join", when="${back}"),
        path("pick", "aside", when="${!back}"),
    )
    await stack.publish(flow)
    run = await stack.start()
    assert states(run, "join") == ["waiting"]
    run = await stack.act(run, "complete", "slow", variables={"back": False})
    assert (run["status"], states(run, "end")) == ("succeeded", ["succeeded"])


@pytest.mark.parametrize("sequential", [False, True])
async def test_a_loop_collects_its_results_in_order(stack, sequential):
    loop = each("${items}", sequential=sequential, collectInto="doubled", collect="${item * 2}")
    items = list(range(1500))  # more than the loop's width, and than the executor's slots
    run = await stack.play(chain(task("work", outputs=COUNT, loop=loop)), {"items": items, "n": 0})
    assert run["variables"]["doubled"] == [item * 2 for item in items]
    assert run["variables"]["n"] == run["visit_counts"]["work"]["succeeded"] == 1500


async def test_a_timer_survives_a_restart(stack):
    await stack.publish(chain(element("intermediateCatchEvent", "pause", timer("PT2H"))))
    run = await stack.start()
    assert visit_of(run, "pause")["due_at"]
    await stack.restart()
    stack.advance(7100)
    await stack.idle()
    assert (await stack.run(run))["status"] == "running"
    await stack.restart()
    stack.advance(101)

    async def listed_as_succeeded():  # a list loads no run, so only the timer can have woken it
        return (await stack.get("runs", status=200, job="job"))["items"][0]["status"] == "succeeded"

    await eventually(listed_as_succeeded)


async def test_a_repeating_boundary_timer_fires_its_number_of_times(stack):
    nag = boundary("nag", "approve", timer("R2/PT1H", "timeCycle"), cancelActivity="false")
    await stack.publish(chain(element("userTask", "approve"), extra=nag + task("remind") + path("nag", "remind")))
    run = await stack.start()
    for reminders in (1, 2, 2):
        stack.advance(3601)
        await stack.until(run, lambda seen: states(seen, "remind") == ["succeeded"] * reminders)  # noqa: B023
    assert (await stack.act(run, "complete", "approve"))["status"] == "succeeded"


async def test_a_waiting_run_leaves_memory_and_comes_back(stack, monkeypatch):
    monkeypatch.setattr("batonflow.actors.runs.registry._IDLE_SECONDS", 0)
    await stack.publish(chain(element("receiveTask", "wait", extensions(outputs={"got": "${result.x}"}))))
    run = await stack.start()
    await eventually(lambda: not stack.server.engine.lease_session.services[0].registry.actors)
    run = await stack.act(run, "complete", "wait", variables={"x": 1})
    assert (run["status"], run["variables"]) == ("succeeded", {"x": 1, "got": 1})


async def test_numbers_keep_every_digit_through_the_journal(stack):
    variables = {"id": 1909198862420847982, "amount": Decimal("1234567891011.1213141"), "price": Decimal("10.50")}
    run = await stack.play(chain(task("add", outputs={"total": "${amount + price}"})), variables)
    await stack.restart()
    reloaded = (await stack.run(run))["variables"]
    assert reloaded == {**variables, "total": Decimal("1234567891021.6213141")}
    assert str(reloaded["price"]) == "10.50"


async def test_a_child_gets_the_variables_and_business_date_and_returns_what_it_set(stack):
    await stack.publish(chain(task("work", outputs={"fee": "${base * 2}", "day": "${run.business_date}"})), "fees")
    await stack.publish(chain(element("callActivity", "call", calledElement="fees")))
    run = await stack.start(variables={"base": 4}, business_date="2025-09-30", wait=10)
    assert run["variables"] == {"base": 4, "fee": 8, "day": "2025-09-30"}
    child = await stack.get(f"runs/{run['children'][0]}")
    assert (child["parent"], child["job"], child["status"]) == (run["id"], "fees", "succeeded")


@pytest.mark.parametrize("resumed", ["parent", "child"])
async def test_a_failed_child_fails_its_call_and_resuming_either_resumes_both(stack, tmp_path, resumed):
    flag = tmp_path / "flag"
    await stack.publish(chain(task("first", outputs=COUNT), script("check", f"test -e {flag}")), "child")
    parent = await stack.play(chain(element("callActivity", "call", calledElement="child")), {"n": 0})
    assert (parent["status"], states(parent, "call")) == ("failed", ["failed"])
    assert "check" in parent["error"]

    flag.touch()
    await stack.act(parent if resumed == "parent" else {"id": parent["children"][0]}, "resume")
    parent = await stack.until(parent, lambda seen: seen["status"] == "succeeded")
    assert (len(parent["children"]), parent["variables"]["n"]) == (1, 1)


async def test_terminating_a_parent_terminates_its_children(stack):
    await stack.publish(chain(element("userTask", "wait")), "child")
    await stack.publish(chain(element("callActivity", "call", each("${items}"), calledElement="child")))
    run = await stack.act(await stack.start(variables={"items": [1, 2, 3]}), "terminate", reason="wrong day")
    assert run["status"] == "terminated" and "wrong day" in run["error"]
    assert [(await stack.get(f"runs/{id}"))["status"] for id in run["children"]] == ["terminated"] * 3
    await stack.act(run, "resume", status=409)


async def test_a_call_to_a_missing_job_can_be_retried_once_it_is_published(stack):
    run = await stack.play(chain(element("callActivity", "call", calledElement="later")))
    assert "no published job named later" in run["error"]
    await stack.publish(chain(task("work")), "later")
    assert (await stack.act(run, "retry", "call", wait=10))["status"] == "succeeded"


@embedded_only
async def test_endless_recursion_fails_at_the_depth_limit(stack):
    run = await stack.play(chain(element("callActivity", "call", calledElement="job")))
    assert run["status"] == "failed" and "more than 32 deep" in run["error"]


@embedded_only
async def test_an_endless_loop_fails_at_the_step_limit(stack, monkeypatch):
    monkeypatch.setattr("batonflow.engine.machine.drive.MAX_VISITS", 5000)
    run = await stack.play(diagram(START, element("task", "a"), element("task", "b"), path("start", "a", "b", "a")))
    assert run["status"] == "failed" and "never ends" in run["error"]


async def test_an_error_boundary_catches_a_node_that_has_used_up_its_retries(stack):
    caught = boundary("caught", "work", "<errorEventDefinition/>", extensions(outputs={"why": "${result.message}"}))
    work = script("work", "echo no such file >&2; exit 3", retries=2, retryDelay="PT0.01S")
    run = await stack.play(chain(work, extra=caught + task("tidy") + path("caught", "tidy")))
    assert (run["status"], states(run, "work"), states(run, "tidy")) == ("succeeded", ["failed"], ["succeeded"])
    assert [attempt["state"] for attempt in visit_of(run, "work")["attempts"]] == ["failed"] * 3
    assert "no such file" in run["variables"]["why"] and not run["needs_decision"]


async def test_retries_back_off(stack):
    await stack.publish(chain(script("work", "exit 1", retries=2, retryDelay="PT1M")))
    run = await stack.start()

    def waits_after(attempts):
        return lambda seen: states(seen, "work") == ["waiting"] and len(visit_of(seen, "work")["attempts"]) == attempts

    await stack.until(run, waits_after(1))
    stack.advance(61)
    await stack.until(run, waits_after(2))
    stack.advance(61)
    await stack.idle()
    assert waits_after(2)(await stack.run(run))
    stack.advance(60)
    assert (await stack.run(run, wait=10))["status"] == "failed"
