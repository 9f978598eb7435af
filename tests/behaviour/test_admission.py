"""`once` and the overlap policies."""

import asyncio
from collections import Counter

import pytest

from batonflow.actors.admission import queue
from batonflow.schemas.messages.runs import RunChanged
from tests.support.diagrams import element, script, task
from tests.support.gates import DAY, awaits, becomes, define, define_held, finish, queues
from tests.support.stacks import cluster_only, eventually, states

YEARLY = {"new-year": {"type": "cron", "expression": "0 0 0 1 1 ?"}}


async def hang_up(reader, writer):
    await reader.readuntil(b"\r\n\r\n")
    writer.close()


async def test_a_job_with_no_policy_overlaps_and_is_not_watched(stack):
    await define_held(stack)
    assert [(await stack.start())["status"] for _ in range(2)] == ["running", "running"]
    assert not await stack.server.app.database.fetch("SELECT 1 FROM applicant UNION ALL SELECT 1 FROM outbox")


@pytest.mark.parametrize("settings", [{"overlap": "queue"}, {"triggers": YEARLY}])
async def test_a_queue_is_served_in_order_across_restarts(stack, settings):
    await define_held(stack, **settings)
    runs = [await stack.start() for _ in range(4)]
    assert runs[0]["id"] in (await queues(stack, runs[3]))["seen"]
    await stack.act(runs.pop(2), "terminate")
    await stack.restart(crash=not stack.database)
    ended = [await finish(stack, run) for run in runs]
    assert ended[0]["ended_at"] <= ended[1]["started_at"] <= ended[1]["ended_at"] <= ended[2]["started_at"]

    async def nothing_is_left():
        return not await stack.server.app.database.fetch("SELECT 1 FROM applicant")

    await eventually(nothing_is_left)


async def test_a_full_queue_fails_the_run_which_can_be_resumed(stack, monkeypatch):
    monkeypatch.setattr(queue, "LONGEST_QUEUE", 1)
    await define_held(stack, overlap="queue")
    first, second, third = [await stack.start() for _ in range(3)]
    assert "already queued" in (await becomes(stack, third, "failed"))["error"]
    await finish(stack, first)
    await finish(stack, second)
    await stack.act(third, "resume")
    await finish(stack, third)


async def test_skip_skips_only_while_another_run_is_live(stack):
    await define_held(stack, overlap="skip")
    first = await stack.start()
    assert first["id"] in (await stack.start(wait=10))["error"]
    await finish(stack, first)
    await finish(stack, await stack.start())


async def test_replace_starts_only_once_the_old_run_has_stopped(stack, tmp_path):
    source = f"""
        echo "start $n" >> {tmp_path}/log
        trap 'sleep 0.3; echo "stop $n" >> {tmp_path}/log; exit 1' TERM
        if [ "$n" = 1 ]; then sleep 30 & touch {tmp_path}/ready; wait; fi
    """
    await define(stack, "job", script("work", source), overlap="replace")
    old = await stack.start(variables={"n": 1})
    await eventually((tmp_path / "ready").exists)
    new = await stack.start(variables={"n": 2}, wait=20)
    assert (tmp_path / "log").read_text().splitlines() == ["start 1", "stop 1", "start 2"]
    assert (await stack.run(old))["error"] == f"terminated: replaced by run {new['id']}"


@pytest.mark.parametrize("overlap", ["queue", "replace"])
async def test_a_run_keeps_its_place_while_a_node_is_unknown(stack, overlap):
    async with await asyncio.start_server(hang_up, "127.0.0.1") as service:
        url = f"http://127.0.0.1:{service.sockets[0].getsockname()[1]}"
        await define(stack, "job", task("post", "http", {"url": url, "method": "POST"}), overlap=overlap)
        first = await stack.reaches(await stack.start(), "post", "unknown")
        await define(stack, overlap=overlap)
        second = await stack.start()
        await queues(stack, second)
        await stack.idle()
        assert states(await stack.run(first), "post") == ["unknown"]
        await stack.act(first, "complete", "post")
        await becomes(stack, second, "succeeded")


@pytest.mark.parametrize("overlap", ["queue", "skip", "replace"])
async def test_a_resumed_run_queues_again(stack, overlap):
    await define_held(stack, overlap=overlap)
    first = await finish(stack, await stack.start(), "failed")
    second = await becomes(stack, await stack.start(), "running")
    await stack.act(first, "resume", variables={"code": 0})
    await queues(stack, first)
    await finish(stack, second)
    await becomes(stack, first, "succeeded")


