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
from batonflow.services.runs import need_run
from batonflow.transport.http.routing import Call, route


@route("GET", "/api/v1/runs/{id}/conditions", "viewer")
async def read_awaited(call: Call, id: str) -> AwaitedList:
    """What a pending run waits for, when each thing was last checked, and what was seen."""
    run = await need_run(call, id)
    if run.waiting_for in (None, "start_time"):
        return AwaitedList(run.waiting_for, [])
    awaited: AwaitedList = await call.app.router.ask(ReadAwaited(call.who.tenant, run.job, id))
    return AwaitedList(awaited.gate or run.waiting_for, awaited.items)


@route("POST", "/api/v1/jobs/{job}/conditions/check", "operator")
async def check_conditions(call: Call, job: str, body: CheckRequest) -> CheckResult:
    """Check a job's conditions for a business date now, without starting a run."""
    day = parse_business_date(body.business_date) if body.business_date is not None else None
    result: CheckResult = await call.app.router.ask(CheckNow(call.who.tenant, job, day, normalise(body.variables)))
    return result


@route("POST", "/api/v1/connections/{name}/test", "operator")
async def try_connection(call: Call, name: str, query: ConnectionTestQuery) -> ConnectionTestResult:
    """Log in from an executor. A connection that does not work gets 200 too, with `ok` false and the cause."""
    result: ConnectionTestResult = await call.app.router.ask(TryConnection(call.who.tenant, name, query.pool))
    return result
