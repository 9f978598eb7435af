"""Reading a run from the database, so that looking at it costs its engine nothing."""

import contextlib

import msgspec

from batonflow.engine.machine.rerun_links import request_for
from batonflow.engine.machine.state import Run
from batonflow.engine.machine.view import encode_view, views_of
from batonflow.schemas.errors import BadInput, NotFound, Refusal
from batonflow.schemas.messages.runs import NoteRerun, ReadRun, Wake
from batonflow.schemas.requests import Page, RunQuery, VisitsQuery
from batonflow.schemas.runs import LIVE, VisitView
from batonflow.schemas.sentences import say
from batonflow.services.context import Context
from batonflow.services.flags import with_flags
from batonflow.services.messaging.router import ignore
from batonflow.services.paging import first_page
from batonflow.services.runs import known_run_id, need_run
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.replaying import Stored
from batonflow.storage.tables.journals import STRETCH, read_past_visits
from batonflow.storage.tables.runs import read_summary


async def _load(ctx: Context, id: str) -> tuple[Run, Stored]:
    """The caller has checked that it is the tenant's."""
    try:
        loaded = await ctx.app.journals.load(id)
    except (StoreDown, Refusal):
        raise
    except Exception as error:
        raise Refusal(say("run {id} cannot be read: {error}", id=id, error=error)) from error
    if loaded is None:  # retention has just deleted it
        raise NotFound(say("there is no run {id}", id=id))
    if loaded[1].past_visits:  # it is long and has no snapshot, so its engine is to take one
        ctx.app.router.send(Wake(id), ignore)
    return loaded


async def replay_run(ctx: Context, id: str) -> Run:
    """The run as it is stored, without troubling its actor."""
    await need_run(ctx, id)
    return (await _load(ctx, id))[0]


async def read_run(ctx: Context, id: str, query: RunQuery) -> msgspec.Raw:
    """A run. With `wait`, the reply comes once it is neither pending nor running, or the time is up."""
    return await with_flags(ctx, await _read_view(ctx, id, query))


async def _read_view(ctx: Context, id: str, query: RunQuery) -> msgspec.Raw:
    # Whatever goes wrong here, the engine is asked instead: it waits out an outage, and reports a damaged run.
    with contextlib.suppress(StoreDown, Refusal):
        summary = await read_summary(ctx.app.database, ctx.who.tenant, known_run_id(id))
        if summary and summary.status not in LIVE:
            run, stored = await _load(ctx, id)
            if summary.rerun_as and summary.rerun_as not in run.reruns:
                await _tell_of_rerun(ctx, run, summary.rerun_as)
            if run.is_at_rest and run.status == summary.status:
                return msgspec.Raw(encode_view(run, stored.sequence, nodes=query.nodes))
    read = ReadRun(known_run_id(id), ctx.who.tenant, query.wait, nodes=query.nodes)
    view: msgspec.Raw = await ctx.app.router.ask(read)
    return view


async def _tell_of_rerun(ctx: Context, run: Run, rerun_id: str) -> None:
    """A rerun that an earlier version started never told the run that it took over from."""
    rerun = (await _load(ctx, rerun_id))[0]
    asked = request_for(rerun, rerun.created_at)
    if rerun.spec.rerun_of != run.id:  # its node is a parent's
        asked = msgspec.structs.replace(asked, node=None)
    ctx.app.router.send(NoteRerun(run.id, rerun_id, asked), ignore)
    run.reruns = {**run.reruns, rerun_id: True}


async def list_visits(ctx: Context, id: str, query: VisitsQuery) -> Page[VisitView]:
    """All of a run's visits, oldest first. The cursor is the number of the visit to go on after."""
    cursor = query.cursor or "0"
    if not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
        raise BadInput(say("the cursor must be the number of a visit"))
    await need_run(ctx, id)
    run, stored = await _load(ctx, id)
    after, journals = int(cursor), ctx.app.journals
    found: list[VisitView] = []
    for stretch in range((after + 1) // STRETCH, len(run.visits) // STRETCH + 1):
        past = await read_past_visits(ctx.app.database, id, stretch, stored.past_visits) if run.forgotten else []
        views = {view.visit: view for view in past if run.has_forgotten(view.visit)}
        remembered = run.visits[max(1, stretch * STRETCH) : (stretch + 1) * STRETCH]
        views.update((view.visit, view) for view in views_of(run, remembered))
        found += [
            view
            for number, view in sorted(views.items())
            if number > after and query.node in (None, view.id) and query.state in (None, view.state)
        ]
        if len(found) > query.limit:
            break
        await journals.rest_if_due()
    return first_page(found, query.limit, lambda view: view.visit)
