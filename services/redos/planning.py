"""Works out which jobs and dates a redo repeats, and in what order."""

from collections import defaultdict
from collections.abc import Callable

from batonflow.engine.dependencies import Outcome, earlier_instalments, latest_of_each_work
from batonflow.engine.graphs import in_order, reachable
from batonflow.schemas.days import DatedJob, Redo, RedoStep
from batonflow.schemas.errors import BadInput, Conflict, Forbidden
from batonflow.schemas.requests import Repeat
from batonflow.schemas.runs import LIVE
from batonflow.schemas.sentences import at_field, say
from batonflow.services.app import App
from batonflow.services.effects import Effects
from batonflow.services.redos.edges import by_date, flagged_inputs, marks_after, with_their_users
from batonflow.services.redos.sends import jobs_started_by, runs_started_by
from batonflow.services.upstream import Upstream, read_upstreams
from batonflow.services.void_messages import void_runs
from batonflow.storage.catalog.kinds import FLOW
from batonflow.storage.tables.inputs import uses_of_date
from batonflow.storage.tables.messages import earlier_runs

MOST_STEPS = 50_000
_RUNS_AT_A_TIME = 200
BEYOND_RIGHTS = say("the redo reaches a job that you may not start. Ask someone who may start them all")


class Planner:
    """Fills in a redo's steps. It changes nothing.

    On one date, the definitions say what depends on a job. Other dates depend on it if their runs have used it.
    """

    def __init__(self, app: App, redo: Redo, left_out: list[str], is_allowed: Callable[[str], bool]) -> None:
        self._is_allowed = is_allowed
        self._app = app
        self._redo = redo
        self._tenant = redo.tenant
        self._left_out = set(left_out)
        self._root = DatedJob(redo.job, redo.business_date)
        self._uses: dict[str, dict[str, list[DatedJob]]] = {}  # by date and job
        self._after: defaultdict[DatedJob, list[DatedJob]] = defaultdict(list)  # what each waits for in this redo
        self._repeats: dict[DatedJob, list[str]] = {}
        self._pending: dict[DatedJob, list[str]] = {}  # runs that have yet to start, and so need no repeat
        self._renewed: set[DatedJob] = set()  # a new success will take the place of what their dependants used
        self._passed: set[DatedJob] = set()  # all that has been decided
        self._later: set[DatedJob] = set()
        self.instalments: dict[str, str] = {}  # as `earlier_instalments`. A person must say whether they repeat
        self._senders: defaultdict[DatedJob, list[DatedJob]] = defaultdict(list)  # whose messages start each
        self._users: set[DatedJob] = set()  # those that depend on a step, other than through its messages
        self._tried: dict[DatedJob, list[str]] = {}  # all the runs of each

    async def plan(self) -> None:
        if self._root.job in self._left_out:
            raise BadInput(at_field("except", say("{job} is the job to redo", job=self._root.job)))
        reached = [self._root]
        while reached:
            reached = await self._visit(reached)
            if len(self._repeats) + len(self._pending) > MOST_STEPS:
                raise BadInput(
                    say(
                        "a redo may repeat at most {most} runs. Choose an earlier `through`",
                        most=format(MOST_STEPS, ","),
                    )
                )
        if unrelated := self._left_out - {each.job for each in self._after}:
            raise BadInput(
                at_field(
                    "except", say("the redo does not reach {unrelated}", unrelated=", ".join(sorted(unrelated))[:200])
                )
            )
        levels: dict[DatedJob, int] = {}
        stages: dict[DatedJob, int] = {}
        steps = {
            each: self._repeats.get(each, []) + self._pending.get(each, []) for each in self._repeats | self._pending
        }
        for each in in_order(sorted(steps), self._after.__getitem__):
            levels[each] = max((levels.get(other, 0) + 1 for other in self._after[each]), default=0)
            stages[each] = max(
                (stages.get(other, 0) + (other in self._senders) for other in self._after[each]), default=0
            )
        effects = await self._effects([id for ids in steps.values() for id in ids])
        for each in sorted(steps, key=lambda each: (levels[each], each.business_date, each.job)):
            repeats = [id for id in await self._to_repeat(each) if id in effects]  # retention has deleted the others
            of_step = [effect for id in steps[each] for effect in effects.get(id, ())]
            pending = self._pending.get(each, [])
            senders = [sender.job for sender in self._senders.get(each, ())]
            self._redo.steps.append(
                RedoStep(each.job, each.business_date, levels[each], repeats, of_step, pending, senders, stages[each])
            )
        await self._add_edges()

    async def _to_repeat(self, each: DatedJob) -> list[str]:
        """The runs that a repeated send starts afresh are not repeated as well."""
        begun, senders = self._repeats.get(each, []), self._senders.get(each)
        if not senders:
            return begun
        if each not in self._users:
            return []
        if not self._is_allowed(each.job):
            raise Forbidden(BEYOND_RIGHTS)
        sent = await runs_started_by(self._app, self._tenant, [id for it in senders for id in self._tried[it]], each)
        earlier = await earlier_runs(self._app.database, tried := self._tried[each])
        lines = {id: reachable([id], lambda it: [earlier[it]] if it in earlier else []) for id in tried}
        afresh = {id for id in tried if not sent.isdisjoint(lines[id])}
        self.instalments = {id: last for id, last in self.instalments.items() if id not in afresh}
        return [id for id in begun if id not in afresh]

    async def _add_edges(self) -> None:
        app, tenant, redo = self._app, self._tenant, self._redo
        later = await with_their_users(app, tenant, self._later) - self._passed
        repeated = [id for step in redo.steps for id in step.repeats]
        redo.later = by_date(later)
        redo.stops_at = by_date(marks_after(app, tenant, self._renewed) - self._passed - later)
        redo.flagged_inputs = by_date(await flagged_inputs(app, tenant, repeated, self._passed))

    async def _visit(self, reached: list[DatedJob]) -> list[DatedJob]:
        """Decide on these, and return what depends on them."""
        jobs = defaultdict(list)
        onward: dict[DatedJob, None] = {}
        for each in reached:
            jobs[each.business_date].append(each.job)
        for day, names in jobs.items():
            for name, upstream in (await read_upstreams(self._app, self._tenant, day, names)).items():
                each = DatedJob(name, day)
                if each not in self._passed and await self._decide(each, upstream):
                    self._tried[each] = list(upstream.runs)
                    dependants, started = await self._dependants(each), await self._started_by(each)
                    self._users |= dependants
                    for other in sorted(dependants | started):
                        self._after[other].append(each)
                        onward[other] = None
                    for other in sorted(started):
                        self._note_sender(each, other)
        return [each for each in onward if each not in self._passed]

    async def _started_by(self, sender: DatedJob) -> set[DatedJob]:
        """A message that leads back to an earlier step is not followed."""
        if sender not in self._renewed:
            return set()
        jobs = await jobs_started_by(self._app, self._tenant, sender.job, self._tried[sender])
        above = reachable([sender], lambda each: self._after.get(each, ())) if jobs else set()
        return {DatedJob(job, sender.business_date) for job in jobs} - above

    def _note_sender(self, sender: DatedJob, started: DatedJob) -> None:
        if started.job not in self._left_out:
            self._senders[started].append(sender)
        elif not self._why_not(started.job):
            cause = say("a message from {sender} starts {job} in any case", sender=sender.job, job=started.job)
            raise BadInput(at_field("except", cause))

    async def _decide(self, each: DatedJob, upstream: Upstream) -> bool:
        """Return whether it will have a new success, so that the redo goes on to its dependants."""
        outcomes = [outcome for outcome in await upstream.outcomes(calls=False) if outcome.run_id in upstream.runs]
        void = await self._void(upstream, outcomes)
        # If nothing else is left, they still tell that the job has run.
        standing = latest_of_each_work([it for it in outcomes if it.run_id not in void] or outcomes)
        void_successes = [id for id in sorted(void) if upstream.runs[id].status in ("succeeded", "running")]
        latest = [upstream.runs[outcome.run_id] for outcome in standing]
        # A run that has yet to start will wait for the new success by itself.
        pending = [run.id for run in latest if run.status == "pending" and not run.started_at]
        begun = [run.id for run in latest if run.id not in pending]
        if each == self._root:
            if not latest and not upstream.mark:
                raise Conflict(
                    say(
                        "cannot redo: job {job} has no run of its own for {business_date}. Start it",
                        job=each.job,
                        business_date=each.business_date,
                    )
                )
            keyed = (upstream.runs[outcome.run_id] for outcome in outcomes if outcome.key)
            if live := next((run for run in (*latest, *keyed) if run.status in LIVE), None):
                raise Conflict(
                    say(
                        "cannot redo: run {id} is {status}. Let it end, or terminate it", id=live.id, status=live.status
                    )
                )
        elif self._renewed.isdisjoint(self._after[each]) and each.job not in self._left_out:
            # It lies behind a pending job's first success, so there is nothing to repeat, only to wait for.
            is_new = bool(pending) and each not in self._pending
            if is_new:
                self._pending[each] = pending
            return is_new
        elif not latest:
            followed = self._app.graph.followed(self._tenant, each.job)
            follows = any(DatedJob(name, each.business_date) in self._repeats for name in followed)
            # A run that a message starts brings its followers by itself.
            follows = follows and not any(DatedJob(name, each.business_date) in self._senders for name in followed)
            if not follows or upstream.mark or each.job in self._left_out or self._why_not(each.job):
                return False
        is_only_started = each in self._senders and each not in self._users
        if not is_only_started and not self._is_allowed(each.job):
            raise Forbidden(BEYOND_RIGHTS)
        self._passed.add(each)
        if each.job in self._left_out:
            self._redo.accepted.append(each)
            self._redo.accepted_runs += (*(run.id for run in latest), *void_successes)
            return False
        if pending:
            self._pending[each] = pending
        if begun or not latest or upstream.successes:
            self._renewed.add(each)
        if latest and not begun:
            return True
        has_lost_key = False  # no new start could stand for such a key
        if not is_only_started:
            self._redo.accepted_runs += void_successes
            if begun and void.issuperset(begun) and each not in self._senders:
                raise self._refusal(each, say("has only runs whose messages are discarded or superseded"))
            begun = [id for id in begun if id not in void]
            begun = self._chosen(upstream, begun, earlier_instalments(standing))
            has_lost_key = any(upstream.runs[id].message_key and upstream.runs[id].ended_at == 0 for id in begun)
        if cause := say("has a key whose run retention has deleted") if has_lost_key else self._why_not(each.job):
            raise self._refusal(each, cause)
        self._repeats[each] = begun
        return True

    def _refusal(self, each: DatedJob, cause: str) -> Conflict:
        remedy = "" if each == self._root else say(". Leave it out with `except`")
        return Conflict(say("cannot redo: job {job} {cause}{remedy}", job=each.job, cause=cause, remedy=remedy))

    async def _void(self, upstream: Upstream, outcomes: list[Outcome]) -> set[str]:
        """The runs that are not to be repeated, as their messages are discarded or superseded."""
        if not self._app.graph.job(self._tenant, upstream.job).has_message_trigger:
            return set()
        return {id for id, it in (await void_runs(self._app, [it.run_id for it in outcomes])).items() if it.is_final}

    def _chosen(self, upstream: Upstream, begun: list[str], earlier: dict[str, str]) -> list[str]:
        """The success of an instalment that is left out is accepted as it is, or it would stay outdated."""
        found = {id: earlier[id] for id in begun if id in earlier}
        self.instalments |= found
        if self._redo.same_messages and not self._redo.latest_messages:
            return begun
        self._redo.accepted_runs += (id for id in found if upstream.runs[id].status in ("succeeded", "running"))
        return [id for id in begun if id not in found]

    def _why_not(self, job: str) -> str | None:
        if self._app.catalog.get(FLOW, self._tenant, job) is None:
            return say("has no published flow")
        return None if self._app.graph.job(self._tenant, job).enabled else say("is disabled")

    async def _dependants(self, used: DatedJob) -> set[DatedJob]:
        graph, tenant, day = self._app.graph, self._tenant, used.business_date
        if day not in self._uses:
            self._uses[day] = defaultdict(list)
            for job, user, user_date in await uses_of_date(self._app.database, tenant, day):
                if self._app.catalog.get(FLOW, tenant, user):
                    self._uses[day][job].append(DatedJob(user, user_date))
        found = set(self._uses[day][used.job])
        for name in graph.dependants(tenant, used.job):
            if used.job in (job := graph.job(tenant, name)).after or used.job in job.jobs_in_conditions():
                found.add(DatedJob(name, day))
        outside = {each for each in found if not self._redo.business_date <= each.business_date <= self._redo.through}
        self._later |= outside
        return found - outside - {self._root, used}

    async def _effects(self, run_ids: list[str]) -> dict[str, list[Repeat]]:
        effects, journals = {}, self._app.journals
        for begin in range(0, len(run_ids), _RUNS_AT_A_TIME):
            for id, run in (await journals.load_all(run_ids[begin : begin + _RUNS_AT_A_TIME])).items():
                if run.forgotten and (whole := await journals.load_history(id)):
                    run = whole[0]
                effects[id] = (await Effects().read(self._app, run)).repeats
        return effects
