"""The jobs and runs that a redo starts through the messages that its runs send."""

from collections.abc import Collection

from batonflow.engine.machine.reach import called_job
from batonflow.engine.plan import Kind
from batonflow.schemas.days import DatedJob
from batonflow.schemas.triggers import MessageTrigger
from batonflow.services.app import App
from batonflow.storage.catalog.kinds import FLOW
from batonflow.storage.tables.promises import called_by, started_by, unstored_senders

UNSTARTED, COMING = "unstarted", "coming"  # in place of a run


async def jobs_started_by(app: App, tenant: str, job: str, run_ids: Collection[str]) -> set[str]:
    """Those for which its present flow may send a message, or a job that it calls or that these runs have called."""
    if not app.message_uses.has_triggers(tenant):
        return set()
    seen = {job, *(await called_by(app.database, run_ids)).values()}
    unread, started = sorted(seen), set[str]()
    while unread:
        if not (flow := app.catalog.get(FLOW, tenant, name := unread.pop())):
            continue
        for node in (await app.plans.get(tenant, name, flow.version)).nodes.values():
            if node.kind is Kind.SEND and node.message:
                started.update(each for each, _ in app.message_uses.triggers(tenant, node.message.name))
            elif (callee := called_job(node)) and callee not in seen:
                seen.add(callee)
                unread.append(callee)
    return started


async def runs_started_by(app: App, tenant: str, senders: Collection[str], of: DatedJob) -> set[str]:
    """Also COMING if a message has yet to start its run, and UNSTARTED if one should have and did not."""
    triggers = app.graph.job(tenant, of.job).triggers.values()
    names = {" ".join(each.message.split()) for each in triggers if isinstance(each, MessageTrigger)}
    found, unread = set[str](), set(senders)
    while unread:  # the job may start further runs of itself
        unread |= (await called_by(app.database, unread)).keys()
        # The reads follow a message's way, so one that moves on meanwhile is never missed.
        if unread & await unstored_senders(app.database, tenant, of.job, of.business_date):
            found.add(COMING)
        rows = await started_by(app.database, unread, of.job)
        new = {(run or COMING) if trigger else UNSTARTED for name, trigger, run in rows if trigger or name in names}
        unread = new - found - {COMING, UNSTARTED}
        found |= new
    return found
