"""Waiting for another job to succeed: a `job` condition, or an entry of `after`."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from batonflow.engine.calendars.awaited_dates import awaited_dates
from batonflow.engine.calendars.trade_dates import check_trade_date
from batonflow.engine.dependencies import Outcome, deciding_outcome, standing_successes
from batonflow.engine.graphs import reachable
from batonflow.engine.observations import Observation, UsedRun
from batonflow.engine.timestamps import iso
from batonflow.schemas.conditions import AfterCondition, JobCondition
from batonflow.schemas.errors import BadInput
from batonflow.schemas.runs import LIVE
from batonflow.schemas.sentences import at_field, joined, say
from batonflow.schemas.values import Variables
from batonflow.services.app import App
from batonflow.services.conditions.base import ConditionKind, Look, WaitingRun, naming
from batonflow.services.outdated import OutdatedRuns
from batonflow.services.replaced_messages import may_take_messages
from batonflow.services.upstream import Upstream, read_upstreams
from batonflow.storage.catalog.kinds import FLOW
from batonflow.storage.catalog.schedules import find_calendar
from batonflow.storage.tables.triggers import paused_triggers

_DATES_NAMED = 5
_RUNS_PER_REST, _REST_MS = 500, 100
# The same whether it has no run or a live one, so that only its end is news.
_NOT_YET = Observation("waiting", say("it has not succeeded yet"))


class AwaitedJob(NamedTuple):
    """What one run awaits of another job."""

    job: str
    business_date: str  # the run's own
    date: str | None
    period: str | None
    calendar: str | None
    is_after: bool
    is_waived: bool = False  # then it is always met, and the look only notes what the run goes without

    def may_concern(self, business_date: str) -> bool:
        return business_date == self.business_date or bool(self.date or self.period)

    def dates(self, app: App, tenant: str) -> list[str]:
        if not (self.date or self.period):
            return [self.business_date]
        calendar = find_calendar(app.catalog, tenant, self.calendar) if self.calendar else None
        return awaited_dates(self.business_date, self.date, self.period, calendar)


def awaited_job(condition: JobCondition, business_date: str) -> AwaitedJob:
    is_after = isinstance(condition, AfterCondition)
    return AwaitedJob(condition.job, business_date, condition.date, condition.period, condition.calendar, is_after)


class JobKind(ConditionKind[JobCondition, AwaitedJob]):
    """Reads the other job's runs from our own database, with no executor. Their ends wake the run that waits."""

    def validate(self) -> None:
        condition = self.condition
        if not condition.job.isprintable():
            raise BadInput(at_field("`job`", say("a name holds no control character")))
        if condition.date is not None:
            with naming("date"):
                check_trade_date(condition.date)
        if condition.calendar and not (condition.date or condition.period):
            raise BadInput(
                at_field("`calendar`", say("it counts the days of a `date` or a `period`, and there is neither"))
            )

    def describe(self, names: Variables) -> str:
        condition, day = self.condition, names["run"]["business_date"]
        day = say("{date} of {day}", date=condition.date, day=day) if condition.date else day
        days = (
            say("every open day of the {period} up to {day}", period=condition.period, day=day)
            if condition.period
            else day
        )
        return say("job {job} to succeed for {days}", job=condition.job, days=days)

    def target(self, run: WaitingRun) -> AwaitedJob:
        return awaited_job(self.condition, run.names["run"]["business_date"])

    @staticmethod
    async def observe(target: AwaitedJob, look: Look) -> Observation:
        app = look.prober.app
        return (await observe_jobs(app, look.tenant, [target], OutdatedRuns(app.database)))[target]


async def observe_jobs(
    app: App, tenant: str, targets: Collection[AwaitedJob], known: OutdatedRuns
) -> dict[AwaitedJob, Observation]:
    """Any number of jobs takes one query for each date, and one for what is outdated."""
    found, dates = {}, {}
    jobs: defaultdict[str, set[str]] = defaultdict(set)
    for target in targets:
        try:
            dates[target] = target.dates(app, tenant)
        except BadInput as error:
            found[target] = Observation("error", str(error))
        for day in dates.get(target, ()):
            jobs[day].add(target.job)
    upstreams = {day: await read_upstreams(app, tenant, day, names) for day, names in jobs.items()}
    successes = {day: [id for each in of_day.values() for id in each.successes] for day, of_day in upstreams.items()}
    outdated = await known.among(tenant, {day: ids for day, ids in successes.items() if ids})
    for target, days in dates.items():
        seen = [await _observe_date(app, upstreams[day][target.job], target.is_after, outdated) for day in days]
        if target.is_waived:
            found[target] = _observe_waived(target, [upstreams[day][target.job] for day in days], seen)
        elif target.period:
            found[target] = _observe_period(days, seen)
        else:
            found[target] = (
                seen[0]._replace(seen=say("{days}: {seen}", days=days[0], seen=seen[0].seen))
                if target.date
                else seen[0]
            )
        if rests := sum(upstreams[day][target.job].size for day in days) // _RUNS_PER_REST:
            found[target] = found[target]._replace(rest_ms=rests * _REST_MS)
    return found


def _observe_waived(target: AwaitedJob, upstreams: list[Upstream], seen: list[Observation]) -> Observation:
    used: list[UsedRun] = []
    for upstream, each in zip(upstreams, seen, strict=True):
        missing = UsedRun(
            target.job, upstream.day, 0, "", upstream.newest, int(not target.is_after), _last_end(upstream)
        )
        used += each.used if each.state == "met" else [missing]
    return Observation("met", "", used=tuple(used))


