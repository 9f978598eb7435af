"""Triggers that fire during the faults, and one whose time comes on the next day."""

from batonflow.engine.timestamps import DAY_MS
from batonflow.schemas.triggers import CronTrigger
from tests.simulation.clocks import EPOCH_MS, NEXT_DAY_MS
from tests.simulation.scenarios.base import Scenario, one_task

FIRES = [EPOCH_MS + second * 1000 for second in range(3, 8)]
TOMORROW = EPOCH_MS + DAY_MS + 600_000


def _firing(name, expression, misfire, **settings):
    return one_task(name, triggers={"t": CronTrigger(expression=expression, misfire=misfire)}, **settings)


class Triggers(Scenario):
    jobs = {
        **_firing("every_fire", "3-7 0 8 15 1 ? 2027", "all"),
        **_firing("on_time_only", "3,7 0 8 15 1 ? 2027", "skip", overlap="allow"),
        **_firing("tomorrow", "0 10 8 16 1 ? 2027", "once", once=True),
    }
    needs_next_day = True

    def __init__(self, world):
        super().__init__(world)
        self._started = {}

    def on_commit(self):
        running = [at for at, status in self.runs("every_fire", "scheduled_at, status") if status == "running"]
        self._started.update(dict.fromkeys(running))
        if len(running) > 1:
            yield f"the fires at {running} run together"
        if list(self._started) != sorted(self._started):
            yield f"the fires ran out of order: {list(self._started)}"

    def _misses(self, job):
        return self.world.rows("SELECT first_at, last_at FROM trigger_miss WHERE job = $1", job)

    def unfinished(self):
        if len(self.runs("every_fire")) < len(FIRES):
            yield "a fire has no run, although all are to be caught up"
        ran = {at for (at,) in self.runs("on_time_only", "scheduled_at")}
        for fire in {FIRES[0], FIRES[-1]} - ran:
            if not any(first <= fire <= last for first, last in self._misses("on_time_only")):
                yield f"the fire at {fire} has neither a run nor a miss"
        if self.world.clocks.is_next_day and not self._runs_on_their_day():
            yield f"tomorrow's fire has not run on its day: {self.runs('tomorrow', 'status, started_at')}"

    def _runs_on_their_day(self):
        return [at for (at,) in self.runs("tomorrow", "started_at") if at and at > NEXT_DAY_MS]

    def broken_promises(self):
        if self.runs("every_fire", "scheduled_at, status") != [(fire, "succeeded") for fire in FIRES]:
            yield f"the fires have not had one run each: {self.runs('every_fire', 'scheduled_at, status')}"
        if len(ran := self.runs("on_time_only", "scheduled_at")) > len(set(ran)):
            yield f"a fire has two runs: {ran}"
        early = len(self.runs("tomorrow")) - 1
        self.world.seen["early run"] += early
        if len(self._runs_on_their_day()) > 1 or (early and not self.world.seen["wrong clock"]):
            yield f"tomorrow's fire has several runs: {self.runs('tomorrow', 'status, started_at')}"
        alerts = set(self.world.rows("SELECT job, kind FROM alert"))
        if early and ("tomorrow", "wrong_clock") not in alerts:
            yield "a run was started early, with no alert"
        for job in ("every_fire", "on_time_only"):
            self.world.seen["missed fire"] += len(self._misses(job))
            if self._misses(job) and (job, "missed_fire") not in alerts:
                yield f"a miss of {job} has no alert"
