"""What runs that are under way need of the definitions. They pin their flow, and read the rest as they go."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from typing import Any

from batonflow.engine.machine.reach import called_job
from batonflow.engine.plan import Node, Plan
from batonflow.schemas.jobs import Job
from batonflow.schemas.sentences import joined, say
from batonflow.services.context import Context
from batonflow.services.definitions.kinds import Reference
from batonflow.services.definitions.permits import may_see
from batonflow.services.definitions.references import named_by
from batonflow.storage.catalog.catalog import Change, Definitions
from batonflow.storage.catalog.kinds import CONNECTION, JOB, PARAMETER, RESOURCE, SNIPPET, Kind
from batonflow.storage.catalog.origins import ORIGIN, Origin, origin_name
from batonflow.storage.databases.database import Session
from batonflow.storage.tables.runs import live_runs, unfinished_runs

NAMED_IN_FLOWS = (CONNECTION, SNIPPET, RESOURCE, JOB)
_RUNS_SHOWN = 5
_SPECS_AT_ONCE = 200


def used_by(plan: Plan) -> Iterator[tuple[Node, Kind[Any], str]]:
    yield from named_by(plan)
    yield from ((node, JOB, name) for node in plan.nodes.values() if (name := called_job(node)))


async def live_users(
    ctx: Context, stored: Definitions, leaving: Collection[Reference], saved_jobs: Mapping[str, Job]
) -> AsyncIterator[tuple[Reference, str]]:
    """Each of `leaving` that a live run's version of its flow names, or that has one of its secrets, with that run."""
    tenant, kinds = ctx.who.tenant, {kind for kind, _ in leaving}
    if kinds.isdisjoint((*NAMED_IN_FLOWS, PARAMETER)):
        return
    runs = await live_runs(_session(ctx, stored), tenant)
    named: dict[tuple[str, int], set[Reference]] = {}
    for id, job, version in runs if kinds.intersection(NAMED_IN_FLOWS) else ():
        if (job, version) not in named:
            uses = used_by(await ctx.app.plans.get(tenant, job, version))
            named[job, version] = {(kind, name) for _, kind, name in uses if (kind, name) in leaving}
            await asyncio.sleep(0)
        for used in named[job, version]:
            yield used, _run_in_words(ctx, id, job)
    ids = [id for id, job, _ in runs if PARAMETER in kinds or (JOB, job) in leaving]
    for start in range(0, len(ids), _SPECS_AT_ONCE):
        for id, spec in (await ctx.app.journals.read_specs(ids[start : start + _SPECS_AT_ONCE])).items():
            own = (saved_jobs.get(spec.job) or stored.get_if_readable(JOB, tenant, spec.job) or Job()).parameters
            secrets = [name for name in spec.secrets if name not in (spec.sealed or ())]
            sources: list[Reference] = [(PARAMETER, name) for name in secrets if name not in own]
            for used in [*sources, (JOB, spec.job)] if secrets else ():
                if used in leaving:
                    yield used, _run_in_words(ctx, id, spec.job)


async def why_not_switch(ctx: Context, stored: Definitions, switched: Mapping[str, Origin]) -> str | None:
    """`switched` has the earlier origins of the definitions that go to another environment.

    A run would go on with the parameters of one and the secrets and connections of the other, as would a failed one
    that is resumed.
    """
    if not switched:
        return None
    tenant, folders = ctx.who.tenant, {origin.folder for origin in switched.values()}

    def is_affected(job: str) -> bool:
        origin = stored.get_if_readable(ORIGIN, tenant, key := origin_name(JOB, job))
        return key in switched or (origin is not None and origin.folder in folders)

    jobs = list(filter(is_affected, stored.names(JOB, tenant)))
    runs = await unfinished_runs(_session(ctx, stored), tenant, jobs, _RUNS_SHOWN + 1)
    if not runs:
        return None
    return say(
        "the environment cannot change while runs are live or can be resumed: {runs}{more}. "
        "Let them finish, or terminate them",
        runs=joined(", ", [_run_in_words(ctx, id, job) for id, job in runs[:_RUNS_SHOWN]]),
        more=say(" and others") if len(runs) > _RUNS_SHOWN else "",
    )


def _session(ctx: Context, stored: Definitions) -> Session:
    return stored.transaction if isinstance(stored, Change) else ctx.app.database


def _run_in_words(ctx: Context, id: str, job: str) -> str:
    return say("run {id} of job {job}", id=id, job=job) if may_see(ctx, JOB, job) else say("a job of another project")
