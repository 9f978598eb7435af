"""Reruns: new runs, linked to an earlier one, with its business date."""

import secrets

import msgspec

from engine.machine.reruns import Rerun, plan_rerun
from engine.machine.state import Run
from schemas.errors import BadInput, Conflict, NotFound
from schemas.events import decode_events
from schemas.messages.runs import StartRun
from schemas.requests import Repeat, RerunPreview, RerunQuery, RerunRequest, WaitQuery
from schemas.runs import LIVE, RunView
from schemas.values import normalise
from transport.api.routes.runs import known_run_id, seal_secrets
from transport.api.routing import Call, route
from transport.store.loading import load_run
from transport.store.runs import read_journals, read_summary


async def _plan(call: Call, id: str, from_node: str | None) -> tuple[Run, Rerun]:
    database = call.services.database
    found = await read_summary(database, call.who.tenant, known_run_id(id))
    rows = found and (await read_journals(database, [id])).get(id)
    if not rows:
        raise NotFound(f"there is no run {id}")
    run = await load_run(id, rows, call.services.plans)
    if run.status in LIVE:
        raise Conflict(f"cannot rerun: the run is {run.status}. Let it end, or terminate it")
    return run, plan_rerun(run, [event for row in rows for event in decode_events(row[2])], from_node)


@route("GET", "/api/v1/runs/{id}/rerun", "viewer")
async def preview_rerun(call: Call, id: str, query: RerunQuery) -> RerunPreview:
    """The outside effects that a rerun would make happen again, and the nodes whose results it would keep."""
    _, rerun = await _plan(call, id, query.from_node)
    repeats = [
        Repeat(node.id, node.name, node.task.node_type if node.task else node.tag, times)
        for node, times in rerun.repeats.items()
    ]
    return RerunPreview(repeats, rerun.kept_nodes)


@route("POST", "/api/v1/runs/{id}/rerun", "operator", RunView)
async def rerun(call: Call, id: str, body: RerunRequest, query: WaitQuery) -> msgspec.Raw:
    """Run it again as a new, linked run: all of it, or from one node, keeping the results before that."""
    if body.latest and body.from_node:
        raise BadInput("a rerun from a node uses the earlier run's version of the flow. Leave out `latest` or `from`")
    earlier, plan = await _plan(call, id, body.from_node)
    spec = earlier.spec
    start = StartRun(
        spec.tenant,
        spec.job,
        f"rerun:{id}:{body.key or secrets.token_hex(16)}",
        plan.variables | normalise(body.variables or {}),
        spec.business_date,
        started_by=call.who.user,
        wait=query.wait,
        version=None if body.latest else spec.version,
        host=earlier.host if plan.kept else None,
        rerun_of=id,
        sealed=spec.sealed,
        kept=plan.kept or None,
        folder=earlier.facts()["folder"] if plan.kept else None,
    )
    seal_secrets(call.services, start)
    view: msgspec.Raw = await call.services.router.ask(start)
    return view
