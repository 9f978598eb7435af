"""What people decide in place of a run's conditions, or of a job's run."""

import contextlib
import secrets

import msgspec

from batonflow.engine.dependencies import deciding_outcome, standing_successes
from batonflow.engine.starts import parse_business_date
from batonflow.engine.timestamps import id_prefix
from batonflow.schemas.days import Mark, MarkDoneRequest, Marks
from batonflow.schemas.errors import BadInput, Conflict, NotFound
from batonflow.schemas.messages.admission import AcceptRuns
from batonflow.schemas.messages.runs import Act
from batonflow.schemas.requests import ActionRequest, Done, ReasonRequest
from batonflow.schemas.sentences import say
from batonflow.schemas.triggers import MessageTrigger
from batonflow.services.app import App
from batonflow.services.approvals import check_override
from batonflow.services.context import Context
from batonflow.services.following import follower_starts
from batonflow.services.runs import take_action
from batonflow.services.upstream import read_upstream
from batonflow.storage import audit
from batonflow.storage.catalog.kinds import JOB, MARKS
from batonflow.storage.tables.inputs import flags_of

MOST_MARKS = 1000  # of one job. The oldest gives way


async def waive_condition(ctx: Context, id: str, name: str, body: ReasonRequest) -> msgspec.Raw:
    """This run stops waiting for one condition. An entry of `after` is a condition that is named after its job."""
    return await take_action(ctx, id, "waive", name, ActionRequest(reason=body.reason), 0)


async def withdraw_run(app: App, tenant: str, run_id: str, user: str, reason: str) -> None:
    """End a run as skipped, or raise Conflict if it has begun or ended."""
    await app.router.ask(Act(run_id, tenant, secrets.token_hex(8), "withdraw", user=user, reason=reason))


async def mark_done(ctx: Context, job: str, body: MarkDoneRequest) -> Done:
    """The date counts as succeeded without a run, and a pending run ends. A flagged success is accepted as it is."""
    app, tenant, day = ctx.app, ctx.who.tenant, parse_business_date(body.business_date)
    definition = app.catalog.need(JOB, tenant, job)
    await check_override(ctx, job, day, "marking the date done")
    now = app.clock.now()  # before the look, so that the mark covers no run that starts after it
    upstream = await read_upstream(app, tenant, day, job)
    own = [run for run in upstream.runs.values() if not run.parent]
    if running := next((run for run in own if run.status == "running"), None):
        raise Conflict(
            say("cannot mark {day} done: run {id} is running. Let it end, or terminate it", day=day, id=running.id)
        )
    covered = upstream.newest and f"{upstream.newest}~", upstream.mark.id if upstream.mark else ""
    missed = (f"{each.id}~" for each in upstream.missed)
    mark = Mark(max(id_prefix(now), *covered, *missed), now, ctx.who.user, body.reason)
    pending = [run.id for run in own if run.status == "pending"]
    for id in pending:
        await withdraw_run(app, tenant, id, mark.user, str(mark))
    outcomes = await upstream.outcomes(calls=True)
    accepted = await _accept(app, tenant, job, [each.run_id for each in standing_successes(outcomes)])
    outcome = deciding_outcome(outcomes)
    if accepted and not pending and outcome and outcome.succeeded:
        return Done()
    async with app.catalog.change() as change:
        marks = (change.get(MARKS, tenant, job) or Marks()).by_date | {day: mark}
        change.put(MARKS, tenant, job, Marks(dict(list(marks.items())[-MOST_MARKS:])))
        audit.note(f"job {job}: marked done for {day}")
    for run in (await read_upstream(app, tenant, day, job)).runs.values():
        is_new_work = isinstance(definition.triggers.get(run.trigger or ""), MessageTrigger) and not definition.once
        if run.status == "pending" and not (run.parent or is_new_work):  # it came meanwhile
            with contextlib.suppress(Conflict):
                await withdraw_run(app, tenant, run.id, mark.user, str(mark))
    for start in follower_starts(app, tenant, job, day, starters=(mark.user,)) if body.dependants else ():
        with contextlib.suppress(BadInput, Conflict, NotFound):  # as for a follower that is disabled
            await app.router.ask(start)
    return Done()


async def _accept(app: App, tenant: str, job: str, run_ids: list[str]) -> bool:
    """Return whether any of them had a flag."""
    flags = await flags_of(app.database, tenant, run_ids)
    flagged = [id for id in run_ids if id in flags.newest_cause]
    if flagged:
        await app.router.ask(AcceptRuns(tenant, job, flagged, max(flags.newest_cause[id] for id in flagged)))
    for id in flagged:
        audit.note(f"run {id}: accepted as it is")
    return bool(flagged)
