"""Acting on many runs at once, including those to come: a hold may be placed ahead of time, for a business date."""

import asyncio
import secrets

from msgspec.structs import replace

from batonflow.engine.starts import parse_business_date
from batonflow.engine.timestamps import iso
from batonflow.schemas.errors import BadInput, NotFound, Refusal
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.operations import (
    MAX_RUNS_AT_ONCE,
    BulkOutcome,
    BulkReply,
    BulkRequest,
    Hold,
    Holds,
)
from batonflow.schemas.requests import ReasonRequest, RunsQuery
from batonflow.schemas.runs import RunSummary, Status
from batonflow.schemas.sentences import at_field, say
from batonflow.schemas.values import normalise
from batonflow.services.access import rights
from batonflow.services.approvals import add_approvals
from batonflow.services.context import Context
from batonflow.services.four_eyes import MustWait
from batonflow.services.held_nodes import add_decision, may_wait
from batonflow.services.runs import matching_runs, need_run, steer
from batonflow.storage import audit
from batonflow.storage.catalog.kinds import FLOW, HOLDS

_ACTIONS_IN_FLIGHT = 100


async def _matching(ctx: Context, bulk: BulkRequest) -> list[RunSummary]:
    """Final runs can take no action, so they match only when asked for by status."""
    if bulk.runs:
        named = [await need_run(ctx, id) for id in sorted(set(bulk.runs))]
        for run in named:
            rights.need_job(ctx, "operator", run.job)
        return named
    found: list[RunSummary] = []
    statuses: list[Status] = [bulk.status] if bulk.status else ["pending", "running", "failed"]
    for status in statuses:
        query = RunsQuery(job=bulk.job, status=status, business_date=bulk.business_date, failing=bulk.failing)
        found += await matching_runs(ctx, query, MAX_RUNS_AT_ONCE + 1, "operator")
    if len(found) > MAX_RUNS_AT_ONCE:
        raise BadInput(say("more than {most} runs match. Narrow the filter", most=format(MAX_RUNS_AT_ONCE, ",")))
    return sorted(found, key=lambda run: run.id)


async def act_on_many(ctx: Context, body: BulkRequest, *, for_date: bool = False) -> BulkReply:
    """Take one action on every run that matches, oldest first. A run that it does not apply to is left alone."""
    rights.need_action(ctx.who, body.action)
    if bool(body.runs) == bool(body.job or body.status or body.business_date or body.failing):
        raise BadInput(say("give either runs, or at least one of job, status, failing and business_date"))
    if not f"{body.job}".isprintable():
        raise BadInput(at_field("job", say("it holds a control character")))
    if (body.node is None) != (body.action in ("terminate", "resume")):
        raise BadInput(f"{body.action} {'needs a' if body.node is None else 'takes no'} node")
    outcomes = [BulkOutcome(run.id, run.job, run.business_date, run.status) for run in await _matching(ctx, body)]
    request, who = secrets.token_hex(8), ctx.who
    held = MustWait(who.tenant) if may_wait(ctx.app, who.tenant, body.action) else None
    if body.same_messages:
        audit.note("with the same messages")

    async def act(outcome: BulkOutcome) -> None:
        asked = Act(outcome.id, who.tenant, request, body.action, body.node, {}, who.user, body.reason)
        asked.for_date, asked.same_messages, asked.audit = for_date, body.same_messages, audit.current_row()
        try:
            await add_approvals(ctx, asked)
            await (add_decision(ctx.app, held, asked) if held else steer(ctx.app, asked))
        except Refusal as refusal:
            outcome.refusal = str(refusal)

    for start in range(0, 0 if body.dry_run else len(outcomes), _ACTIONS_IN_FLIGHT):
        await asyncio.gather(*map(act, outcomes[start : start + _ACTIONS_IN_FLIGHT]))
    if held and held.decisions:
        raise held
    asked = {field: getattr(body, field) for field in ("action", "node", "job", "status", "failing", "business_date")}
    audit.note(", ".join(f"{field}: {value}" for field, value in asked.items() if value))
    audit.note(f"runs changed: {sum(not outcome.refusal for outcome in outcomes)}")
    return BulkReply(outcomes)


async def list_holds(ctx: Context, job: str) -> Holds:
    """The nodes that are held for coming business dates."""
    ctx.app.catalog.need(FLOW, ctx.who.tenant, job)
    return ctx.app.catalog.get(HOLDS, ctx.who.tenant, job) or Holds()


def _without(holds: Holds, day: str, node: str) -> Holds:
    by_date = {each: [name for name in names if (each, name) != (day, node)] for each, names in holds.by_date.items()}
    details = [each for each in holds.details if (each.business_date, each.node) != (day, node)]
    return Holds({each: names for each, names in by_date.items() if names}, details)


def _with(holds: Holds, hold: Hold) -> Holds:
    day, others = hold.business_date, _without(holds, hold.business_date, hold.node)
    by_date = {**others.by_date, day: sorted([*others.by_date.get(day, ()), hold.node])}
    return Holds(dict(sorted(by_date.items())), [*others.details, hold])


async def hold_for_date(ctx: Context, job: str, day: str, node: str, body: ReasonRequest) -> BulkReply:
    """Hold a node in every run for a business date: those to come, and those that the reply lists with no refusal."""
    tenant, day, catalog = ctx.who.tenant, parse_business_date(day), ctx.app.catalog
    hold = Hold(day, node, ctx.who.user, normalise(body.reason), iso(ctx.app.clock.now()))
    async with catalog.change() as change:
        plan = await ctx.app.plans.get(tenant, job, change.need(FLOW, tenant, job).version)
        if node not in plan.nodes:
            raise NotFound(say("the flow has no node {node}", node=node))
        if not plan.names(node):
            raise BadInput(
                say(
                    "{node} is not an id that the step was given, so an edit could move the hold to another step. "
                    "Give the step an id, or hold an earlier step that has one, or start",
                    node=node,
                )
            )
        change.put(HOLDS, tenant, job, _with(change.get(HOLDS, tenant, job) or Holds(), hold))
    bulk = BulkRequest(action="hold", node=node, job=job, business_date=day, reason=body.reason)
    reply = await act_on_many(ctx, bulk, for_date=True)
    if refused := {run.id: run.refusal for run in reply.items if run.refusal}:
        async with catalog.change() as change:
            if hold in (holds := change.get(HOLDS, tenant, job) or Holds()).details:  # unless it is released by now
                change.put(HOLDS, tenant, job, _with(holds, replace(hold, refused=refused)))
    return reply


async def release_for_date(ctx: Context, job: str, day: str, node: str, body: ReasonRequest) -> BulkReply:
    """Release a node that was held for a business date, in the runs that have started too."""
    tenant, day = ctx.who.tenant, parse_business_date(day)
    async with ctx.app.catalog.change() as change:
        change.need(FLOW, tenant, job)
        holds = change.get(HOLDS, tenant, job) or Holds()
        if node not in holds.by_date.get(day, ()):
            raise NotFound(say("{node} is not held for {day}", node=node, day=day))
        change.put(HOLDS, tenant, job, _without(holds, day, node))
    bulk = BulkRequest(action="release", node=node, job=job, business_date=day, reason=body.reason)
    return await act_on_many(ctx, bulk, for_date=True)
