"""Starting, watching, resuming and cancelling redos."""

import asyncio
import contextlib
import secrets

import msgspec

from batonflow.engine.calendars.spellings import parse_date
from batonflow.engine.schedules.fields import read_field
from batonflow.engine.starts import parse_business_date
from batonflow.engine.timestamps import id_prefix
from batonflow.schemas.days import Redo, RedoRequest, RedoSummary, RedoView
from batonflow.schemas.errors import BadInput, Conflict, Forbidden, NotFound
from batonflow.schemas.messages.admission import DriveRedo
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.requests import Page, PageQuery, ReasonRequest
from batonflow.schemas.sentences import at_field, say
from batonflow.services.access import rights
from batonflow.services.access.discretion import discreet
from batonflow.services.context import Context
from batonflow.services.old_messages import message_choices, refuse_unchosen
from batonflow.services.paging import first_page
from batonflow.services.redos.planning import BEYOND_RIGHTS, Planner
from batonflow.services.redos.views import view_of
from batonflow.services.replaced_runs import (
    listed_instalments,
    refuse_replaced_redo,
    refuse_unchosen_instalments,
    replaced_in_redo,
)
from batonflow.services.runs import steer
from batonflow.storage import audit
from batonflow.storage.catalog.kinds import JOB
from batonflow.storage.tables import redos as store
from batonflow.storage.tables.runs import statuses_of

_LONGEST_WAIT_SECONDS = 10


async def start_redo(ctx: Context, job: str, body: RedoRequest) -> RedoView:
    """Run the job again for a date, and then all that depends on it, each once and in order."""
    app, tenant, now = ctx.app, ctx.who.tenant, ctx.app.clock.now()
    app.catalog.need(JOB, tenant, job)
    day = parse_business_date(body.business_date)
    through = read_field("through", parse_date, body.through).isoformat() if body.through else day
    if through < day:
        raise BadInput(
            at_field("through", say("{through} is before the business date, {day}", through=through, day=day))
        )
    id = "" if body.dry_run else id_prefix(now) + secrets.token_hex(5)
    redo = Redo(id, tenant, job, day, through, ctx.who.user, body.reason, now, same_messages=body.same_messages)
    redo.latest_messages = body.latest_messages
    planner = Planner(app, redo, body.left_out, rights.job_filter(ctx, "operator"))
    await planner.plan()
    instalments = listed_instalments(planner.instalments)
    repeated = {id: step.business_date for step in redo.steps for id in (*step.repeats, *step.pending)}
    replaced = await replaced_in_redo(app, tenant, [id for step in redo.steps for id in step.repeats])
    if body.dry_run:
        messages = await message_choices(ctx, repeated)
        view = await _shown(ctx, redo)
        return msgspec.structs.replace(view, messages=messages, replaced=replaced, instalments=instalments)
    if not body.same_messages:
        refuse_unchosen_instalments([] if body.latest_messages else instalments)
        refuse_replaced_redo(replaced)
        refuse_unchosen(await message_choices(ctx, repeated))
    accepting = f", accepting {', '.join(body.left_out)}" if body.left_out else ""
    same = ", with the same messages" if body.same_messages else ""
    same += ", with only the latest message of each key" if body.latest_messages else ""
    audit.note(f"redo {id}: {len(redo.steps)} jobs from {day} through {through}{accepting}{same}")
    return await _drive(ctx, redo)


async def _shown(ctx: Context, redo: Redo) -> RedoView:
    view, shown = await view_of(ctx.app, redo), rights.job_filter(ctx)
    view.items = [each for each in view.items if shown(each.job)]
    view.accepted, view.later = ([each for each in jobs if shown(each.job)] for jobs in (view.accepted, view.later))
    view.stops_at = [each for each in view.stops_at if shown(each.job)]
    view.flagged_inputs = [each for each in view.flagged_inputs if shown(each.job)]
    view.error = discreet(ctx, view.error)
    return view


async def _find(ctx: Context, id: str, *, to_steer: bool = False) -> Redo:
    redo = await store.read_redo(ctx.app.database, ctx.who.tenant, id)
    if not rights.on_job(ctx, "viewer", redo.job):
        raise NotFound(f"there is no redo {id}")
    jobs = [redo.job, *(step.job for step in redo.steps if not step.only_waits)]
    if to_steer and not all(map(rights.job_filter(ctx, "operator"), jobs)):
        raise Forbidden(BEYOND_RIGHTS)
    return redo


async def _drive(ctx: Context, redo: Redo) -> RedoView:
    """The redo carries on by itself once it is stored. The reply waits a little, so that it can name the runs."""
    app = ctx.app
    await app.router.ask(DriveRedo(redo.tenant, redo.job, redo))
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_LONGEST_WAIT_SECONDS):
            while await store.is_creating_runs(app.database, redo.id):
                await asyncio.sleep(0.02)
    return await _shown(ctx, await store.read_redo(app.database, redo.tenant, redo.id))


async def list_redos(ctx: Context, query: PageQuery) -> Page[RedoSummary]:
    """Redos, newest first."""
    shown, cursor = rights.job_filter(ctx), query.cursor
    redos: list[Redo] = []
    while len(redos) <= query.limit:
        read = await store.list_redos(ctx.app.database, ctx.who.tenant, cursor, query.limit + 1)
        redos += (redo for redo in read if shown(redo.job))
        if len(read) <= query.limit:
            break
        cursor = read[-1].id
    items = [await _shown(ctx, redo) for redo in redos[: query.limit + 1]]
    summaries = [RedoSummary(*(getattr(item, name) for name in RedoSummary.__struct_fields__)) for item in items]
    return first_page(summaries, query.limit, lambda item: item.id)


async def read_redo(ctx: Context, id: str) -> RedoView:
    """A redo and its runs."""
    return await _shown(ctx, await _find(ctx, id))


async def resume_redo(ctx: Context, id: str, body: ReasonRequest) -> RedoView:
    """Resume its failed runs, and start those that were refused."""
    app, tenant = ctx.app, ctx.who.tenant
    redo = await _find(ctx, id, to_steer=True)
    view = await view_of(app, redo)
    if view.status != "failed":
        raise Conflict(say("cannot resume: the redo is {status}", status=view.status))
    statuses = await statuses_of(
        app.database, [run for item in view.items if item.status == "failed" for run in item.runs]
    )
    failed = [run for run, status in statuses.items() if status == "failed"]
    if not failed and not redo.error:
        raise Conflict(
            say("cannot resume: {error}. Rerun that run, or mark the job done, and the redo goes on", error=view.error)
        )
    may_operate = rights.job_filter(ctx, "operator")
    if not all(may_operate(item.job) for item in view.items if item.status == "failed"):
        raise Forbidden(BEYOND_RIGHTS)
    for run in failed:
        await steer(app, Act(run, tenant, secrets.token_hex(8), "resume", user=ctx.who.user, reason=body.reason))
    return await _drive(ctx, msgspec.structs.replace(redo, error=None, is_waiting=False))


async def cancel_redo(ctx: Context, id: str, body: ReasonRequest) -> RedoView:
    """Its runs that have not started end as skipped. Those that are running carry on."""
    redo = await _find(ctx, id, to_steer=True)
    if (await view_of(ctx.app, redo)).status == "succeeded":
        raise Conflict(say("cannot cancel: the redo has succeeded"))
    return await _drive(ctx, msgspec.structs.replace(redo, cancelled_by=ctx.who.user, error=None, is_waiting=False))
