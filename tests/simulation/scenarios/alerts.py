"""A channel that sometimes refuses, a job that fails and one that misses its deadline. It gets all other alerts too."""

import asyncio

from batonflow.engine.timestamps import iso
from batonflow.schemas.alerts import Channel
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.values import decode_json
from batonflow.services.alerting import Sent
from batonflow.storage.catalog.kinds import CHANNEL
from tests.simulation.clocks import NEXT_DAY_MS
from tests.simulation.scenarios.base import Scenario, one_task


class Alerts(Scenario):
    jobs = {**one_task("unreliable", "flaky"), **one_task("never_started", deadline="08:30")}
    needs_next_day = True

    def __init__(self, world):
        super().__init__(world)
        self._received = set()
        world.patch("batonflow.services.alerting.send_alerts", self._take)
        world.patch("batonflow.actors.alerts.notifier._MESSAGE_EVERY_MS", 1000)

    def define(self, change):
        change.put(CHANNEL, DEFAULT_TENANT, "desk", Channel(type="mail", to="desk@example.com"))

    async def _take(self, app, tenant, channel, alerts):
        await asyncio.sleep(self.world.random.uniform(0, 0.3))
        if self.world.happens("refused alert"):
            return Sent("the channel said no")
        self._received.update(alert.id for alert in alerts)
        return Sent()

    async def play(self):
        await asyncio.gather(*(self.world.users.start("unreliable") for _ in range(2)))

    def _stored(self):
        return [decode_json(body) for (body,) in self.world.rows("SELECT body FROM alert")]

    def unfinished(self):
        stored = self._stored()
        yield from (f"an alert is not delivered: {each}" for each in stored if each["id"] not in self._received)
        since_night = (each for each in stored if each["raised_at"] > iso(NEXT_DAY_MS))
        missed = sorted({each["key"][:10] for each in since_night if each["kind"] == "deadline"})
        if self.world.clocks.is_next_day and missed != ["2027-01-15", "2027-01-16"]:
            yield f"two deadlines were missed, and the alerts are for {missed}"

    def broken_promises(self):
        stored = self._stored()
        self.world.seen["delivered alert"] += len(stored)
        if self._received - {each["id"] for each in stored}:
            yield "an alert was sent that is not stored"
        if len(keys := [(each["job"], each["kind"], each["key"]) for each in stored]) > len(set(keys)):
            yield "an alert was raised twice"
        for run_id, node, kind in sorted(self.world.users.incidents):
            if not any((each["run"], each["node"], each["kind"]) == (run_id, node, kind) for each in stored):
                yield f"{node} of run {run_id} has no {kind} alert"
