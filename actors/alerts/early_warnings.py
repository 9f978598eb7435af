"""Finds the job or file, early in the day, that is late enough to endanger a later job's deadline."""

from typing import NamedTuple

from batonflow.engine.prediction import critical_jobs
from batonflow.schemas.errors import BadInput
from batonflow.services.app import App
from batonflow.services.days import predict_day
from batonflow.services.predicting import Prediction

LOOK_EVERY_MS = 60_000


class Danger(NamedTuple):
    expected_end: int
    path: list[str]  # from the cause to the job with the deadline


class EarlyWarnings:
    """All deadlines that are looked at together share one prediction of their day."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._days: dict[tuple[str, str], Prediction] = {}

    def forget(self) -> None:
        self._days.clear()

    async def danger(self, tenant: str, name: str, day: str, deadline: int) -> Danger | None:
        now = self._app.clock.now()
        if (tenant, day) not in self._days:
            try:
                self._days[tenant, day] = await predict_day(self._app, tenant, day, hopeful=True)
            except BadInput:  # another job's stored zone is unknown here
                return None
        prediction = self._days[tenant, day]
        span = prediction.spans.get(name)
        if span is None or span.end <= deadline or span.end - now < LOOK_EVERY_MS:
            return None
        path = [each for each in critical_jobs(prediction.spans, [name]) if prediction.work[each].ended is None][::-1]
        # Until the first of them is due, nothing is late yet.
        return Danger(span.end, path) if len(path) > 1 and prediction.work[path[0]].earliest <= now else None
