"""Waiting for another job to succeed."""

from batonflow.engine.observations import Observation
from batonflow.schemas.conditions import JobCondition
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import Variables
from batonflow.services.conditions.base import ConditionKind, Look, WaitingRun
from batonflow.services.conditions.upstream import Upstream
from batonflow.storage.catalog.kinds import FLOW


class JobKind(ConditionKind[JobCondition, tuple[str, str]]):
    """Reads the other job's runs from our own database, with no executor."""

    def validate(self) -> None:
        if not self.condition.job.isprintable():
            raise BadInput("`job`: a name holds no control character")

    def describe(self, names: Variables) -> str:
        return f"job {self.condition.job} to succeed for {names['run']['business_date']}"

    def target(self, run: WaitingRun) -> tuple[str, str]:
        return self.condition.job, run.names["run"]["business_date"]

    @staticmethod
    async def observe(target: tuple[str, str], look: Look) -> Observation:
        app, (job, business_date) = look.prober.app, target
        if outcome := await Upstream(app, look.tenant, job, business_date).deciding_outcome():
            return Observation("met" if outcome.succeeded else "waiting", outcome.seen)
        if app.catalog.get(FLOW, look.tenant, job) is None:
            return Observation("error", f"there is no published job named {job}")
        return Observation("waiting", "no run for this date")
