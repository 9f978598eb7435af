"""The host's time of day, guarded against a clock that is wrong for a moment."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from batonflow.schemas.firing import LEAP_SECONDS

log = logging.getLogger(__name__)

DOUBT_SECONDS = 30
_LEAP_NS = LEAP_SECONDS * 10**9


class Leap(NamedTuple):
    from_ms: int
    to_ms: int


class SteadyTime:
    """Follows the wall clock. When that leaps, it counts elapsed time until the leap is undone or has lasted."""

    def __init__(
        self, wall_ns: Callable[[], int] = time.time_ns, elapsed_ns: Callable[[], int] = time.monotonic_ns
    ) -> None:
        self._wall_ns, self._elapsed_ns = wall_ns, elapsed_ns
        self._origin = wall_ns() - elapsed_ns()
        self._doubted_since: int | None = None
        self._doubted_ns = 0  # the size of that leap
        self.unreported: Leap | None = None  # whoever raises the alert clears it
        self.setbacks = 0  # leaps backwards that have lasted

    def now_ms(self) -> int:
        wall, elapsed = self._wall_ns(), self._elapsed_ns()
        counted = self._origin + elapsed
        if not -_LEAP_NS < wall - counted < _LEAP_NS:
            # A leap to yet another time has not lasted, however long ago the one before it was.
            if self._doubted_since is None or abs(wall - counted - self._doubted_ns) >= _LEAP_NS:
                self._doubted_ns = wall - counted
                self._doubted_since, self.unreported = elapsed, Leap(counted // 1_000_000, wall // 1_000_000)
                log.warning("the clock has jumped by %+d s", (wall - counted) // 10**9)
            if elapsed - self._doubted_since < DOUBT_SECONDS * 10**9:
                return counted // 1_000_000
            self.setbacks += wall < counted
        self._origin, self._doubted_since = wall - elapsed, None
        return wall // 1_000_000
