"""Named approvals that lie beyond one run: in the jobs that it calls, in its callers, or in an overridden job."""

import logging

from batonflow.engine.approvals import need_approver, starters_of
from batonflow.engine.machine.approvals import guarded_nodes, kept_by_rerun, resting_on_call
from batonflow.engine.machine.reach import called_job
from batonflow.engine.machine.state import Run
from batonflow.engine.plan import Plan
from batonflow.schemas.errors import Conflict, Refusal, Unavailable
from batonflow.schemas.limits import MAX_CALL_DEPTH
from batonflow.schemas.messages.correlation import DeliverMessage
from batonflow.schemas.messages.runs import CALLERS, Act, ReadRun
from batonflow.schemas.requests import RerunRequest
from batonflow.schemas.runs import Approval, Person, RunSpec, RunSummary
from batonflow.schemas.sentences import say
from batonflow.schemas.values import decode_json
from batonflow.services.app import App
from batonflow.services.context import Context, Principal
from batonflow.services.messaging.router import ReplyTo
from batonflow.services.upstream import read_upstream
from batonflow.storage.catalog.flows import names_approvers
from batonflow.storage.catalog.kinds import FLOW, JOB
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables import runs

log = logging.getLogger(__name__)

_SENT_BY_RUN = "run:"


def person_of(who: Principal) -> Person | None:
    return None if who.account is None else Person(who.account, who.groups)


async def _of_jobs(app: App, tenant: str, jobs: set[str]) -> list[Approval]:
    """In their published flows, and in all that those call by name."""
    found: list[Approval] = []
    seen, waiting = set(jobs), sorted(jobs)
    for job in waiting:  # grows as calls are found
        if flow := app.catalog.get(FLOW, tenant, job):
            plan = await app.plans.get(tenant, job, flow.version)
            found += (Approval(f"{job}/{node.id}", node.approvers) for node in plan.approval_steps)
            waiting += sorted(called := set(filter(None, map(called_job, plan.nodes.values()))) - seen)
            seen |= called
    return found


async def _of_calls(app: App, tenant: str, run_id: str, plan: Plan) -> dict[str, list[Approval]]:
    """By node. A call whose job is an expression counts with the jobs that it has called."""
    calls = {node.id: {called_job(node)} for node in plan.nodes.values() if node.call}
    if by_expression := {id for id, jobs in calls.items() if None in jobs}:
        for visit in decode_json(bytes(await app.router.ask(ReadRun(run_id, tenant))))["nodes"]:
            if visit["id"] in by_expression and visit.get("child"):
                child = await runs.read_summary(app.database, tenant, visit["child"])
                calls[visit["id"]].add(child.job if child else None)
    found = {id: await _of_jobs(app, tenant, set(filter(None, jobs))) for id, jobs in calls.items()}
    return {id: approvals for id, approvals in found.items() if approvals}


async def _of_callers(app: App, tenant: str, parent: str | None) -> list[Approval]:
    jobs = set()
    while caller := parent and await runs.read_summary(app.database, tenant, parent):
        jobs.add(caller.job)
        parent = caller.parent
    return await _of_jobs(app, tenant, jobs)


async def _starters(app: App, run_ids: list[str]) -> set[str]:
    """A run that another run's message started names that run, whose own starters count too."""
    found: set[str] = set()
    for _ in range(MAX_CALL_DEPTH):
        if not run_ids:
            break
        specs = await app.journals.read_specs(run_ids)
        for id in [id for id, spec in specs.items() if spec.gates and not spec.caller]:
            if loaded := await app.journals.load(id):  # the senders of its conditions' messages came later
                specs[id] = loaded[0].spec
        new = {name for spec in specs.values() for name in starters_of(spec)} - found
        found |= new
        run_ids = [name.removeprefix(_SENT_BY_RUN) for name in new if name.startswith(_SENT_BY_RUN)]
    return found


async def add_approvals(ctx: Context, act: Act) -> None:
    """Tell the run what it cannot know itself, so that it can refuse an action that gets round an approver."""
    app, tenant = ctx.app, ctx.who.tenant
    act.person = person_of(ctx.who)
    may_get_round = act.variables or act.action in ("approve", "reject", "skip", "complete", "fire", "waive")
    if not (may_get_round and names_approvers(app.catalog, tenant)):
        return
    if (run := await runs.read_summary(app.database, tenant, act.run_id)) is None:
        return
    if act.action == "waive":
        await _check_waiver(ctx, act, run.job, run.business_date)
        return
    act.also_started_by = tuple(await _starters(app, [run.id]))
    await _add_those_elsewhere(app, tenant, run, act)


