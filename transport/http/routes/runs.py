"""Starting, listing and reading runs."""

import msgspec
from aiohttp import web

from batonflow.engine.starts import parse_business_date
from batonflow.schemas.errors import NotFound
from batonflow.schemas.messages.runs import ReadRun
from batonflow.schemas.requests import LogQuery, Page, RunsQuery, StartRequest, WaitQuery
from batonflow.schemas.runs import RunSummary, RunView
from batonflow.services.runs import ask_to_start, known_run_id, start_message
from batonflow.storage.tables import runs
from batonflow.storage.tables.logs import read_log
from batonflow.transport.http.routing import Call, route


@route("POST", "/api/v1/jobs/{job}/runs", "operator", RunView)
async def start_run(call: Call, job: str, body: StartRequest, query: WaitQuery) -> msgspec.Raw:
    """Start a run, and reply once it is committed. The same key again returns the same run."""
    if body.at:  # it is read in the job's timezone, and this server may have missed a change
        await call.app.catalog.refresh()
    start = start_message(call.app, call.who.tenant, job, body, call.who.user)
    start.wait = query.wait
    return await ask_to_start(call.app, start)


@route("GET", "/api/v1/runs", "viewer")
async def list_runs(call: Call, query: RunsQuery) -> Page[RunSummary]:
    """Runs, newest first."""
    day = query.business_date and parse_business_date(query.business_date)
    filters = {"tenant": call.who.tenant, "job": query.job, "status": query.status, "business_date": day}
    filters["rerun_of"] = query.rerun_of
    equal = {column: value for column, value in filters.items() if value}
    items = await runs.list_runs(call.app.database, equal, query.cursor, query.limit + 1)
    return Page(items[: query.limit], items[query.limit - 1].id if len(items) > query.limit else None)


@route("GET", "/api/v1/runs/{id}", "viewer", RunView)
async def read_run(call: Call, id: str, query: WaitQuery) -> msgspec.Raw:
    """A run. With `wait`, the reply comes once it is neither pending nor running, or the time is up."""
    view: msgspec.Raw = await call.app.router.ask(ReadRun(known_run_id(id), call.who.tenant, query.wait))
    return view


@route("GET", "/api/v1/runs/{id}/logs", "viewer", "text/plain")
async def read_logs(call: Call, id: str, query: LogQuery) -> web.StreamResponse:
    """What the run's tasks have logged. A heading starts each attempt, except the first of a named node."""
    if not await runs.read_summary(call.app.database, call.who.tenant, known_run_id(id)):
        raise NotFound(f"there is no run {id}")
    response = web.StreamResponse(headers={"Content-Type": "text/plain; charset=utf-8"})
    await response.prepare(call.request)
    previous = None
    async for chunk in read_log(call.app.database, id, query.node):
        if chunk.sequence == 1 and (previous or not query.node):
            gap = "\n" if previous and not previous.content.endswith(b"\n") else ""
            await response.write(f"{gap}== {chunk.node}, attempt {chunk.attempt} ==\n".encode())
        await response.write(chunk.content)
        previous = chunk
    return response
