"""Overload, and runs that misbehave or cannot move, harm no other run."""

import asyncio

import pytest

from batonflow.actors.runs import starts
from batonflow.actors.runs.service import Runs
from batonflow.engine.machine import tasks
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MIB
from batonflow.schemas.messages.runs import ReadRun
from batonflow.schemas.names import DEFAULT_TENANT
from tests.support.diagrams import END, START, chain, diagram, each, element, path, task
from tests.support.stacks import cluster_only, embedded_only, eventually, states, visit_of

NOWHERE = chain(task("work", pool="nowhere"))


def runs_of(server):
    return next(service for service in server.engine.lease_session.services if isinstance(service, Runs)).registry


async def split_roles(stack, **settings):
    await stack.restart(roles=("api", "engine"), **settings)
    await stack.add_server(roles=("executor",), database=None, **settings)


@pytest.mark.parametrize(("limit", "value"), [("MOST_WORKING_RUNS", 20), ("MOST_WORKING_BYTES", 20 * 10_000)])
async def test_overload_is_refused_and_holds_no_memory(stack, monkeypatch, limit, value):
    monkeypatch.setattr(starts, limit, value)
    await stack.publish(NOWHERE)
    body = {"variables": {"text": "x" * 10_000}}

    replies = await asyncio.gather(*(stack.post("jobs/job/runs", body, status=None) for _ in range(200)))

    accepted = [run for status, run in replies if status == 200]
    assert {status for status, _ in replies} == {200, 429}
    assert len(runs_of(stack.server).actors) == len(accepted) <= 21
    for run in accepted:
        await stack.act(run, "terminate")
    await stack.start()


async def test_flows_that_spin_starve_no_one(stack):
    round_and_round = element("exclusiveGateway", "a"), element("exclusiveGateway", "b"), path("start", "a", "b")
    ways_out = path("b", "a", when="${true}"), path("b", "end", when="${false}")
    await stack.publish(diagram(START, END, *round_and_round, *ways_out, job="spin"), "spin")
    lease_session = stack.server.engine.lease_session
    spinning = [await stack.start("spin") for _ in range(5)]

    run = await stack.play(chain(task("a"), task("b"), task("c")))

    assert run["status"] == "succeeded"
    assert [runs_of(stack.server).actors[each["id"]].run.status for each in spinning] == ["running"] * 5
    assert stack.server.engine.lease_session is lease_session


@embedded_only
async def test_a_run_that_is_read_without_pause_still_moves(stack):
    gateways = [element("exclusiveGateway", f"g{number}") for number in range(7000)]
    await stack.publish(chain(*gateways))
    router, run = stack.server.router, await stack.start()
    stop = False

    def read_again(answer=None):
        if not stop:
            router.send(ReadRun(run["id"], "another tenant"), read_again)

    read_again()
    try:
        await eventually(lambda: stack.server.app.database.fetch("SELECT 1 FROM run WHERE status = 'succeeded'"))
    finally:
        stop = True


@cluster_only
async def test_variables_of_many_megabytes_reach_a_remote_executor_and_come_back(stack, service):
    await split_roles(stack)
    text = "数x" * MIB
    service.answer(text=text)
    # The success rule is applied by the executor, to its own copy of the variables.
    call = task("echo", "http", {"url": service.url, "success": "${result.body == text}"}, {"back": "${result.body}"})

    run = await stack.play(chain(task("first"), call), {"text": text})

    assert run["status"] == "succeeded", run["error"]
    assert len(service.requests) == 1
    assert run["variables"]["back"] == text


@cluster_only
async def test_a_remote_executor_takes_only_next_tasks_that_are_for_its_pool(stack):
    await split_roles(stack)
    await stack.publish(chain(task("a"), task("b"), task("c", pool="nowhere")))

    run = await stack.reaches(await stack.start(), "c", "queued")

    assert states(run, "b") == ["succeeded"] and not visit_of(run, "c")["attempts"]


@cluster_only
async def test_a_healthy_task_is_never_lost_for_its_age(stack, service, monkeypatch):
    heartbeats, should_go_on = [], tasks.should_go_on
    monkeypatch.setattr(
        tasks, "should_go_on", lambda run, heartbeat: heartbeats.append(heartbeat) or should_go_on(run, heartbeat)
    )
    await split_roles(stack, claim_timeout=1)
    await stack.publish(chain(service.node("long", timeout="PT4H")))
    run = await stack.start()
    await service.received(1)

    stack.advance(3 * 3600)
    await eventually(lambda: len(heartbeats) > 10)

    assert states(await stack.run(run), "long") == ["running"]


async def test_an_unreadable_run_is_set_aside_alone_and_alerted_once(stack, enqueued_alerts):
    await stack.publish(chain(element("receiveTask", "wait")))
    broken, sound = await stack.start(), await stack.start()
    await stack.server.app.database.fetch("UPDATE journal SET events = $1 WHERE run = $2", b"[[", broken["id"])
    await stack.restart()

    for _ in range(3):
        status, problem = await stack.get(f"runs/{broken['id']}", status=None)
        assert status == 500 and "set aside" in problem["detail"]

    assert (await stack.act(sound, "complete", "wait", wait=20))["status"] == "succeeded"
    told = [(alert.tenant, alert.job, alert.alert, alert.run_id) for alert in enqueued_alerts]
    assert told == [(DEFAULT_TENANT, "job", "unreadable_run", broken["id"])]


async def test_tasks_with_no_executor_for_a_minute_are_alerted_once(stack, enqueued_alerts):
    await stack.publish(chain(task("work", pool="nowhere", loop=each("items"))))
    began = stack.clock.now()
    first = await stack.start(variables={"items": [1, 2, 3]})
    await eventually(lambda: stack.advance(6) or enqueued_alerts)
    assert stack.clock.now() - began >= 60_000

    second = await stack.start(variables={"items": [1]})
    await eventually(lambda: stack.advance(6) or len(enqueued_alerts) > 1)

    assert [(alert.alert, alert.run_id, alert.node) for alert in enqueued_alerts] == [
        ("no_executor", run["id"], "work") for run in (first, second)
    ]
    assert "pool nowhere" in enqueued_alerts[0].text


async def test_a_child_that_is_refused_fails_its_call(stack, monkeypatch):
    spec_for = starts.spec_for

    def refuse_children(start, *rest):
        if start.caller:
            raise BadInput("it is not wanted")
        return spec_for(start, *rest)

    await stack.publish(chain(task("work"), job="child"), "child")
    with monkeypatch.context() as patch:
        patch.setattr(starts, "spec_for", refuse_children)
        run = await stack.play(chain(element("callActivity", "call", calledElement="child")))
    assert states(run, "call") == ["failed"]

    assert (await stack.act(run, "resume", wait=20))["status"] == "succeeded"


@embedded_only
async def test_an_observer_that_fails_stops_no_commit(stack):
    stack.server.engine.lease_session.context.observers.append(lambda step: 1 / 0)

    assert (await stack.play(chain(task("work"))))["status"] == "succeeded"
