"""Callers who start jobs with each overlap policy, and one with `once`, at nearly the same time."""

import asyncio

from tests.simulation.scenarios.base import Scenario, one_task


class Admission(Scenario):
    jobs = {
        **one_task("queue", "slow", overlap="queue"),
        **one_task("skip", "slow", overlap="skip"),
        **one_task("replace", "slow", overlap="replace"),
        **one_task("once", "slow", once=True),
    }

    async def play(self):
        users = self.world.users
        jobs = self.world.random.sample(list(self.jobs), 2)
        await asyncio.gather(*(users.start(job, within=5) for job in jobs for _ in range(3)))

    def on_commit(self):
        sql = "SELECT job FROM run WHERE status = 'running' AND job = ANY($1) GROUP BY job HAVING count(*) > 1"
        for (job,) in self.world.rows(sql, list(self.jobs)):
            yield f"two runs of {job} run together"

    def broken_promises(self):
        allowed = {"queue": set(), "skip": {"skipped"}, "replace": {"skipped", "terminated"}, "once": {"skipped"}}
        for job, others in allowed.items():
            statuses = [status for (status,) in self.runs(job)]
            self.world.seen.update(f"{job}: {status}" for status in statuses if status in others)
            successes = statuses.count("succeeded")
            if statuses and (set(statuses) - others != {"succeeded"} or (job == "once" and successes > 1)):
                yield f"the runs of {job} are {statuses}"
