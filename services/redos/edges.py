"""What a redo leaves as it is, and a person should know of: before its steps, after them, and where a mark stops it."""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from contextlib import suppress

from batonflow.engine.dependencies import standing_successes
from batonflow.schemas.conditions import JobCondition, with_after
from batonflow.schemas.days import DatedJob
from batonflow.schemas.errors import BadInput
from batonflow.services.app import App
from batonflow.services.conditions.jobs import awaited_job
from batonflow.services.upstream import Upstream, read_upstreams
from batonflow.storage.catalog.kinds import MARKS
from batonflow.storage.tables.inputs import dated_users, flags_of, inputs_of

_MOST_LATER = 50_000


def by_date(jobs: Collection[DatedJob]) -> list[DatedJob]:
    return sorted(jobs, key=lambda each: (each.business_date, each.job))


async def _upstreams(app: App, tenant: str, jobs: Collection[DatedJob]) -> AsyncIterator[Upstream]:
    names = defaultdict(list)
    for each in jobs:
        names[each.business_date].append(each.job)
    for day, of_day in names.items():
        for upstream in (await read_upstreams(app, tenant, day, of_day)).values():
            yield upstream


async def with_their_users(app: App, tenant: str, jobs: set[DatedJob]) -> set[DatedJob]:
    """These, and all to which their flags pass on."""
    run_ids = [id async for upstream in _upstreams(app, tenant, jobs) for id in upstream.runs]
    return jobs | {DatedJob(*row) for row in await dated_users(app.database, run_ids, _MOST_LATER)}


async def flagged_inputs(app: App, tenant: str, repeated: list[str], settled: Collection[DatedJob]) -> set[DatedJob]:
    """What the repeats of these runs will start on although it is flagged. The redo repeats or accepts `settled`."""
    inputs = {DatedJob(*row) for row in await inputs_of(app.database, repeated)}.difference(settled)
    standing = [
        (outcome.run_id, DatedJob(upstream.job, upstream.day))
        async for upstream in _upstreams(app, tenant, inputs)
        for outcome in standing_successes(await upstream.outcomes(calls=True))
    ]
    flags = await flags_of(app.database, tenant, [id for id, _ in standing])
    return {each for id, each in standing if id in flags.newest_cause}


def marks_after(app: App, tenant: str, redone: Collection[DatedJob]) -> set[DatedJob]:
    """The dates that are marked done, of jobs that would otherwise have waited for one of these."""
    graph, dates, found = app.graph, defaultdict(set), set()
    for each in redone:
        dates[each.job].add(each.business_date)
    for name in {name for job in dates for name in graph.dependants(tenant, job)}:
        if not (marks := app.catalog.get(MARKS, tenant, name)):
            continue
        job = graph.job(tenant, name)
        for condition in with_after(job.after, job.conditions).values():
            if not isinstance(condition, JobCondition) or condition.job not in dates:
                continue
            for day in marks.by_date:
                with suppress(BadInput):  # the date is beyond its calendar
                    if not dates[condition.job].isdisjoint(awaited_job(condition, day).dates(app, tenant)):
                        found.add(DatedJob(name, day))
    return found
