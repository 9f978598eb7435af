"""The clocks of the servers and of the database, which disagree, jump and run on while a turn is slow."""

from batonflow.engine.timestamps import DAY_MS
from batonflow.services.clock import Clock
from batonflow.services.steady_time import SteadyTime

EPOCH_MS = 1_800_000_000_000  # 08:00 UTC on 15 January 2027
DOUBT_SECONDS = 2
WRONG_BY_MS = DAY_MS + 3_600_000
NIGHT_MS = DAY_MS + 7_200_000  # it outlasts every timer that a wrong clock has set
NEXT_DAY_MS = EPOCH_MS + NIGHT_MS - 60_000  # no clock reads this before the night


class Clocks:
    """The true time, and how far the clocks that all share are from it."""

    def __init__(self, world):
        self._world = world
        self.is_next_day = False
        self.error_ms = {"servers": 0, "database": 0}
        self.right_from_s = 0

    def true_ms(self):
        return EPOCH_MS + int(self._world.loop.time() * 1000) + self.is_next_day * NIGHT_MS

    def database_ms(self):
        return self.true_ms() + self.error_ms["database"]

    def pass_night(self):
        self.is_next_day = True
        for server in self._world.servers:
            server.clock.move_to(server.clock.now())  # which wakes its sleepers

    def strike(self, server):
        world, random = self._world, self._world.random
        if world.happens("clock step"):
            server.clock.error_ms["step"] = random.randint(-3000, 3000)
        if world.happens("database clock jump"):
            self._jump(self.error_ms, "database", random.choice((DAY_MS, -DAY_MS)), random.uniform(0, 5))
        if self.right_from_s + 2 * DOUBT_SECONDS > world.loop.time() and world.seen["clock jump"]:
            return  # two jumps in a row can look like one that lasts
        if not world.seen["wrong clock"] and world.happens("clock jump"):
            by_ms = random.choice((WRONG_BY_MS, -WRONG_BY_MS))
            self._jump(server.clock.error_ms, "jump", by_ms, random.uniform(0, DOUBT_SECONDS * 0.9))
        elif self._has_been_right() and world.happens("wrong clock"):
            errors, key = random.choice(((server.clock.error_ms, "jump"), (self.error_ms, "servers")))
            self._jump(errors, key, WRONG_BY_MS, random.uniform(DOUBT_SECONDS, 8))

    def _has_been_right(self):
        """A partition that has never seen the true time cannot tell that a clock is ahead."""
        seen = self._world.rows("SELECT 1 FROM part LEFT JOIN trigger_cursor ON part = id WHERE seen IS NULL")
        return not seen and not self._world.seen["wrong clock"]

    def _jump(self, errors, key, by_ms, for_s):
        world = self._world
        errors[key], self.right_from_s = by_ms, max(self.right_from_s, world.loop.time() + for_s)
        world.loop.call_later(for_s, errors.__setitem__, key, 0, context=world.outside.context)


class ServerClock(Clock):
    """The real clock, over a simulated host."""

    def __init__(self, world, process):
        super().__init__()
        self._world, self._process = world, process
        self._slow_s = 0
        self.error_ms = {"step": world.random.randint(-500, 500), "jump": 0}
        self.steady = SteadyTime(self._wall_ns, self._elapsed_ns)

    def _elapsed_ns(self):
        return self._world.clocks.true_ms() * 1_000_000

    def _wall_ns(self):
        clocks, errors = self._world.clocks, self.error_ms
        return (clocks.true_ms() + clocks.error_ms["servers"] + errors["step"] + errors["jump"]) * 1_000_000

    def stopwatch(self):
        """Work is timed by it, so this is where a turn proves to have been slow, and holds up its whole server."""
        world = self._world
        if world.happens("slow turn"):
            took_s = world.random.choice((0.03, 0.03, 0.03, 0.3, 0.3, 4))
            self._slow_s += took_s
            world.freeze(self._process, took_s)
        return world.loop.time() + self._slow_s
