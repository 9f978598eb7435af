import asyncio

from tests.faults.deployment import Deployment
from tests.support.gates import awaits, define


async def test_a_check_that_went_to_a_killed_executor_holds_up_no_run(tmp_path):
    flag = tmp_path / "flag"
    condition = {"type": "local_file", "path": str(flag), "every": "PT0.1S", "stable_for": "PT0S"}
    async with Deployment("api,engine", "executor") as cluster:
        await define(cluster.api, conditions={"flag": condition})
        run = await cluster.api.start()
        await awaits(cluster.api, run, "no file")
        _, executor = cluster.nodes
        await executor.kill()
        await asyncio.sleep(0.5)  # the engine still counts on it, and sends it the next check
        flag.touch()
        await executor.start()
        await cluster.api.until(run, lambda seen: seen["status"] == "succeeded", 30)  # a check may take 60 seconds
