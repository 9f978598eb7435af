"""A resource limits how many tasks are at work at once, across jobs, servers and restarts."""

import asyncio

import pytest

from tests.support.diagrams import chain, each, element, task
from tests.support.stacks import cluster_only, embedded_only, eventually, states, visit_of
from tests.support.turnstile import Turnstile


async def define(stack, **capacities):
    for name, capacity in capacities.items():
        await stack.put(f"resources/{name}", {"capacity": capacity})


async def used(stack, name, held, waiting):
    async def look():
        use = await stack.get(f"resources/{name}/claims")
        return (use["held"], use["waiting"]) == (held, waiting) and use

    return await eventually(look)


async def all_succeed(stack, runs):
    for run in runs:
        ended = await stack.run(run, wait=30)
        assert ended["status"] == "succeeded", ended["error"]


@cluster_only
async def test_a_limit_holds_across_jobs_and_servers(stack, service):
    await stack.add_server(listen=None)
    await stack.add_server(roles=("executor",), database=None, listen=None)
    await define(stack, books=5)
    calls = Turnstile(service)
    await stack.publish(chain(calls.node("post", resources="books", loop=each("items")), job="nodes"), "nodes")
    await stack.publish(chain(calls.node("a"), calls.node("b"), job="whole"), "whole")
    await stack.put("jobs/whole", {"resources": ["books"]})

    runs = [await stack.start(job, {"items": [1, 2, 3]}) for job in ("nodes", "whole") * 6]
    await used(stack, "books", 5, 19)
    await calls.holds(5)
    calls.open()

    await all_succeed(stack, runs)
    assert (calls.most_inside, len(calls.arrived)) == (5, 30)
    await used(stack, "books", 0, 0)


async def test_a_waiting_node_names_the_holder_as_it_is_now_and_priority_goes_first(stack, service):
    await define(stack, books=1)
    calls = Turnstile(service)
    for job, priority in {"plain": 0, "urgent": 10}.items():
        await stack.publish(chain(calls.node("post", job, resources="books"), job=job), job)
        await stack.put(f"jobs/{job}", {"priority": priority})
    first = await stack.start("plain")
    await calls.holds(1)
    second, urgent = await stack.start("plain"), await stack.start("urgent")
    assert visit_of(second, "post")["waiting_for"] == f"resource books, held by post of job plain (run {first['id']})"
    claims = (await used(stack, "books", 1, 2))["claims"]
    assert [claim["run"] for claim in claims] == [first["id"], urgent["id"], second["id"]]

    await calls.replace_oldest()

    assert calls.inside == ["urgent"]
    waiting_for = visit_of(await stack.run(second), "post")["waiting_for"]
    assert waiting_for == f"resource books, held by post of job urgent (run {urgent['id']})"


@embedded_only
async def test_a_connection_claims_for_each_task_that_uses_it_and_capacity_0_holds_them(stack, tmp_path):
    await define(stack, books=0)
    await stack.put("connections/limited", {"url": f"sqlite:///{tmp_path}/a.db", "resources": ["books"]})
    await stack.put("connections/free", {"url": f"sqlite:///{tmp_path}/a.db"})
    await stack.publish(chain(task("read", "sql", {"connection": "${which}", "sql": "select 1"})))
    (tmp_path / "a.db").touch()

    limited = await stack.start(variables={"which": "limited"})
    await all_succeed(stack, [await stack.start(variables={"which": "free"})])
    assert visit_of(await stack.run(limited), "read")["waiting_for"] == "resource books, whose capacity is 0"

    await define(stack, books=1)
    await all_succeed(stack, [limited])


@embedded_only
async def test_a_task_that_waits_for_one_resource_holds_none_and_is_not_passed_over_for_ever(stack, service):
    await define(stack, a=1, b=1)
    calls = Turnstile(service)
    for job, names in {"a": "a", "b": "b", "both": "b, a"}.items():
        await stack.publish(chain(calls.node("work", job, resources=names), job=job), job)
    await stack.start("a")
    await calls.holds(1)
    runs = [await stack.start(job) for job in ("both", "b", "a", "b", "a", "b")]
    await calls.holds(2)
    await used(stack, "b", 1, 3)
    assert calls.inside == ["a", "b"]

    calls.answer_oldest()
    await used(stack, "a", 0, 3)
    await calls.replace_oldest()

    assert calls.inside == ["both"]
    calls.open()
    await all_succeed(stack, runs)


async def test_a_claim_outlives_a_crash_until_its_unknown_outcome_is_decided(stack, service):
    await define(stack, books=1)
    calls = Turnstile(service)
    await stack.publish(chain(calls.node("post", method="POST", resources="books")))
    first = await stack.start()
    await calls.holds(1)
    second = await stack.start()
    await used(stack, "books", 1, 1)

    await stack.restart(crash=True, claim_timeout=1)
    await stack.reaches(first, "post", "unknown")
    await stack.idle()
    assert (await used(stack, "books", 1, 1))["claims"][0]["run"] == first["id"] and len(calls.arrived) == 1

    calls.open()
    await stack.act(first, "complete", "post")
    await all_succeed(stack, [first, second])
    await used(stack, "books", 0, 0)


