"""What a scenario provides, and the jobs that it defines."""

from typing import NamedTuple

from batonflow.schemas.jobs import Job
from tests.support.diagrams import chain, task

STORM_SECONDS = 10


class SimulatedJob(NamedTuple):
    flow: str
    steps: int  # how many visits of tasks and calls a run that succeeds has finished
    settings: Job = Job()


def call(id, how="plain", loop="", **options):
    """A task, whose URL says how the called service treats it: plain, slow, flaky or async."""
    inputs = {"url": f"http://service/{how}/{id}" + ("/${item}" if loop else "")}
    if how == "async":
        inputs["mode"], options["timeout"] = "async", "PT12S"
    return task(id, "http", inputs, loop=loop, **options)


def one_task(name, how="plain", **settings):
    return {name: SimulatedJob(chain(call("a", how), job=name), 1, Job(**settings))}


class Scenario:
    """One feature's jobs, what its users do, and what they are promised. Checks yield a sentence for each failure."""

    jobs: dict[str, SimulatedJob] = {}
    needs_next_day = False  # the world then lets a day pass before its verdict

    def __init__(self, world):
        self.world = world

    def define(self, change):
        """Put other definitions in the catalog, before any server starts."""

    async def play(self):
        """Act from outside. The seed does not end before this returns."""

    def on_commit(self):
        """What must hold at every moment. It is asked after each commit that writes a run's row."""
        return ()

    def on_task(self):
        """What must hold whenever a task starts."""
        return ()

    def unfinished(self):
        """What must come about in the end, besides the end of every run."""
        return ()

    def broken_promises(self):
        """What must hold once all is at rest."""
        return ()

    def runs(self, job, columns="status"):
        return self.world.rows(f"SELECT {columns} FROM run WHERE job = $1 ORDER BY scheduled_at, id", job)