async def test_a_policy_that_comes_later_respects_earlier_runs(stack):
    await define_held(stack)
    done = await finish(stack, await stack.start(business_date="2027-01-01"))
    live = await stack.start(business_date=DAY)
    await stack.put("jobs/job", {"once": True, "overlap": "queue"})
    assert done["id"] in (await stack.start(business_date="2027-01-01", wait=10))["error"]
    assert live["id"] in (await stack.start(business_date=DAY, wait=10))["error"]
    other = await stack.start(business_date="2027-01-02")
    await queues(stack, other)
    await finish(stack, live)
    await finish(stack, other)


async def test_once_lets_one_of_many_racing_starts_through(stack):
    await define(stack, "job", task("work"), once=True)
    if stack.database:
        await stack.add_server()
    days = [f"2027-03-0{number % 3 + 1}" for number in range(60)]
    runs = await asyncio.gather(*(stack.start(business_date=day, wait=20) for day in days))
    assert Counter(run["status"] for run in runs) == {"succeeded": 3, "skipped": 57}
    assert {run["business_date"] for run in runs if run["status"] == "succeeded"} == set(days)


async def test_once_skips_at_once_while_the_first_run_waits_on_a_condition(stack, tmp_path):
    await define(stack, once=True, conditions={"file": {"type": "local_file", "path": f"{tmp_path}/absent"}})
    first = await stack.start(business_date=DAY)
    await awaits(stack, first, "no file")
    await stack.restart()
    second = await stack.start(business_date=DAY, wait=10)
    assert (second["status"], second["error"]) == ("skipped", f"run {first['id']} is already under way for {DAY}")


async def test_once_allows_another_try_after_a_failure_but_never_a_second_success(stack):
    await define_held(stack, once=True)
    failed = await finish(stack, await stack.start(business_date=DAY), "failed")
    success = await finish(stack, await stack.start(business_date=DAY))
    refused = await stack.act(failed, "resume", variables={"code": 0}, wait=10)
    assert (refused["status"], refused["error"]) == ("failed", f"run {success['id']} has already succeeded for {DAY}")
    await finish(stack, await stack.act(success, "rerun"))


async def test_the_record_of_a_success_outlives_its_run(stack):
    await define(stack, once=True)
    run = await stack.start(business_date=DAY, wait=10)
    database = stack.server.app.database
    [[succeeded_at]] = await eventually(lambda: database.fetch("SELECT succeeded_at FROM once"))
    assert 0 <= stack.clock.now() - succeeded_at < 60_000
    await database.fetch("DELETE FROM run WHERE id = $1", run["id"])
    assert (await stack.start(business_date=DAY, wait=10))["status"] == "skipped"


async def test_a_message_that_comes_again_after_its_run_has_ended_takes_no_place(stack):
    await define(stack, overlap="queue")
    run = await stack.start(wait=10)
    late = RunChanged("default", "job", run["id"], 1, 0, "pending", DAY, gate="place", admission={"overlap": "queue"})
    await stack.server.router.ask(late)
    assert (await stack.start(wait=10))["status"] == "succeeded"


async def test_children_skip_conditions_once_and_overlap(stack, tmp_path):
    absent = {"file": {"type": "local_file", "path": f"{tmp_path}/absent"}}
    await define(stack, "child", once=True, overlap="skip", conditions=absent)
    await define(stack, "job", *(element("callActivity", name, calledElement="child") for name in "ab"))
    assert (await stack.start(wait=10))["status"] == "succeeded"


@cluster_only
async def test_runs_never_overlap_on_two_servers_while_partitions_move(stack, tmp_path):
    source = f"mkdir {tmp_path}/busy && sleep 0.03 && rmdir {tmp_path}/busy"
    await define(stack, "job", script("work", source), overlap="queue")
    runs = await asyncio.gather(*(stack.start() for _ in range(12)))
    await stack.add_server()
    runs += await asyncio.gather(*(stack.start() for _ in range(12)))
    ended = sorted([await stack.run(run, wait=30) for run in runs], key=lambda run: run["started_at"])
    assert {run["status"] for run in ended} == {"succeeded"}
    assert all(ended[index]["ended_at"] <= run["started_at"] for index, run in enumerate(ended[1:]))


async def test_replace_leaves_a_run_whose_child_has_an_unknown_node(stack):
    async def child_in_doubt():
        runs = (await stack.get("runs", job="child"))["items"]
        return runs and await stack.reaches(runs[0], "post", "unknown")

    async with await asyncio.start_server(hang_up, "127.0.0.1") as service:
        url = f"http://127.0.0.1:{service.sockets[0].getsockname()[1]}"
        await define(stack, "child", task("post", "http", {"url": url, "method": "POST"}))
        await define(stack, "job", element("callActivity", "call", calledElement="child"), overlap="replace")
        first = await stack.start()
        child = await eventually(child_in_doubt)
        await queues(stack, await stack.start())
        await stack.idle()
        assert (await stack.run(first))["status"] == "running"
        assert states(await stack.run(child), "post") == ["unknown"]
