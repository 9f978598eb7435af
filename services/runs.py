"""Starting, reading and steering runs."""

import contextlib
import secrets

import msgspec

from batonflow.engine.causes import keyed_request
from batonflow.engine.machine.tasks import CALLBACK_TOKEN
from batonflow.engine.names import is_run_id
from batonflow.engine.starts import parse_business_date, parse_start_time_ms
from batonflow.schemas.access import Role
from batonflow.schemas.errors import CheckFirst, Conflict, NotFound, Refusal
from batonflow.schemas.messages.runs import Act, Action, Callback, FindWaitingCall, StartRun
from batonflow.schemas.requests import ActionRequest, CallbackRequest, Page, RunQuery, RunsQuery, StartRequest
from batonflow.schemas.runs import RunSummary
from batonflow.schemas.sentences import say
from batonflow.schemas.values import normalise
from batonflow.services.access import rights
from batonflow.services.app import App
from batonflow.services.approvals import add_approvals
from batonflow.services.called_totals import add_called_totals
from batonflow.services.context import Context
from batonflow.services.flags import add_flags
from batonflow.services.four_eyes import MustWait
from batonflow.services.held_nodes import add_decision, may_wait
from batonflow.services.paging import first_page
from batonflow.services.replaced_runs import refuse_if_replaced
from batonflow.services.reservations import clear_reservations
from batonflow.storage import audit
from batonflow.storage.catalog.kinds import JOB
from batonflow.storage.catalog.parameters import parameters_of, seal_given
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables import runs
from batonflow.storage.tables.logs import append_note

_LONGEST_CAUSE = 1000
_LONGEST_MESSAGE = 8000


def known_run_id(text: str) -> str:
    if not is_run_id(text):
        raise NotFound(say("there is no run {text}", text=text))
    return text


def seal_secrets(app: App, start: StartRun) -> None:
    """Take secrets out of the start's variables, before it travels."""
    if start.variables:
        parameters = parameters_of(app.catalog, start.tenant, start.job)
        if sealed := seal_given(app.vault, parameters, start.variables):
            start.sealed = (start.sealed or {}) | sealed
            start.variables = {name: value for name, value in start.variables.items() if name not in sealed}


def start_message(app: App, tenant: str, job: str, request: StartRequest, user: str) -> StartRun:
    cause = f"key:{request.key}" if request.key else f"once:{secrets.token_hex(16)}"
    start = StartRun(tenant, job, cause, normalise(request.variables) if request.variables else {}, started_by=user)
    seal_secrets(app, start)
    if request.business_date:
        start.business_date = parse_business_date(request.business_date)
    if request.at:
        timezone = job_zone(app.catalog.need(JOB, tenant, job), app.settings.timezone)
        start.scheduled_at = parse_start_time_ms(request.at, timezone)
    return start


async def run_caused_by(app: App, start: StartRun) -> str | None:
    digest = runs.cause_digest(start.tenant, start.job, start.cause)
    return (await runs.runs_caused_by(app.database, [digest])).get(digest)


async def ask_to_start(app: App, start: StartRun) -> msgspec.Raw:
    try:
        view: msgspec.Raw = await app.router.ask(start)
    except NotFound:
        if run_id := await run_caused_by(app, start):
            raise Conflict(
                say("this key started run {run_id}, which retention has since deleted. Use a new key", run_id=run_id)
            ) from None
        raise
    return view


async def start_run(ctx: Context, job: str, body: StartRequest, query: RunQuery) -> msgspec.Raw:
    """Start a run, and reply once it is committed. The same key again returns the same run."""
    if body.at:  # it is read in the job's timezone, and this server may have missed a change
        await ctx.app.catalog.refresh()
    message = start_message(ctx.app, ctx.who.tenant, job, body, ctx.who.user)
    message.wait, message.nodes = query.wait, query.nodes
    return await ask_to_start(ctx.app, message)


async def need_run(ctx: Context, id: str) -> RunSummary:
    run = await runs.read_summary(ctx.app.database, ctx.who.tenant, known_run_id(id))
    if run is None or not rights.on_job(ctx, "viewer", run.job):
        raise NotFound(say("there is no run {id}", id=id))
    return run


async def matching_runs(ctx: Context, query: RunsQuery, most: int, role: Role = "viewer") -> list[RunSummary]:
    day = query.business_date and parse_business_date(query.business_date)
    filters = {"job": query.job, "status": query.status, "business_date": day, "rerun_of": query.rerun_of}
    equal = {"tenant": ctx.who.tenant} | {column: value for column, value in filters.items() if value}
    return await runs.list_runs(
        ctx.app.database, equal, query.cursor, most, failing=query.failing, jobs=rights.jobs_with(ctx, role)
    )


async def list_runs(ctx: Context, query: RunsQuery) -> Page[RunSummary]:
    """Runs, newest first."""
    page = first_page(await matching_runs(ctx, query, query.limit + 1), query.limit, lambda run: run.id)
    await add_flags(ctx, page.items)
    return page


async def take_action(
    ctx: Context, id: str, action: Action, node: str | None, body: ActionRequest, wait: float, key: str | None = None
) -> msgspec.Raw:
    """The request's audit entry is committed together with the change."""
    variables, who = normalise(body.variables or {}), ctx.who
    request = keyed_request(node, key) if key else secrets.token_hex(8)
    act = Act(known_run_id(id), who.tenant, request, action, node, variables, who.user, body.reason, body.visit, wait)
    if body.same_messages:
        act.same_messages = True
        audit.note("with the same messages")
    await add_approvals(ctx, act)
    if may_wait(ctx.app, who.tenant, action):
        await add_decision(ctx.app, held := MustWait(who.tenant), act)
        if held.decisions:
            raise held
    act.audit = audit.current_row()
    return await steer(ctx.app, act)


async def steer(app: App, act: Act) -> msgspec.Raw:
    """Take an action, unless a rerun or a later message's run has taken over the work that it would revive."""
    await refuse_if_replaced(app, act)
    if act.action in ("resume", "retry"):
        await clear_reservations(app, act)
    elif act.action == "complete":
        await add_called_totals(app, act)
    while True:
        try:
            view: msgspec.Raw = await app.router.ask(act)
        except CheckFirst:
            await clear_reservations(app, act)
        else:
            return view


async def call_back(app: App, token: str, outcome: CallbackRequest) -> None:
    """Finish the asynchronous node that was given this token."""
    parts = CALLBACK_TOKEN.fullmatch(token)
    if parts is None:
        raise NotFound(say("no call has this callback token"))
    variables, message = normalise(outcome.variables or {}), (outcome.message or "")[:_LONGEST_MESSAGE]
    await app.router.ask(Callback(parts[1], token, outcome.success, variables, message))


async def log_refusal(app: App, wanted: FindWaitingCall, cause: str) -> None:
    """Tell a waiting node's log why its callback or signal was refused, since few senders read the reply."""
    with contextlib.suppress(Refusal, StoreDown):  # the sender is told in any case
        if call := await app.router.ask(wanted):
            what = "callback" if wanted.token else "signal"
            note = f"A {what} was refused, so the node goes on waiting: {cause[:_LONGEST_CAUSE]}\n"
            await append_note(app.database, wanted.run_id, call.visit, call.attempt, call.node, note)
