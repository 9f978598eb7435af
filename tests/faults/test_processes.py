"""One fault at a time, at a chosen moment."""

import asyncio

from tests.faults.deployment import EVERY_ROLE, Deployment
from tests.support.diagrams import chain, element, task, timer
from tests.support.stacks import eventually, states, visit_of

ENGINE = "api,engine"


async def under_way(deployment, service, *nodes, calls=1):
    await deployment.api.publish(chain(*nodes))
    run = await deployment.api.start()
    await service.received(calls)
    return run


async def succeeds(deployment, run):
    return await deployment.api.until(run, lambda seen: seen["status"] == "succeeded", 60)


async def test_a_killed_executors_task_becomes_unknown_and_is_not_repeated(service):
    async with Deployment(ENGINE, "executor", claim_timeout=2) as deployment:
        run = await under_way(deployment, service, service.node("post", retries=3))
        await deployment.nodes[1].kill()
        await deployment.nodes[1].start()

        run = await deployment.api.reaches(run, "post", "unknown")

        assert run["needs_decision"] and "went silent" in visit_of(run, "post")["error"]
        await eventually(lambda: "alert for job job: unknown_outcome" in deployment.nodes[0].process.output())
        assert service.paths == ["/post"]


async def test_a_frozen_executors_task_is_not_started_again_and_its_late_result_counts(service):
    async with Deployment(ENGINE, "executor", claim_timeout=2) as deployment:
        run = await under_way(deployment, service, service.node("post"), service.node("next"))
        frozen = deployment.nodes[1].process
        frozen.pause()
        await deployment.add("executor")
        await deployment.api.reaches(run, "post", "unknown")

        service.finish.set()
        frozen.resume()

        await succeeds(deployment, run)
        assert service.paths == ["/post", "/next"]


async def test_a_frozen_owner_cannot_advance_a_run_when_it_returns(service):
    async with Deployment(EVERY_ROLE, claim_timeout=2) as deployment:
        run = await under_way(deployment, service, service.node("post"), service.node("next"))
        old = deployment.nodes[0]
        old.process.pause()
        api = deployment.api.at(await deployment.add(EVERY_ROLE))
        await api.until(run, lambda seen: states(seen, "post") == ["unknown"], 60)
        await api.act(run, "terminate")

        service.finish.set()
        old.process.resume()

        await deployment.balanced()
        run = await deployment.api.at(old).run(run)
        assert (run["status"], states(run, "next"), service.paths) == ("terminated", [], ["/post"])


async def test_a_result_and_a_timer_outlast_a_database_outage(service):
    async with Deployment(EVERY_ROLE, ENGINE, claim_timeout=3) as deployment:
        pause = element("intermediateCatchEvent", "pause", timer("PT0.1S"))
        run = await under_way(deployment, service, service.node("post"), pause, service.node("next"))
        await asyncio.to_thread(deployment.postgres.kill)
        service.finish.set()
        await eventually(lambda: all("dropping the state" in node.process.output() for node in deployment.nodes))
        await asyncio.sleep(4)  # the outage is longer than a lease and a claim
        await asyncio.to_thread(deployment.postgres.start)

        await service.received(2)

        run = await succeeds(deployment, run)
        assert [attempt["state"] for attempt in visit_of(run, "post")["attempts"]] == ["succeeded"]
        assert service.paths == ["/post", "/next"]
        await deployment.balanced()


async def test_engines_restart_while_a_long_task_runs_elsewhere(service):
    async with Deployment(ENGINE, "executor") as deployment:
        run = await under_way(deployment, service, service.node("post"), task("next"))
        engine = deployment.nodes[0]
        for end in (engine.stop, engine.kill):
            await end()
            await engine.start()
            assert states(await deployment.api.run(run), "post") == ["running"]

        service.finish.set()

        assert len(visit_of(await succeeds(deployment, run), "post")["attempts"]) == 1
        assert service.paths == ["/post"]


async def test_partitions_spread_evenly_as_servers_join_leave_and_die():
    async def shares():
        await deployment.balanced()
        return sorted(row[0] for row in await deployment.sql("SELECT count(*) FROM part GROUP BY holder"))

    async with Deployment(ENGINE) as deployment:
        assert await shares() == [64]
        second, third = await asyncio.gather(deployment.add(ENGINE), deployment.add(ENGINE))
        assert await shares() == [21, 21, 22]
        await second.stop()
        assert await shares() == [32, 32]
        await third.kill()
        assert await shares() == [64]
