"""Runs that wait for another job and for a row, which come late or never."""

import asyncio

from batonflow.schemas.conditions import JobCondition, SqlCondition
from batonflow.schemas.connections import Connection
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.storage.catalog.kinds import CONNECTION
from tests.simulation.scenarios.base import STORM_SECONDS, Scenario, one_task

_FEED = JobCondition(job="feed", every="PT1S", give_up_after="P7D")
_ROW = SqlCondition(connection="books", sql="select id from closed", every="PT1S", give_up_after="P7D")
_NEVER = JobCondition(job="absent", every="PT1S", give_up_after="PT3S")


class Conditions(Scenario):
    jobs = {
        **one_task("feed"),
        **one_task("absent"),
        **one_task("patient", conditions={"feed": _FEED, "row": _ROW}),
        **one_task("in_turn", conditions={"feed": _FEED}, overlap="queue"),
        **one_task("in_vain", conditions={"never": _NEVER}),
    }

    def __init__(self, world):
        super().__init__(world)
        self._has_row = False
        world.connectors["sql"] = self

    def define(self, change):
        change.put(CONNECTION, DEFAULT_TENANT, "books", Connection(url="postgresql://books/books"))

    async def run(self, task):
        """Stands in for the SQL connector."""
        await asyncio.sleep(self.world.random.uniform(0, 0.3))
        return [{"id": 1}] * self._has_row

    async def play(self):
        jobs = ("feed", "patient", "in_turn", "in_turn", "in_vain")
        await asyncio.gather(self._add_row(), *(self.world.users.start(job) for job in jobs))

    async def _add_row(self):
        await asyncio.sleep(self.world.random.uniform(0, STORM_SECONDS))
        self._has_row = True

    def on_commit(self):
        started = [job for (job,) in self.world.rows("SELECT job FROM run WHERE status = 'running'")]
        if {"patient", "in_turn"}.intersection(started) and self.runs("feed") != [("succeeded",)]:
            yield "a run started before the job that it waits for had succeeded"
        if "in_vain" in started or ("patient" in started and not self._has_row):
            yield "a run started with a condition unmet"
        if started.count("in_turn") > 1:
            yield "two runs of a queue with conditions run together"

    def broken_promises(self):
        if self.runs("patient") + self.runs("in_turn") != [("succeeded",)] * 3:
            yield "a run whose conditions were met has not succeeded"
        alerts = self.world.rows("SELECT job FROM alert WHERE kind = 'conditions_gave_up'")
        self.world.seen["gave up"] += len(alerts)
        if alerts != [("in_vain",)]:
            yield f"one run gave up, and the alerts are for {alerts}"
