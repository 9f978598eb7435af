"""Records what a run starts on, in the commit that lets it through its gate."""

from collections.abc import Iterable

import msgspec

from batonflow.actors.admission.polls import Wait
from batonflow.actors.admission.queries import Evaluation
from batonflow.actors.partitions.service import PartitionContext
from batonflow.engine.observations import Observation
from batonflow.schemas.admission import Ticket
from batonflow.schemas.conditions import FtpFileCondition, JobCondition, LocalFileCondition, with_after
from batonflow.schemas.messages.admission import WatchFiles
from batonflow.schemas.messages.correlation import NoteConditionMet
from batonflow.schemas.messages.runs import RunChanged
from batonflow.services.conditions.jobs import AwaitedJob, awaited_job
from batonflow.storage.tables.inputs import RUN_INPUT, SUPERSEDING_RUN


def waived_jobs(run: RunChanged, ticket: Ticket) -> list[AwaitedJob]:
    """A resumed run went without them when it first started."""
    if ticket.resumed or not (ticket.waived_after or ticket.waived_conditions):
        return []
    on_jobs = (
        each
        for each in with_after(ticket.waived_after, ticket.waived_conditions).values()
        if isinstance(each, JobCondition)
    )
    return [awaited_job(each, run.business_date)._replace(is_waived=True) for each in on_jobs]


def record_used(context: PartitionContext, run: RunChanged, observations: Iterable[Observation]) -> None:
    for used in (used for each in observations for used in each.used):
        context.committer.batch.put(RUN_INPUT, (run.run_id, *used, run.tenant, run.business_date))


def record_inputs(context: PartitionContext, partition: int, run: RunChanged, work: Wait | Evaluation) -> None:
    observations = work.observations()
    if isinstance(work, Evaluation) or not work.has_place_gate:  # the last check of its jobs is the one that counts
        record_used(context, run, observations.values())
        # A first run has superseded nothing, and its row would slow every later look at the date.
        for run_id in filter(None, (each.only_run for each in observations.values())):
            context.committer.batch.delete(SUPERSEDING_RUN, run_id)
    if isinstance(work, Wait):
        for name, condition in work.conditions.items():
            if isinstance(condition, FtpFileCondition | LocalFileCondition):
                files, listing = work.polls[name].check.target, msgspec.to_builtins(observations[name].files)
                where = files.path, files.flag, None if files.connection else work.host
                watch = WatchFiles(run.tenant, run.job, run.run_id, run.business_date, name, condition, *where, listing)
                context.outbox.enqueue(partition, watch)
            elif message := observations[name].message:
                awaited = work.polls[name].check.target
                note = NoteConditionMet(run.tenant, awaited.name, awaited.key, message, run.run_id, run.job, name)
                context.outbox.enqueue(partition, note)
