"""Reading all that was tried for a job on a business date, to tell whether it has succeeded."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from batonflow.engine.dependencies import Outcome, deciding_outcome
from batonflow.engine.machine.reach import may_still_call
from batonflow.engine.machine.state import Run
from batonflow.engine.message_work import telling_name
from batonflow.engine.timestamps import time_of_id
from batonflow.schemas.sentences import say
from batonflow.services.app import App
from batonflow.services.void_messages import void_among, void_runs
from batonflow.storage.catalog.kinds import JOB, MARKS
from batonflow.storage.tables import admission as store
from batonflow.storage.tables.admission import DatedRun

_FEW_LIVE = 10


async def read_upstreams(app: App, tenant: str, business_date: str, jobs: Collection[str]) -> dict[str, "Upstream"]:
    runs: dict[str, dict[str, DatedRun]] = {job: {} for job in jobs}
    has_messages = any(app.graph.job(tenant, job).has_message_trigger for job in jobs)
    read = store.runs_and_promises if has_messages else store.runs_for_date
    missed: defaultdict[str, list[DatedRun]] = defaultdict(list)
    for run in await read(app.database, tenant, jobs, business_date) if jobs else ():
        if not (has_messages and run.is_missed):
            runs[run.job].setdefault(run.id, run)
        elif app.graph.job(tenant, run.job).has_message_trigger:
            missed[run.job].append(run)
    return {job: Upstream(app, tenant, job, business_date, own, missed.get(job, ())) for job, own in runs.items()}


async def read_upstream(app: App, tenant: str, business_date: str, job: str) -> "Upstream":
    return (await read_upstreams(app, tenant, business_date, [job]))[job]


class Upstream:
    """One look at a job's business date."""

    def __init__(
        self, app: App, tenant: str, job: str, business_date: str, runs: dict[str, DatedRun], missed: Sequence[DatedRun]
    ) -> None:
        marks = app.catalog.get(MARKS, tenant, job)
        self._app = app
        self.tenant = tenant
        self.job = job
        self.day = business_date
        self.is_promised = runs.pop("", None) is not None  # a run that a flow's message starts is live or to come
        self.mark = marks.by_date.get(business_date) if marks else None
        # The job's. One that was skipped counts only if it leaves a key undone, and a later mark excuses that.
        self.runs = {id: run for id, run in runs.items() if not self._is_excused(run)} if self.mark else runs
        self._runs = dict(self.runs)  # with those of the jobs that called it
        self.missed = missed
        self.void: set[str] = set()  # the runs that `outcomes` has left out, as their messages are void
        self._jobs = {job}
        self._outcomes: dict[bool, list[Outcome]] = {}

    @property
    def newest(self) -> str:
        return max(self.runs, default="")

    @property
    def size(self) -> int:
        """How many runs it has read."""
        return len(self._runs)

    @property
    def successes(self) -> list[str]:
        return [run.id for run in self.runs.values() if run.status == "succeeded"]

    @property
    def is_only_called(self) -> bool:
        """The rerun of a child still stands for a call."""
        return all(self._origin(run).parent for run in self.runs.values())

    async def deciding_outcome(self) -> Outcome | None:
        return deciding_outcome(await self.outcomes(calls=True))

    async def outcomes(self, *, calls: bool) -> list[Outcome]:
        """`calls` says whether runs that another job called count."""
        if calls not in self._outcomes:
            self._outcomes[calls] = self._with_mark(await self._with_messages(await self._read_outcomes(calls)))
        return self._outcomes[calls]

    async def advice_on_superseded(self, outcomes: list[Outcome], deciding: Outcome | None) -> str | None:
        """For a live run that holds up the date although its message is superseded. It may never end by itself."""
        if not deciding or not self._app.graph.job(self.tenant, deciding.caller or self.job).has_message_trigger:
            return None
        if not (self.is_promised if deciding.succeeded else deciding.ended_at is None):
            return None
        live = [each for each in outcomes if each.ended_at is None]
        if not (self.is_promised and len(live) <= _FEW_LIVE):  # of many, only those whose key has come again
            last = {each.key: each.origin for each in sorted(outcomes, key=lambda each: each.origin)}
            live = [each for each in live if each.origin < last[each.key]]
        voids = await void_runs(self._app, sorted(each.run_id for each in live)[:_FEW_LIVE])
        if not (id := min((id for id, each in voids.items() if each.repeats), default=None)):
            return None
        return say(
            "run {id} is still live, but message {message}, which started it, is superseded by run {later}, so it gets "
            "no further reply. Let it end, or terminate it: {terminate}",
            id=id,
            message=voids[id].message,
            later=max(each.id for each in voids[id].repeats),
            terminate=f"batonflow terminate {id}",
        )

    async def _with_messages(self, outcomes: list[Outcome]) -> list[Outcome]:
        """A missed message is work not done, and a void one is no work."""
        voids = await void_runs(self._app, self._in_doubt(outcomes))
        # A message may be discarded for another job's sake, so its run's failure is still for a person to close.
        void = {id for id, each in voids.items() if each.is_replaced or (each.is_discarded and self._is_given_up(id))}
        if void and all(each.run_id in void for each in outcomes):
            void.difference_update(each.run_id for each in outcomes if each.succeeded)
        self.void |= void
        kept = [each for each in outcomes if each.run_id not in void] if void else outcomes
        return kept + await self._missed_outcomes() if self.missed else kept

    def _in_doubt(self, outcomes: list[Outcome]) -> list[str]:
        """The ended runs that may have a message, and stand in the way. A success does so only by being outdated."""
        jobs = {name: self._app.graph.job(self.tenant, name) for name in self._jobs}
        has_inputs = {name: job.has_inputs for name, job in jobs.items() if job.has_message_trigger}
        ended = (each for each in outcomes if each.ended_at is not None and (each.caller or self.job) in has_inputs)
        return [each.run_id for each in ended if not each.succeeded or has_inputs[each.caller or self.job]]

    def _is_given_up(self, run_id: str) -> bool:
        return self._runs[run_id].status in ("terminated", "skipped")

    async def _missed_outcomes(self) -> list[Outcome]:
        successes = [run for run in self.runs.values() if run.status == "succeeded" and not run.parent]
        if successes and self._app.graph.job(self.tenant, self.job).once:
            return []
        # Messages with no key are tries at one piece of work.
        last_try = {run.trigger: run.id for run in sorted(map(self._origin, successes)) if not run.message_key}
        missed = [each for each in self.missed if each.message_key or each.id > last_try.get(each.trigger, "")]
        voids = await void_among(self._app, {each.id for each in missed})
        return [_outcome_of_miss(each) for each in missed if not (each.id in voids and voids[each.id].is_final)]

    def _with_mark(self, outcomes: list[Outcome]) -> list[Outcome]:
        """A mark makes good all that went wrong before it, and stands for a success if there is none."""
        if not (mark := self.mark):
            return outcomes
        kept = [each for each in outcomes if each.succeeded or each.run_id > mark.id]
        if any(each.succeeded and each.run_id < mark.id for each in kept):
            return kept
        return [*kept, Outcome(mark.id, True, mark.at, str(mark))]

    async def _read_outcomes(self, calls: bool) -> list[Outcome]:
        await self._read_related(calls)
        trees, outcomes = defaultdict(list), {}
        for run in self._runs.values():
            if calls:
                top = self._top(run)
                trees[top if top.job == self.job else self._origin(top)].append(run)
            elif run.job == self.job and not run.parent:
                trees[run].append(run)
        for top, members in trees.items():
            if top.job == self.job and len(members) == 1:
                outcomes[top.id] = self._with_origin(_outcome_of(top))
            elif outcome := await self._outcome_of_calls(top, members):
                outcomes[outcome.run_id] = self._with_origin(outcome)
        if len({each.succeeded for each in outcomes.values()}) == 2:
            outcomes = await self._with_causes(outcomes)
        return list(outcomes.values())

    async def _read_related(self, calls: bool) -> None:
        database, found = self._app.database, list(self.runs.values()) if calls else []
        while wanted := await store.jobs_of(database, {run.parent for run in found if run.parent}) - self._jobs:
            self._jobs |= wanted
            found = await store.runs_for_date(database, self.tenant, wanted, self.day)
            self._runs |= {run.id: run for run in found if not self._is_excused(run)}
        job = self._app.catalog.get(JOB, self.tenant, self.job)
        # One market's run may have cost another's its turn.
        if job and not job.once and len(job.triggers) > 1 and not self.mark:
            self._runs |= {run.id: run for run in await store.skipped_fires(database, self.tenant, self.job, self.day)}

    def _is_excused(self, run: DatedRun) -> bool:
        marks = self._app.catalog.get(MARKS, self.tenant, run.job) if run.status == "skipped" else None
        return bool(marks and (mark := marks.by_date.get(self.day)) and run.id < mark.id)

    def _with_origin(self, outcome: Outcome) -> Outcome:
        run = self._runs[outcome.run_id]
        origin = self._origin(run)
        job = self._app.catalog.get(JOB, self.tenant, origin.job) if origin.trigger else None
        trigger = job and job.triggers.get(origin.trigger or "")
        return outcome._replace(
            rerun=run.rerun_of is not None,
            trigger_variables=trigger.variables if trigger else None,
            scheduled_at=max(run.scheduled_at or 0, origin.scheduled_at or 0),
            key=(run.message_work, run.message_key) if run.message_key else None,
            digest=run.message_digest,
            origin=origin.id,
            terminated=outcome.terminated or run.status == "terminated",
            message=telling_name(job, origin.trigger) if job and origin.trigger and len(job.triggers) > 1 else None,
        )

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

        calls = [run for run in latest.values() if run.job == self.job]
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
        seen = (
            _outcome_of(shown).seen
            if shown.job == self.job
            else say("run {id} has not made all its calls", id=shown.id)
        )
        ended_at = None if None in ends else max(filter(None, ends))
        id, terminated = latest[self._origin(top).id].id, {run.status for run in missing} == {"terminated"}
        return Outcome(id, not missing, ended_at, seen, top.job, len(calls), terminated=terminated)

    async def _load(self, ids: Collection[str]) -> dict[str, Run]:
        return await self._app.journals.load_all(list(ids))

    async def _with_causes(self, outcomes: dict[str, Outcome]) -> dict[str, Outcome]:
        """Say who started each, and for what. That matters only where some succeeded and others did not."""
        origins = {id: self._origin(self._runs[id]) for id, each in outcomes.items() if not each.key}
        wanted = {origin.id for id, origin in origins.items() if outcomes[id].calls or not outcomes[id].succeeded}
        specs = await self._app.journals.read_specs(list(wanted))
        for id, origin in origins.items():
            spec = specs.get(origin.id)
            outcomes[id] = outcomes[id]._replace(
                fired=bool(origin.trigger and not outcomes[id].rerun and spec and not spec.started_by),
                start_variables=spec.variables if spec and outcomes[id].calls and not origin.trigger else None,
            )
        return outcomes


def _outcome_of_miss(missed: DatedRun) -> Outcome:
    advice = say(
        "trigger {trigger} has missed message {message}. Resume the trigger with `--catch-up all`, discard the "
        "message, or mark the date done",
        trigger=missed.trigger,
        message=missed.id,
    )
    return Outcome(missed.id, False, time_of_id(missed.id), advice, advice=advice, missed=True)


def _outcome_of(run: DatedRun) -> Outcome:
    ended_at = run.ended_at and max(run.ended_at, time_of_id(run.id))  # a slow clock ends no run before its id
    if ended_at == 0 and run.message_key:  # it is deleted, and only its id tells which of the key's runs came last
        ended_at = time_of_id(run.id)
    return Outcome(
        run.id, run.status == "succeeded", ended_at, say("run {id}: {status}", id=run.id, status=say(run.status))
    )
