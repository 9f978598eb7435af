"""A project's pool is read as it is now, for runs that are under way too."""

import asyncio

from tests.support.diagrams import chain, each, task
from tests.support.stacks import cluster_only


async def add_executor(stack, pool):
    server = await stack.add_server(roles=("executor",), database=None, listen=None, pools=(pool,))
    return server.executor.id


def executors_of(run):
    return [attempt["executor"] for visit in run["nodes"] for attempt in visit["attempts"]]


@cluster_only
async def test_flowing_runs_follow_their_project_to_another_pool_and_back(stack, service):
    here, night = stack.server.executor.id, await add_executor(stack, "night")
    await stack.publish(chain(task("call", "http", {"url": service.url}, loop=each("items", sequential=True))))
    answer, turns = service.handler, asyncio.Semaphore(0)

    async def answer_in_turn(request):
        await turns.acquire()
        return await answer(request)

    service.handler = answer_in_turn
    runs = [await stack.start(variables={"items": [1, 2, 3]}) for _ in range(5)]
    for calls, pool in ((5, "night"), (10, "default"), (15, "night")):
        await service.received(calls)
        await stack.put("projects/root", {"pool": pool})
        for _ in runs:
            turns.release()

    for run in runs:
        assert executors_of(await stack.run(run, wait=20)) == [here, night, here]


@cluster_only
async def test_a_task_that_was_queued_for_one_pool_runs_in_the_one_that_its_project_has_since_got(stack):
    await stack.put("projects/root", {"pool": "old"})
    await stack.publish(chain(task("work")))
    run = await stack.start()
    await stack.put("projects/root", {"pool": "new"})

    await add_executor(stack, "old")
    new = await add_executor(stack, "new")

    assert executors_of(await stack.run(run, wait=20)) == [new]
