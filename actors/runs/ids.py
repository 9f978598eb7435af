"""Run ids: the time, so that they sort by age; a counter from a random start; and the partition."""

import itertools
import random


class RunIds:
    def __init__(self) -> None:
        self._numbers = itertools.count(random.getrandbits(43))

    def new(self, now: int, partition: int) -> str:
        return f"{now:011x}{next(self._numbers):011x}{partition:02x}"