def _last_end(upstream: Upstream) -> int:
    """A run that retention has deleted counts as having ended at 1."""
    return max((run.ended_at or 1 for run in upstream.runs.values() if run.status == "succeeded"), default=0)


def _may_yet_succeed(upstream: Upstream) -> bool:
    """Whether a run is missing from a date that counts as done. A trigger that is only firing again is no such case."""
    if upstream.mark:
        return True
    unfinished = [run for run in upstream.runs.values() if run.status in ("failed", *LIVE)]
    return bool(unfinished) and not any(run.status in LIVE and (run.trigger or run.parent) for run in unfinished)


def _observe_period(days: list[str], seen: list[Observation]) -> Observation:
    if error := next((each for each in seen if each.state == "error"), None):
        return error
    missing = [
        joined("", [day, say(" (outdated)") if each.is_outdated else ""])
        for day, each in zip(days, seen, strict=True)
        if each.state != "met"
    ]
    count = say("{count} of {count2}", count=len(days) - len(missing), count2=len(days))
    if not missing:
        return Observation("met", count, used=tuple(used for each in seen for used in each.used))
    more = say(" and {count} more", count=len(missing) - _DATES_NAMED) if len(missing) > _DATES_NAMED else ""
    text = say("{count}, missing {missing}{more}", count=count, missing=", ".join(missing[:_DATES_NAMED]), more=more)
    return Observation("waiting", text, is_outdated=any(each.is_outdated for each in seen))


async def _observe_date(app: App, upstream: Upstream, is_after: bool, outdated: Mapping[str, str]) -> Observation:
    tenant, job, day = upstream.tenant, upstream.job, upstream.day
    outcomes = await upstream.outcomes(calls=not is_after)
    outcome = deciding_outcome(outcomes)
    if advice := await upstream.advice_on_superseded(outcomes, outcome):
        return Observation("waiting", advice)
    if upstream.is_promised and (outcome is None or outcome.succeeded):
        return _NOT_YET
    if outcome is None:
        if app.catalog.get(FLOW, tenant, job) is None:
            return Observation("error", say("there is no published job named {job}", job=job))
        return (
            await _observe_absence(app, upstream) if is_after else Observation("waiting", say("no run for this date"))
        )
    if not outcome.succeeded:
        return _NOT_YET if is_after and outcome.ended_at is None else Observation("waiting", outcome.seen)
    successes = standing_successes(outcomes)
    for each in successes:
        if reason := outdated.get(each.run_id):
            return Observation(
                "waiting",
                say("run {run_id} is outdated: {reason}", run_id=each.run_id, reason=reason),
                is_outdated=True,
            )
    if is_after and (unfinished := await _observe_last_fires(app, upstream, outcomes)):
        return unfinished
    may_be_flagged = app.graph.job(tenant, job).may_be_flagged  # one key speaks for all the others that cannot be
    others = (each for each in successes[1:] if each.caller or not each.key or may_be_flagged(is_rerun=each.rerun))
    if not (len(successes) > 1 and await may_take_messages(app, tenant, job)):
        successes = [successes[0], *others]
    newest, calls = upstream.newest, int(not is_after)
    last_end = _last_end(upstream) if _may_yet_succeed(upstream) else None
    used = tuple(
        UsedRun(job, day, number, each.run_id, newest, calls, last_end) for number, each in enumerate(successes)
    )
    is_only = len(upstream.runs) == 1 and not upstream.mark and not app.graph.followed(tenant, job)
    return Observation("met", outcome.seen, used=used, only_run=newest if is_only else None)


async def _observe_absence(app: App, upstream: Upstream) -> Observation:
    """A job in `after` that has no run is awaited if it is due, or if one that it follows was started."""
    graph, tenant, day = app.graph, upstream.tenant, upstream.day
    due = graph.due(tenant, upstream.job, day)
    if due.error:
        return Observation("error", due.error)
    if due.is_awaited:
        return _NOT_YET
    above = reachable(graph.followed(tenant, upstream.job), lambda name: graph.followed(tenant, name))
    if any([await each.outcomes(calls=False) for each in (await read_upstreams(app, tenant, day, above)).values()]):
        return _NOT_YET
    return Observation("met", say("it is not due on this date"))


async def _observe_last_fires(app: App, upstream: Upstream, outcomes: Sequence[Outcome]) -> Observation | None:
    """Nothing, once each trigger's last fire for the date has succeeded, or a later run in its place."""
    tenant, name = upstream.tenant, upstream.job
    job = app.graph.job(tenant, name)
    if not job.timed_triggers or job.once or upstream.mark:
        return None
    successes = [each for each in outcomes if each.succeeded]
    by_hand = any(each.trigger_variables is None for each in successes)
    for key, fire_s in app.graph.due(tenant, name, upstream.day).fires.items():
        trigger = job.triggers[key]
        if any(each.stands_for_fire(trigger.variables, fire_s * 1000) for each in successes):
            continue
        if not (by_hand and (trigger.paused or (name, key) in await paused_triggers(app.database, tenant))):
            return Observation("waiting", say("its fire at {fire_s} has not succeeded yet", fire_s=iso(fire_s * 1000)))
    return None
