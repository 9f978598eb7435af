"""The failed dates that a redo's pending runs wait for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from batonflow.engine.dependencies import Outcome, deciding_outcome
from batonflow.schemas.admission import Ticket
from batonflow.schemas.conditions import Condition, JobCondition, with_after
from batonflow.schemas.days import DatedJob, RedoItem
from batonflow.schemas.errors import BadInput
from batonflow.schemas.runs import Status
from batonflow.services.app import App
from batonflow.services.conditions.jobs import awaited_job
from batonflow.services.upstream import read_upstreams

_MOST_RUNS_LOADED = 200

_Awaited = tuple[DatedJob, bool]
"""A job's date, and whether its calls count."""


async def mark_blockers(app: App, tenant: str, items: list[RedoItem]) -> str | None:
    """A job's date may have failed although the redo's own runs of it have not. Returns the error."""
    by_job = {DatedJob(item.job, item.business_date): item for item in items}
    waiting: defaultdict[_Awaited, list[str]] = defaultdict(list)
    for item in (item for item in items if item.status == "pending"):
        conditions = app.graph.job(tenant, item.job).job_conditions().values()
        for each, calls in _awaited(app, tenant, conditions, item.business_date):
            if each not in by_job or by_job[each].status == "succeeded":
                waiting[each, calls] += item.runs
    error = None
    for (each, calls), (outcome, status) in (await _failed(app, tenant, list(waiting))).items():
        if await _is_still_awaited(app, tenant, (each, calls), waiting[each, calls]):
            error = error or f"job {each.job} is {status} for {each.business_date}: {outcome.seen}"
            if each in by_job:
                by_job[each].status = "failed"
    return error


def _awaited(app: App, tenant: str, conditions: Iterable[Condition], day: str) -> Iterator[_Awaited]:
    for target in (awaited_job(each, day) for each in conditions if isinstance(each, JobCondition)):
        with suppress(BadInput):  # the run's own condition says so
            yield from ((DatedJob(target.job, each), not target.is_after) for each in target.dates(app, tenant))


async def _failed(app: App, tenant: str, awaited: list[_Awaited]) -> dict[_Awaited, tuple[Outcome, Status]]:
    jobs: defaultdict[str, set[str]] = defaultdict(set)
    for each, _ in awaited:
        jobs[each.business_date].add(each.job)
    upstreams, failed = {day: await read_upstreams(app, tenant, day, names) for day, names in jobs.items()}, {}
    for each, calls in awaited:
        upstream = upstreams[each.business_date][each.job]
        outcome = deciding_outcome(await upstream.outcomes(calls=calls))
        if outcome and not outcome.succeeded and outcome.ended_at is not None:
            run = upstream.runs.get(outcome.run_id)
            failed[each, calls] = outcome, run.status if run else "failed" if outcome.calls else "skipped"
    return failed


async def _is_still_awaited(app: App, tenant: str, awaited: _Awaited, run_ids: list[str]) -> bool:
    """Only a run's journal tells what was waived."""
    for run in (await app.journals.load_all(run_ids[:_MOST_RUNS_LOADED])).values():
        ticket = msgspec.convert(run.spec.admission or {}, Ticket)
        conditions = with_after(ticket.after, ticket.conditions).values()
        if run.status == "pending" and awaited in _awaited(app, tenant, conditions, run.spec.business_date):
            return True
    return False
