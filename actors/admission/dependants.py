"""What a run's change of status means for the jobs that depend on its job. It all shares the run's commit."""

import secrets

from batonflow.actors.partitions.service import PartitionContext
from batonflow.engine.approvals import starters_of
from batonflow.engine.machine.step import Step
from batonflow.engine.observations import UsedRun
from batonflow.engine.plan import Kind
from batonflow.engine.timestamps import id_prefix
from batonflow.schemas.events import Created, StatusChanged
from batonflow.schemas.messages.admission import LookAgain
from batonflow.schemas.messages.base import partition_of_run
from batonflow.schemas.runs import LIVE
from batonflow.services.following import follower_starts
from batonflow.services.promises import is_started_by_flow, promise_run, wakes_for_dependants
from batonflow.storage.catalog.kinds import MARKS
from batonflow.storage.tables.inputs import (
    ACCEPTED_RUN,
    ANY_DATE,
    DATE_STAMP,
    REPLACED_FILE,
    RUN_INPUT,
    SUPERSEDING_RUN,
)
from batonflow.storage.tables.promises import PROMISE

_NEVER_SUPERSEDED = "~"  # sorts after every run's id


def tell_dependants(context: PartitionContext, step: Step) -> None:
    spec, app = step.run.spec, context.app
    if spec.kept and spec.rerun_of and spec.admission and type(step.events[0]) is Created:
        # What it keeps was made from the earlier run's inputs, so it is outdated whenever that run is.
        kept = UsedRun(spec.job, spec.business_date, 0, spec.rerun_of, _NEVER_SUPERSEDED, 0)
        context.committer.batch.put(RUN_INPUT, (step.run.id, *kept, spec.tenant, spec.business_date))
        _stamp(context, _home_of(context, step), spec.tenant, spec.business_date)
    dependants = app.graph.dependants(spec.tenant, spec.job)
    if is_sent := bool(spec.trigger) and is_started_by_flow(spec):
        if step.run.status not in LIVE:
            context.committer.batch.delete(PROMISE, step.run.id, spec.job)
        elif dependants:
            promise_run(context.committer.batch, step.run.id, spec.tenant, spec.job, spec.business_date)
    if spec.rerun_of and step.run.status == "succeeded" and any(type(event) is StatusChanged for event in step.events):
        _wake_behind_sends(context, step)
    if not dependants or not any(type(event) is StatusChanged for event in step.events):
        return
    run, tenant, job, day = step.run, spec.tenant, spec.job, spec.business_date
    # A message with a key, or from a flow, is new work, unlike a trigger that only fires again.
    supersedes = spec.started_by is not None or spec.caller is not None or spec.message_key is not None or is_sent
    if type(step.events[0]) is Created:
        if supersedes:
            context.committer.batch.put(SUPERSEDING_RUN, (run.id, tenant, day, job, spec.caller and spec.caller.root))
            _stamp(context, _home_of(context, step), tenant, day)
        if not spec.caller and spec.followers is not None:
            step.outbox += follower_starts(app, tenant, job, day, spec.followers, spec.started_by, starters_of(spec))
    if run.status in LIVE and not (supersedes or spec.trigger or run.actions):
        return  # the first run of a follower changes nothing for its dependants until it ends
    step.outbox += wakes_for_dependants(app, tenant, job, day)
    if run.status == "succeeded" and (run.actions or _is_marked(context, tenant, job, day)):
        _stamp(context, _home_of(context, step), tenant, day)  # its dependants may have gone ahead without it
    if run.status == "skipped" and supersedes:
        context.committer.batch.delete(SUPERSEDING_RUN, run.id)
        _stamp(context, _home_of(context, step), tenant, day)
        if any(app.graph.dependants(tenant, name) for name in dependants):
            step.outbox += (LookAgain(home, tenant) for home in range(app.partitions))


def _wake_behind_sends(context: PartitionContext, step: Step) -> None:
    """The runs that its earlier messages started no longer hold up their jobs."""
    spec, app = step.run.spec, context.app
    if any(node.kind in (Kind.SEND, Kind.CALL) for node in step.run.plan.nodes.values()):
        for job in sorted(app.message_uses.triggered_jobs(spec.tenant)):
            step.outbox += wakes_for_dependants(app, spec.tenant, job, spec.business_date)


def accept_runs(context: PartitionContext, partition: int, tenant: str, run_ids: list[str], up_to: str) -> None:
    """Their successes count again, and so do those that were outdated only through them."""
    for id in run_ids:
        context.committer.batch.put(ACCEPTED_RUN, (id, up_to))
        context.committer.batch.delete(REPLACED_FILE, id)
    _stamp(context, partition, tenant, ANY_DATE)
    for home in range(context.app.partitions):
        context.outbox.enqueue(partition, LookAgain(home, tenant))


def _is_marked(context: PartitionContext, tenant: str, job: str, day: str) -> bool:
    marks = context.app.catalog.get(MARKS, tenant, job)
    return marks is not None and day in marks.by_date


def _home_of(context: PartitionContext, step: Step) -> int:
    return partition_of_run(step.run.id) % context.app.partitions


def _stamp(context: PartitionContext, partition: int, tenant: str, day: str) -> None:
    """Servers then work out afresh which runs of the date are outdated."""
    stamp = id_prefix(context.app.clock.now()) + secrets.token_hex(8)
    context.committer.batch.put(DATE_STAMP, (tenant, day, partition, stamp))
