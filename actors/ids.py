"""Ids that sort by age: the time, a counter from a random start and, for a run, its partition."""

import itertools
import random

from batonflow.engine.timestamps import id_prefix


class Ids:
    """Makes ids that differ from those of any other server, without asking it."""

    def __init__(self) -> None:
        self._numbers = itertools.count(random.getrandbits(43))

    def new(self, now: int) -> str:
        return f"{id_prefix(now)}{next(self._numbers):011x}"

    def for_run(self, now: int, partition: int) -> str:
        return f"{self.new(now)}{partition:02x}"
