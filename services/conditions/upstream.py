"""Waiting for another job to succeed, and looking at that job's runs."""

from collections import defaultdict
from collections.abc import Collection

from batonflow.engine.dependencies import Outcome, deciding_outcome
from batonflow.engine.machine.reach import may_still_call
from batonflow.engine.machine.state import Run
from batonflow.engine.observations import Observation
from batonflow.schemas.conditions import JobCondition
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import Variables
from batonflow.services.app import App
from batonflow.services.conditions.base import ConditionKind, Look, WaitingRun
from batonflow.storage.catalog.kinds import FLOW, JOB
from batonflow.storage.tables import admission as store
from batonflow.storage.tables.admission import DatedRun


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


class Upstream:
    """One look at a job's business date."""

    def __init__(self, app: App, tenant: str, job: str, business_date: str) -> None:
        self._app = app
        self._tenant = tenant
        self._job = job
        self._day = business_date
        self._runs: dict[str, DatedRun] = {}  # the job's, and those of the jobs that called it
        self._jobs: set[str] = set()

    async def deciding_outcome(self) -> Outcome | None:
        await self._read_runs()
        trees, outcomes = defaultdict(list), {}
        for run in self._runs.values():
            top = self._top(run)
            trees[top if top.job == self._job else self._origin(top)].append(run)
        for top, members in trees.items():
            if top.job == self._job and len(members) == 1:
                outcomes[top.id] = _outcome_of(top)
            elif outcome := await self._outcome_of_calls(top, members):
                outcomes[outcome.run_id] = outcome
        if len({each.succeeded for each in outcomes.values()}) == 2:
            outcomes = await self._with_causes(outcomes)
        return deciding_outcome(list(outcomes.values()))

    async def _read_runs(self) -> None:
        database, wanted = self._app.database, {self._job}
        while wanted:
            self._jobs |= wanted
            found = await store.runs_for_date(database, self._tenant, wanted, self._day)
            self._runs |= {run.id: run for run in found}
            wanted = await store.jobs_of(database, {run.parent for run in found if run.parent}) - self._jobs
        for id, succeeded_at in await store.remembered_success(database, self._tenant, self._job, self._day):
            self._runs.setdefault(id, DatedRun(id, self._job, "succeeded", succeeded_at, None, None, None))
        job = self._app.catalog.get(JOB, self._tenant, self._job)
        if job and not job.once and len(job.triggers) > 1:  # one market's run may have cost another's its turn
            skipped = await store.skipped_fires(database, self._tenant, self._job, self._day)
            self._runs |= {run.id: run for run in skipped}

    def _origin(self, run: DatedRun) -> DatedRun:
        """The first run of a line of reruns."""
        while earlier := self._runs.get(run.rerun_of or ""):
            run = earlier
        return run

    def _top(self, run: DatedRun) -> DatedRun:
        """The rerun of a child takes the child's place in its tree."""
        while parent := self._runs.get(self._origin(run).parent or ""):
            run = parent
        return run

    async def _outcome_of_calls(self, top: DatedRun, members: list[DatedRun]) -> Outcome | None:
        """Of a run, its reruns and all below them. Every call must have succeeded, with none still to come."""
        latest = {self._origin(run).id: run for run in sorted(members)}
        unfinished = [run for run in latest.values() if run.status != "succeeded"]
        parents = await self._load({run.parent for run in unfinished if run.parent})
        # A retry of a call starts another child if the first cannot be resumed.
        retried = {id for run in parents.values() for id in run.replaced_children}

        def is_superseded(run: DatedRun) -> bool:
            origin = self._origin(run)
            parent = self._runs.get(origin.parent or "")
            return latest[origin.id] is not run or origin.id in retried or bool(parent and is_superseded(parent))

        calls = [run for run in latest.values() if run.job == self._job]
        last_success = max((run.id for run in calls if run.status == "succeeded"), default="")
        missing = [
            run for run in calls if run.status != "succeeded" and not (run.id < last_success and is_superseded(run))
        ]
        if not missing:
            callers = await self._load([run.id for run in unfinished if not is_superseded(run)])
            missing = [self._runs[id] for id, run in callers.items() if may_still_call(run, self._jobs, self._runs)]
        if not missing and not calls:
            return None
        shown, ends = max(missing or calls), [run.ended_at for run in missing or calls]
        seen = _outcome_of(shown).seen if shown.job == self._job else f"run {shown.id} has not made all its calls"
        ended_at = None if None in ends else max(filter(None, ends))
        return Outcome(latest[self._origin(top).id].id, not missing, ended_at, seen, top.job, len(calls))

    async def _load(self, ids: Collection[str]) -> dict[str, Run]:
        return await self._app.journals.load_all(list(ids))

    async def _with_causes(self, outcomes: dict[str, Outcome]) -> dict[str, Outcome]:
        """Say who started each, and for what. That matters only where some succeeded and others did not."""
        origins = {id: self._origin(self._runs[id]) for id in outcomes}
        wanted = {origins[id].id for id, each in outcomes.items() if each.calls or not each.succeeded}
        specs = await self._app.journals.read_specs(list(wanted))
        for id, origin in origins.items():
            job, spec = self._app.catalog.get(JOB, self._tenant, origin.job), specs.get(origin.id)
            trigger = job and job.triggers.get(origin.trigger or "")
            is_rerun = self._runs[id].rerun_of is not None
            outcomes[id] = outcomes[id]._replace(
                fired=bool(origin.trigger and not is_rerun and spec and not spec.started_by),
                rerun=is_rerun,
                trigger_variables=trigger.variables if trigger else None,
                start_variables=spec.variables if spec and outcomes[id].calls and not origin.trigger else None,
            )
        return outcomes


def _outcome_of(run: DatedRun) -> Outcome:
    return Outcome(run.id, run.status == "succeeded", run.ended_at, f"run {run.id}: {run.status}")
