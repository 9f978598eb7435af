"""What an engine's runs have done, for metrics."""

from typing import get_args

from schemas.runs import Status
from schemas.tasks import Outcome


class Tally:
    """Plain integers that outlast a lease."""

    def __init__(self) -> None:
        self.statuses: dict[str, int] = dict.fromkeys(get_args(Status), 0)
        self.attempts: dict[str, int] = dict.fromkeys(get_args(Outcome), 0)
