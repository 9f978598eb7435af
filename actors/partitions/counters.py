"""What an engine's runs have done, for metrics."""

from typing import get_args

from batonflow.engine.machine.step import Step
from batonflow.schemas.events import StatusChanged
from batonflow.schemas.runs import Status
from batonflow.schemas.tasks import Outcome


class RunCounters:
    """Plain integers that outlast a lease."""

    def __init__(self) -> None:
        self.statuses: dict[str, int] = dict.fromkeys(get_args(Status), 0)
        self.attempts: dict[str, int] = dict.fromkeys(get_args(Outcome), 0)

    def count_statuses(self, step: Step) -> None:
        for event in step.events:
            if type(event) is StatusChanged:
                self.statuses[event.status] += 1
