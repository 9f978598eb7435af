"""What a run waits for, and trying conditions and connections by hand."""

import secrets

import msgspec

from batonflow.engine.machine.overrides import waived_conditions
from batonflow.engine.machine.state import Run
from batonflow.engine.starts import parse_business_date
from batonflow.schemas.admission import (
    AwaitedList,
    CheckRequest,
    CheckResult,
    ConnectionTestQuery,
    ConnectionTestResult,
    Ticket,
)
from batonflow.schemas.connections import Connection
from batonflow.schemas.errors import Conflict, Forbidden
from batonflow.schemas.jobs import Job
from batonflow.schemas.messages.admission import CheckNow, ReadAwaited, TryConnection
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.requests import ReasonRequest, RunsQuery
from batonflow.schemas.runs import FINAL, RunSummary
from batonflow.schemas.sentences import say
from batonflow.schemas.values import normalise
from batonflow.services.conditions.pinning import with_conditions
from batonflow.services.context import Context
from batonflow.services.definitions.editing import as_if_saved, find
from batonflow.services.definitions.kinds import CONNECTIONS
from batonflow.services.definitions.permits import may_see, need_pool
from batonflow.services.runs import matching_runs, need_run, steer
from batonflow.services.stored_runs import replay_run
from batonflow.storage import audit
from batonflow.storage.catalog.kinds import CONNECTION, JOB

_MOST_COMPARED = 100


def _new_conditions(ctx: Context, run: Run) -> Job | None:
    """The job less what was waived, if the run has yet to start and has other conditions. A child waits for none."""
    spec = run.spec
    job = ctx.app.catalog.get(JOB, spec.tenant, spec.job)
    if job is None or spec.caller or spec.failure or run.started_at is not None or run.status in FINAL:
        return None
    waived, ticket = waived_conditions(run), msgspec.convert(spec.admission or {}, Ticket)
    after = [name for name in dict.fromkeys(job.after) if name not in waived]
    conditions = {name: each for name, each in job.conditions.items() if name not in waived}
    is_same = (conditions, after) == (ticket.conditions, list(ticket.after))
    return None if is_same else msgspec.structs.replace(job, after=after, conditions=conditions)


async def _has_old_conditions(ctx: Context, run: RunSummary) -> bool:
    return not run.started_at and _new_conditions(ctx, await replay_run(ctx, run.id)) is not None


async def read_awaited(ctx: Context, id: str) -> AwaitedList:
    """What a pending run waits for, when each thing was last checked, and what was seen."""
    run = await need_run(ctx, id)
    awaited = AwaitedList(None, [])
    if run.waiting_for not in (None, "start_time"):
        awaited = await ctx.app.router.ask(ReadAwaited(ctx.who.tenant, run.job, id))
    return AwaitedList(awaited.gate or run.waiting_for, awaited.items, await _has_old_conditions(ctx, run))


async def update_conditions(ctx: Context, id: str, body: ReasonRequest) -> msgspec.Raw:
    """Give a run that has not started its job's present conditions. Its wait for them begins afresh."""
    await ctx.app.catalog.refresh()
    run = await replay_run(ctx, id)
    conditions = _new_conditions(ctx, run)
    if conditions is None:
        raise Conflict(say("cannot update its conditions: the run waits for none that differ from its job's"))
    act = Act(id, ctx.who.tenant, secrets.token_hex(8), "update_conditions", user=ctx.who.user, reason=body.reason)
    act.conditions, act.audit = with_conditions(run.spec, conditions), audit.current_row()
    return await steer(ctx.app, act)


async def check_conditions(ctx: Context, job: str, body: CheckRequest) -> CheckResult:
    """Check a job's conditions for a business date now, without starting a run."""
    day = parse_business_date(body.business_date) if body.business_date is not None else None
    result: CheckResult = await ctx.app.router.ask(CheckNow(ctx.who.tenant, job, day, normalise(body.variables)))
    waiting = RunsQuery(job=job, status="pending", business_date=result.business_date)
    runs = await matching_runs(ctx, waiting, _MOST_COMPARED)
    result.runs_with_old_conditions = [run.id for run in runs if await _has_old_conditions(ctx, run)]
    return result


async def try_connection(ctx: Context, name: str, query: ConnectionTestQuery) -> ConnectionTestResult:
    """Log in from an executor. A connection that does not work gets 200 too, with `ok` false and the cause."""
    if not may_see(ctx, CONNECTION, name, "operator"):
        find(ctx, CONNECTIONS, name)
        raise Forbidden(say("this needs the role operator in a project that may use the connection"))
    need_pool(ctx, "operator", query.pool)
    result: ConnectionTestResult = await ctx.app.router.ask(TryConnection(ctx.who.tenant, name, query.pool))
    return result


async def try_unsaved_connection(
    ctx: Context, name: str, body: Connection, query: ConnectionTestQuery
) -> ConnectionTestResult:
    """Test a connection as it would be if it were saved under this name, and save nothing."""
    need_pool(ctx, "author", query.pool)
    unsaved = await as_if_saved(ctx, CONNECTIONS, name, body)
    result: ConnectionTestResult = await ctx.app.router.ask(
        TryConnection(ctx.who.tenant, name, query.pool, unsaved=unsaved)
    )
    return result