@embedded_only
async def test_whatever_ends_a_wait_or_an_attempt_releases_the_claim(stack, service):
    await define(stack, books=0)
    await stack.publish(
        chain(task("post", "http", {"url": service.url}, resources="books", retries=1, retryDelay="PT1H"))
    )
    held, skipped, terminated = [await stack.start() for _ in range(3)]
    await used(stack, "books", 0, 3)
    await stack.act(held, "hold", "post")
    await stack.act(skipped, "skip", "post")
    await stack.act(terminated, "terminate")
    await used(stack, "books", 0, 0)

    service.answer(status=500)
    await define(stack, books=1)
    await stack.act(held, "release", "post")
    await stack.reaches(held, "post", "waiting")
    await used(stack, "books", 0, 0)
    stack.advance(3601)
    await stack.reaches(held, "post", "failed")
    await used(stack, "books", 0, 0)
    assert len(service.requests) == 2


@embedded_only
async def test_an_asynchronous_call_holds_its_resource_until_the_callback(stack, service):
    await define(stack, books=1)
    await stack.publish(chain(task("post", "http", {"url": service.url, "mode": "async"}, resources="books")))
    run = await stack.reaches(await stack.start(), "post", "waiting")
    await stack.idle()
    await used(stack, "books", 1, 0)

    await stack.act(run, "complete", "post")
    await used(stack, "books", 0, 0)


@embedded_only
async def test_a_task_that_is_queued_for_a_slot_takes_up_a_limit_that_is_added_meanwhile(stack, service):
    await stack.restart(slots=1)
    calls = Turnstile(service)
    await stack.publish(chain(calls.node("post")))
    runs = [await stack.start(), await stack.start()]
    await calls.holds(1)
    await define(stack, books=0)
    await stack.put("jobs/job", {"resources": ["books"]})

    calls.open()
    await used(stack, "books", 0, 1)
    assert len(calls.arrived) == 1
    await stack.put("jobs/job", {})
    await stack.call("DELETE", "resources/books")
    await all_succeed(stack, runs)


@embedded_only
async def test_tenants_have_their_own_resources(stack):
    other = {"Batonflow-Tenant": "other"}
    await stack.put("tenants/other", {"pools": ["default"]})
    await define(stack, books=0)
    await stack.get("resources/books/claims", status=404, headers=other)
    await stack.put("resources/books", {"capacity": 1}, headers=other)
    await stack.publish(chain(task("a", resources="books")), headers=other)

    assert (await stack.post("jobs/job/runs", {}, headers=other, wait=20))["status"] == "succeeded"


@embedded_only
@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("jobs/job/flow", chain(task("a", resources="boks"))),
        ("jobs/job", {"resources": ["boks"]}),
        ("connections/db", {"url": "postgresql://db/books", "resources": ["boks"]}),
    ],
)
async def test_an_unknown_resource_is_refused_and_nothing_changes(stack, path, body):
    await define(stack, books=1)
    before = await stack.get("export")

    assert "there is no resource named boks" in (await stack.put(path, body, status=422))["detail"]
    assert await stack.get("export") == before


@embedded_only
async def test_a_resource_in_use_stays_and_an_old_version_that_outlives_it_fails_clearly(stack):
    await define(stack, books=0)
    await stack.publish(chain(element("userTask", "sign"), task("a", resources="books")))
    assert "node a of job job" in (await stack.call("DELETE", "resources/books", status=409))["detail"]
    run = await stack.reaches(await stack.start(), "sign", "waiting")
    await stack.publish(chain(task("a")))
    assert run["id"] in (await stack.call("DELETE", "resources/books", status=409))["detail"]
    await stack.act(run, "reject", "sign", reason="not yet", wait=20)
    await stack.call("DELETE", "resources/books")

    assert "there is no resource named books" in (await stack.act(run, "skip", "sign", wait=20))["error"]
    await define(stack, books=1)
    assert states(await stack.act(run, "resume", wait=20), "a") == ["succeeded"]


@embedded_only
async def test_runs_that_wait_for_a_resource_do_not_count_as_load(stack, monkeypatch):
    monkeypatch.setattr("batonflow.actors.runs.starts.MOST_WORKING_RUNS", 3)
    await define(stack, books=0)
    await stack.publish(chain(task("a", resources="books")))
    runs = [await stack.start() for _ in range(10)]
    monkeypatch.undo()

    await asyncio.gather(used(stack, "books", 0, 10), stack.idle())
    await define(stack, books=2)
    await all_succeed(stack, runs)
