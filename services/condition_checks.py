"""What a run waits for, and trying conditions and connections by hand."""

from batonflow.engine.starts import parse_business_date
from batonflow.schemas.admission import (
    AwaitedList,
    CheckRequest,
    CheckResult,
    ConnectionTestQuery,
    ConnectionTestResult,
)
from batonflow.schemas.messages.admission import CheckNow, ReadAwaited, TryConnection
from batonflow.schemas.values import normalise
from batonflow.services.context import Context
from batonflow.services.runs import need_run


async def read_awaited(ctx: Context, id: str) -> AwaitedList:
    """What a pending run waits for, when each thing was last checked, and what was seen."""
    run = await need_run(ctx, id)
    if run.waiting_for in (None, "start_time"):
        return AwaitedList(run.waiting_for, [])
    awaited: AwaitedList = await ctx.app.router.ask(ReadAwaited(ctx.who.tenant, run.job, id))
    return AwaitedList(awaited.gate or run.waiting_for, awaited.items)


async def check_conditions(ctx: Context, job: str, body: CheckRequest) -> CheckResult:
    """Check a job's conditions for a business date now, without starting a run."""
    day = parse_business_date(body.business_date) if body.business_date is not None else None
    result: CheckResult = await ctx.app.router.ask(CheckNow(ctx.who.tenant, job, day, normalise(body.variables)))
    return result


async def try_connection(ctx: Context, name: str, query: ConnectionTestQuery) -> ConnectionTestResult:
    """Log in from an executor. A connection that does not work gets 200 too, with `ok` false and the cause."""
    result: ConnectionTestResult = await ctx.app.router.ask(TryConnection(ctx.who.tenant, name, query.pool))
    return result
