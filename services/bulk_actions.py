"""Acting on many runs at once."""

import asyncio
import secrets

from batonflow.schemas.errors import BadInput, Refusal
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.operations import MAX_RUNS_AT_ONCE, BulkOutcome, BulkReply, BulkRequest
from batonflow.schemas.requests import RunsQuery
from batonflow.schemas.runs import RunSummary, Status
from batonflow.services.context import Context
from batonflow.services.runs import matching_runs, steer
from batonflow.storage import audit

_ACTIONS_IN_FLIGHT = 100


async def _matching(ctx: Context, bulk: BulkRequest) -> list[RunSummary]:
    """Final runs can take no action, so they match only when asked for by status."""
    found: list[RunSummary] = []
    statuses: list[Status] = [bulk.status] if bulk.status else ["pending", "running", "failed"]
    for status in statuses:
        query = RunsQuery(job=bulk.job, status=status, business_date=bulk.business_date)
        found += await matching_runs(ctx, query, MAX_RUNS_AT_ONCE + 1)
    if len(found) > MAX_RUNS_AT_ONCE:
        raise BadInput(f"more than {MAX_RUNS_AT_ONCE:,} runs match. Narrow the filter")
    return sorted(found, key=lambda run: run.id)


async def act_on_many(ctx: Context, body: BulkRequest, *, for_date: bool = False) -> BulkReply:
    """Take one action on every run that matches, oldest first. A run that it does not apply to is left alone."""
    if not (body.job or body.status or body.business_date):
        raise BadInput("give at least one of job, status and business_date")
    if not f"{body.job}".isprintable():
        raise BadInput("job: it holds a control character")
    if (body.node is None) != (body.action in ("terminate", "resume")):
        raise BadInput(f"{body.action} {'needs a' if body.node is None else 'takes no'} node")
    outcomes = [BulkOutcome(run.id, run.job, run.business_date, run.status) for run in await _matching(ctx, body)]
    request, who = secrets.token_hex(8), ctx.who

    async def act(outcome: BulkOutcome) -> None:
        asked = Act(outcome.id, who.tenant, request, body.action, body.node, {}, who.user, body.reason)
        asked.for_date = for_date
        try:
            await steer(ctx.app, asked)
        except Refusal as refusal:
            outcome.refusal = str(refusal)

    for start in range(0, 0 if body.dry_run else len(outcomes), _ACTIONS_IN_FLIGHT):
        await asyncio.gather(*map(act, outcomes[start : start + _ACTIONS_IN_FLIGHT]))
    asked = {field: getattr(body, field) for field in ("action", "node", "job", "status", "business_date")}
    audit.note(", ".join(f"{field}: {value}" for field, value in asked.items() if value))
    audit.note(f"runs changed: {sum(not outcome.refusal for outcome in outcomes)}")
    return BulkReply(outcomes)