async def _add_those_elsewhere(app: App, tenant: str, run: RunSummary, news: Act | DeliverMessage) -> None:
    news.approvals = await _of_calls(app, tenant, run.id, await app.plans.get(tenant, run.job, run.version))
    while news.variables and run.parent and (caller := await runs.read_summary(app.database, tenant, run.parent)):
        plan = await app.plans.get(tenant, caller.job, caller.version)
        guarded = guarded_nodes(plan, await _of_calls(app, tenant, caller.id, plan))
        has_others = [called_job(node) for node in guarded] not in ([], [run.job])  # or its journal is not needed
        loaded = await app.journals.load(caller.id) if has_others else None
        if loaded and (resting := resting_on_call(loaded[0], guarded, run.id)):
            news.approvals.setdefault(CALLERS, []).extend(resting)
            theirs = loaded[0].variables
            news.replaced_above += tuple(name for name, new in news.variables.items() if theirs.get(name, new) != new)
        run = caller


def may_meet_approvals(app: App, tenant: str, news: Act | DeliverMessage) -> bool:
    return bool(news.variables) and names_approvers(app.catalog, tenant)


async def send_with_approvals(app: App, tenant: str, news: Act | DeliverMessage, reply: ReplyTo) -> None:
    """As `Router.send`, for variables that come from outside with no person behind them."""
    try:
        if run := await runs.read_summary(app.database, tenant, news.run_id):
            await _add_those_elsewhere(app, tenant, run, news)
    except Exception as error:  # it must neither go unchecked nor be lost, so it is sent again later
        if not isinstance(error, Refusal | StoreDown):
            log.exception("cannot read the approvals around the run", extra={"run": news.run_id})
        reply(Unavailable(str(error)))
    else:
        app.router.send(news, reply)


async def _check_waiver(ctx: Context, act: Act, job_name: str, day: str) -> None:
    job = ctx.app.catalog.get(JOB, act.tenant, job_name)
    condition = job.job_conditions().get(act.node or "") if job else None
    await check_override(ctx, condition.job if condition else act.node or "", day, "waive", act.run_id)


async def check_override(ctx: Context, job: str, day: str, doing: str, *other_runs: str) -> None:
    """To count a job as done for a date is to give its approvals."""
    app, tenant = ctx.app, ctx.who.tenant
    if names_approvers(app.catalog, tenant) and (approvals := await _of_jobs(app, tenant, {job})):
        starters = await _starters(app, [*(await read_upstream(app, tenant, day, job)).runs, *other_runs])
        need_approver(person_of(ctx.who), approvals, starters, say(doing))


async def check_rerun(ctx: Context, earlier: Run, repeated: set[int], body: RerunRequest) -> None:
    """A rerun asks for each approval again, unless an approver starts it."""
    app, spec = ctx.app, earlier.spec
    if not names_approvers(app.catalog, spec.tenant):
        return
    if not body.latest:
        await _refuse_laxer_version(app, spec, earlier.plan)
    kept = await _of_callers(app, spec.tenant, spec.caller.run_id if spec.caller else None)
    if body.from_node:
        guarded = guarded_nodes(earlier.plan, await _of_calls(app, spec.tenant, earlier.id, earlier.plan))
        kept += kept_by_rerun(earlier, guarded, repeated, body.from_node, bool(body.variables))
    starters = await _starters(app, [earlier.id])
    need_approver(person_of(ctx.who), kept, starters, say("a rerun that does not ask for approval again"))


async def _refuse_laxer_version(app: App, spec: RunSpec, plan: Plan) -> None:
    flow = app.catalog.get(FLOW, spec.tenant, spec.job)
    if flow and flow.version != spec.version:
        today = await _of_plan(app, spec, await app.plans.get(spec.tenant, spec.job, flow.version))
        if today - await _of_plan(app, spec, plan):
            raise Conflict(
                say(
                    "cannot rerun version {version}, which lacks the job's present approvers. Rerun with `latest`",
                    version=spec.version,
                )
            )


async def _of_plan(app: App, spec: RunSpec, plan: Plan) -> set[Approval]:
    called = await _of_jobs(app, spec.tenant, set(filter(None, map(called_job, plan.nodes.values()))))
    return {*called, *(Approval(node.id, node.approvers) for node in plan.approval_steps)}
