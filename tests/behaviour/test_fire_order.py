"""Where a job's runs live, and the order in which its fires take their turns."""

import asyncio
from collections import Counter

from batonflow.actors.admission.job_looks import JobLooks
from batonflow.actors.runs import starts
from batonflow.schemas.errors import Overloaded
from batonflow.schemas.messages.base import partition_of_run, partition_of_text
from batonflow.schemas.messages.runs import StartRun
from tests.support.diagrams import chain, task
from tests.support.firing import cron, define, move, ms, owner_of, runs_of
from tests.support.stacks import cluster_only, embedded_only, eventually

NOON = "0 12 * * *"


async def started_in_order(stack, count, job="job"):
    async def all_ended():
        runs = await runs_of(stack, job)
        return [run["status"] for run in runs] == ["succeeded"] * count and runs

    times = [run["started_at"] for run in await eventually(all_ended)]
    return times == sorted(times)


@embedded_only
async def test_jobs_whose_triggers_or_keys_share_a_name_spread_over_the_partitions(stack):
    await move(stack, "2025-06-01T00:00Z")
    jobs = [f"job{number}" for number in range(200)]
    for job in jobs:
        await define(stack, {"daily": cron(NOON)}, job)
    await move(stack, "2025-06-01T12:00Z")

    fired = [partition_of_run(run["id"]) for run in (await stack.get("runs", limit=1000))["items"]]
    keyed = [StartRun("default", job, "key:2025-06-01").partition(64) for job in jobs]
    for partitions in (fired, keyed):
        assert len(partitions) == 200 and max(Counter(partitions).values()) <= 10


@cluster_only
async def test_a_cause_from_before_the_job_was_in_the_hash_finds_its_run(stack, monkeypatch):
    await move(stack, "2025-06-01T00:00Z")
    await define(stack, {"t": cron(NOON)})

    async def start_all():
        return [(await stack.start(key=key))["id"] for key in "abcdefgh"]

    with monkeypatch.context() as old:
        old.setattr(StartRun, "partition", lambda start, count: partition_of_text(start.cause, count))
        await move(stack, "2025-06-01T12:00Z")
        first = await start_all()
    other = await stack.add_server()
    await eventually(lambda: len(other.router.me.partitions) == 32)

    assert await start_all() == first
    fire = StartRun("default", "job", f"fire:t:{ms('2025-06-01T12:00Z') // 1000}")
    assert b'"trigger":"t"' in bytes(await stack.server.router.ask(fire))
    assert len(await runs_of(stack)) == 9


@cluster_only
async def test_queues_keep_scheduled_order_when_an_engine_dies_just_before_five_fires(stack):
    await move(stack, "2025-06-01T00:00Z")
    jobs = [f"job{number}" for number in range(10)]
    for job in jobs:
        await define(stack, {"t": cron("0-4 0 12 * * ?", misfire="all")}, job)
    other = await stack.add_server()
    await eventually(lambda: len(other.router.me.partitions) == 32)
    assert {owner_of(job, [stack.server, other]) for job in jobs} == {stack.server, other}

    await stack.stop_server(other, crash=True)
    for second in range(5):
        stack.clock.move_to(ms(f"2025-06-01T12:00:0{second}Z"))
        await asyncio.sleep(0.05)

    assert [job for job in jobs if not await started_in_order(stack, 5, job)] == []


@embedded_only
async def test_a_fire_that_is_refused_for_a_while_keeps_its_turn(stack, monkeypatch):
    await move(stack, "2025-06-01T00:00Z")
    await define(stack, {"t": cron("0,1 12 * * *")})
    spec_for, refused = starts.spec_for, []

    def refuse_the_first(start, *rest):
        if start.scheduled_at == ms("2025-06-01T12:00Z"):
            refused.append(start)
            raise Overloaded("no room")
        return spec_for(start, *rest)

    async def second_is_queued():
        runs = await runs_of(stack)
        return runs and "earlier fire" in str(await stack.get(f"runs/{runs[0]['id']}/conditions"))

    with monkeypatch.context() as overload:
        overload.setattr(starts, "spec_for", refuse_the_first)
        stack.clock.move_to(ms("2025-06-01T12:00Z"))
        await eventually(lambda: refused)
        stack.clock.move_to(ms("2025-06-01T12:01Z"))
        await eventually(second_is_queued)
    assert await started_in_order(stack, 2)


@embedded_only
async def test_a_slow_check_keeps_a_fire_its_turn_and_an_unmet_condition_does_not(stack, monkeypatch):
    await move(stack, "2025-06-01T00:00Z")
    await stack.publish(chain(task("work"), job="feed"), "feed")
    for day in ("2025-06-02", "2025-06-03"):
        await stack.start("feed", wait=10, business_date=day)
    await define(stack, {"t": cron(NOON, misfire="all")}, conditions={"feed": {"type": "job", "job": "feed"}})
    look, slowed = JobLooks.look, []

    async def slow_for_the_second(looks, tenant, targets):
        if any(target.business_date == "2025-06-02" for target in targets):
            slowed.append(targets)
            await asyncio.sleep(0.2)
        return await look(looks, tenant, targets)

    monkeypatch.setattr(JobLooks, "look", lambda *asked: asyncio.create_task(slow_for_the_second(*asked)))
    await move(stack, "2025-06-03T13:00Z")

    first, second, third = await runs_of(stack)
    second, third = await stack.run(second, wait=10), await stack.run(third, wait=10)
    assert slowed and second["ended_at"] <= third["started_at"]
    assert (await stack.run(first))["waiting_for"] == "conditions"
