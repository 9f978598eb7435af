"""A failed run and its rerun never both do the work."""

import asyncio
import itertools

import pytest

from tests.support.days import day_becomes, day_of, latest
from tests.support.diagrams import element, script
from tests.support.gates import DAY, becomes, define, define_held, finish
from tests.support.stacks import Api, cluster_only, eventually, visit_of


@pytest.mark.parametrize("settings", [{}, {"overlap": "queue"}, {"once": True}])
async def test_a_rerun_takes_over_from_a_failed_run(stack, settings):
    await define_held(stack, **settings)
    failed = await finish(stack, await stack.start(), "failed")
    again = await stack.act(failed, "rerun", key="fix")
    await stack.act(failed, "resume", status=409)
    await stack.act(failed, "rerun", status=409)
    await finish(stack, again)
    assert (await stack.act(failed, "rerun", key="fix"))["id"] == again["id"]
    for action in ("retry", "skip", "complete"):
        assert again["id"] in (await stack.act(failed, action, "last", status=409))["detail"]
    [outcome] = (await stack.post("runs/actions", {"action": "resume", "status": "failed"}))["items"]
    assert again["id"] in outcome["refusal"]
    assert (await stack.act(failed, "terminate"))["status"] == "terminated"


async def failed_family(stack):
    await define_held(stack, "child")
    await define(stack, "job", element("callActivity", "call", calledElement="child"))
    parent = await stack.start()

    async def children():
        return (await stack.get("runs?job=child&status=running"))["items"]

    child = await finish(stack, (await eventually(children))[0], "failed")
    return await becomes(stack, parent, "failed"), child


async def test_the_old_runs_child_cannot_revive_it(stack):
    parent, child = await failed_family(stack)
    await stack.act(parent, "rerun")
    await stack.act(child, "resume", status=409)


async def test_the_day_shows_a_called_job_as_failed_only_until_its_caller_is_rerun(stack):
    parent, _ = await failed_family(stack)
    day = parent["business_date"]
    assert (await day_of(stack, day))["child"]["state"] == "failed"
    again = await stack.act(parent, "rerun")
    await day_becomes(stack, day, child="running")
    second = await finish(stack, await latest(stack, "child"))
    await becomes(stack, again, "succeeded")
    shown = (await day_of(stack, day))["child"]
    assert (shown["state"], shown["run"]) == ("succeeded", second["id"])


async def test_the_day_shows_a_later_call_rather_than_a_childs_rerun(stack):
    parent, child = await failed_family(stack)
    day = parent["business_date"]
    again = await finish(stack, await stack.act(child, "rerun"))
    assert (await day_becomes(stack, day, child="succeeded"))["child"]["run"] == again["id"]
    await stack.start(parent["job"], business_date=day)
    await day_becomes(stack, day, child="running")
    later = await finish(stack, await latest(stack, "child"), "failed")
    shown = (await day_of(stack, day))["child"]
    assert (shown["state"], shown["run"]) == ("failed", later["id"])


async def test_a_parent_cannot_resume_a_child_that_was_rerun(stack):
    parent, child = await failed_family(stack)
    again = await finish(stack, await stack.act(child, "rerun"))
    assert again["id"] in (await stack.act(parent, "resume", status=409))["detail"]
    await stack.act(parent, "retry", "call", status=409)
    assert (await stack.act(parent, "complete", "call", wait=10))["status"] == "succeeded"


async def test_of_a_racing_resume_and_rerun_one_is_refused(stack):
    await define(stack, "job", element("userTask", "work"), script("last", 'test -n "$fixed" && sleep 5'))
    for actions in (("resume", "rerun"), ("rerun", "resume"), ("rerun", "rerun")):
        failed = await finish(stack, await stack.start(), "failed")
        replies = await asyncio.gather(
            *(stack.act(failed, each, status=None, variables={"fixed": 1}) for each in actions)
        )
        assert sorted(status for status, _ in replies) == [200, 409]


async def test_once_holds_for_the_rerun_of_a_failed_run(stack):
    await define_held(stack, once=True)
    failed = await finish(stack, await stack.start(business_date=DAY), "failed")
    second = await becomes(stack, await stack.start(business_date=DAY), "running")
    assert (await stack.act(failed, "rerun", wait=10))["status"] == "skipped"
    await finish(stack, second)
    assert second["id"] in (await stack.act(failed, "rerun", status=409))["detail"]


async def test_under_once_a_failed_repeat_of_a_success_can_be_rerun_until_another_succeeds(stack):
    await define_held(stack, once=True)
    success = await finish(stack, await stack.start(business_date=DAY))
    first = await finish(stack, await stack.act(success, "rerun"), "failed")
    second = await finish(stack, await stack.act(first, "rerun"), "failed")
    await finish(stack, await stack.act(second, "rerun"))
    assert "has already succeeded" in (await stack.act(second, "rerun", status=409))["detail"]


async def test_a_later_rerun_takes_over_from_one_that_failed(stack):
    await define_held(stack)
    original = await finish(stack, await stack.start(), "failed")
    first = await finish(stack, await stack.act(original, "rerun"), "failed")
    stack.advance(1)
    second = await finish(stack, await stack.act(original, "rerun"), "failed")
    await stack.act(first, "resume", status=409)
    assert (await stack.act(second, "resume", variables={"code": 0}, wait=10))["status"] == "succeeded"


async def lone_run(stack):
    await define_held(stack)
    failed = await finish(stack, await stack.start(), "failed")
    return failed, failed


async def original_and_rerun(stack):
    original, _ = await lone_run(stack)
    return original, await finish(stack, await stack.act(original, "rerun"), "failed")


def stall(monkeypatch, server, messages):
    """The server sends this many messages, and holds the next until `go` is set."""
    router, stalled, go = server.app.router, asyncio.Event(), asyncio.Event()
    numbers = itertools.count()

    async def ask(message, *arguments):
        if next(numbers) == messages:
            stalled.set()
            await go.wait()
        return await type(router).ask(router, message, *arguments)

    monkeypatch.setattr(router, "ask", ask)
    return stalled, go


async def workers_once_at_rest(stack, job):
    """The runs that are doing the work, once no parent has anything left to tell its child."""

    async def at_rest():
        return not await stack.server.app.database.fetch("SELECT 1 FROM outbox")

    await eventually(at_rest)
    return (await stack.get(f"runs?job={job}&status=running"))["items"]


@cluster_only
@pytest.mark.parametrize("rivals", [lone_run, failed_family, original_and_rerun])
async def test_two_servers_never_both_take_up_failed_work(stack, monkeypatch, rivals):
    """One request stalls before each of its messages in turn, while the other server handles a rival request."""
    server = await stack.add_server(roles=("api",))
    slow = Api(server.url)
    pairs = [("resume", "rerun"), ("rerun", "resume"), ("rerun", "rerun")]
    async with slow.session:
        for (first, second), order in itertools.product(pairs, [1] if rivals is lone_run else [1, -1]):
            for messages in itertools.count():
                family = await rivals(stack)
                runs = family[::order]
                await stack.act(family[-1], "hold", "last")
                if rivals is original_and_rerun and (first, second)[::order][0] == "resume":
                    break  # the original can never be resumed
                stalled, go = stall(monkeypatch, server, messages)
                request = asyncio.create_task(slow.act(runs[0], first, status=None))
                await eventually(lambda: stalled.is_set() or request.done())  # noqa: B023
                await stack.act(runs[1], second, status=None)
                go.set()
                assert (await request)[0] in (200, 409)
                workers = await workers_once_at_rest(stack, family[-1]["job"])
                assert len(workers) == 1, (first, second, order, messages)
                await stack.act(workers[0], "terminate")
                if not stalled.is_set():
                    break


async def test_a_refused_rerun_takes_nothing_over(stack):
    parent, _ = await failed_family(stack)
    await stack.post("jobs/job/disable")
    assert "disabled" in (await stack.act(parent, "rerun", key="fix", status=409))["detail"]
    await stack.restart(crash=True)
    await stack.post("jobs/job/enable")
    resumed = await stack.act(parent, "resume", wait=10)
    [child] = (await stack.get("runs", job="child"))["items"]
    assert (resumed["status"], len(visit_of(await stack.run(child), "last")["attempts"])) == ("failed", 2)
    again = await stack.act(parent, "rerun", key="fix")
    assert (await stack.act(parent, "rerun", key="fix"))["id"] == again["id"]
