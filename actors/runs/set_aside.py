"""Terminates a run that is set aside. Its journal cannot take the news, so only its row says that it has ended."""

from collections import Counter
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from batonflow.actors.partitions.service import PartitionContext
from batonflow.engine.machine.state import Run
from batonflow.engine.machine.view import view_of
from batonflow.schemas.errors import Conflict, NotFound, Refusal, Unavailable
from batonflow.schemas.messages.base import Message, partition_of_run
from batonflow.schemas.messages.resources import ReleaseResources
from batonflow.schemas.messages.runs import ANY_VISIT, Act, ChildChanged, ReadRun, RunChanged
from batonflow.schemas.messages.tasks import Heartbeat
from batonflow.schemas.runs import FINAL, Failure, RunView, VisitState, VisitView
from batonflow.schemas.sentences import say
from batonflow.schemas.values import encode_json
from batonflow.storage.audit import AUDIT, row_of_action
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.replaying import Stored
from batonflow.storage.tables import runs
from batonflow.storage.tables.promises import PROMISE
from batonflow.storage.tables.resource_claims import claim_numbers_of

_LAST_TURN = 2**31  # later than any change of status that the run has told of
# The outcome of work that was under way has not been stored.
_ENDED_AS: dict[VisitState, VisitState] = {
    "running": "unknown",
    "queued": "cancelled",
    "waiting": "cancelled",
    "held": "cancelled",
}


def is_termination(message: Message) -> bool:
    """Only a person may decide it, since what the run's tasks have done is not known."""
    return type(message) is Act and message.action == "terminate" and bool(message.user)


async def terminate(context: PartitionContext, act: Act) -> Refusal | None:
    """Return once that is committed. The caller must keep the run from being loaded meanwhile."""
    database, id, now = context.app.database, act.run_id, context.app.clock.now()
    run = await runs.read_row(database, id)
    if run is None or run["tenant"] != act.tenant:
        return NotFound(say("there is no run {run_id}", run_id=id))
    if run["status"] in FINAL:
        return Conflict(say("the run is {value} and can no longer change", value=say(run["status"])))
    cause = f"terminated by {act.user} while it was set aside" + (f": {act.reason}" if act.reason else "")
    run |= {"status": "terminated", "ended_at": now, "error": cause, "gate": None, "wake_at": None}
    row = tuple((run | {"troubles": 0, "needs_person": 0}).values())
    if reason := await context.refusals.reason_to_refuse(runs.RUN, row):
        return Refusal(say("the run cannot be stored. {reason}", reason=reason))
    news: list[Message] = [RunChanged(act.tenant, run["job"], id, _LAST_TURN, now, "terminated", run["business_date"])]
    news += [ReleaseResources(act.tenant, id, number) for number in await claim_numbers_of(database, id)]
    for child in await runs.unfinished_children(database, id, run["root"] or id):
        news.append(Act(child, act.tenant, act.request, "terminate", user=act.user, reason=f"run {id} was terminated"))
    if run["parent"]:
        error = Failure("terminated", cause)
        news.append(ChildChanged(run["parent"], ANY_VISIT, id, _LAST_TURN, "terminated", error, unresolved="unknown"))
    if (partition := partition_of_run(id)) not in context.owned:
        return Unavailable(say("the partition has moved to another server"))
    context.committer.batch.put(runs.RUN, row)
    context.committer.batch.delete(PROMISE, id, run["job"])
    if act.audit:
        context.committer.batch.put(AUDIT, row_of_action(act.audit, act, run["job"], run["business_date"]))
    for message in news:
        context.outbox.enqueue(partition, message)
    await context.committer.flushed()
    return None


async def answer_for_terminated(context: PartitionContext, message: Any) -> Any:
    """What the run's actor would say, had it one."""
    if type(message) is Heartbeat:
        return False  # which stops the task
    summary = None
    if isinstance(message, ReadRun | Act):
        summary = await runs.read_summary(context.app.database, message.tenant, message.run_id)
    if summary is None:  # senders take this answer as final
        return NotFound(say("there is no run {run_id}", run_id=message.run_id))
    if isinstance(message, Act) and message.action != "terminate":
        return Conflict(say("the run is {value} and can no longer change", value=say("terminated")))
    lost: dict[str, Any] = {"variables": {}, "children": [], "nodes": [], "holds": [], "actions": []}
    view = RunView(**asdict(summary), **lost, started_by=None, revision=0, error_code="terminated")
    if loaded := await _load_if_readable(context, message.run_id):
        run, stored = loaded
        last = await context.app.journals.in_slices(lambda: view_of(run, stored.sequence))
        view = replace(
            last, **asdict(summary), error_code="terminated", awaited=None, nodes=list(map(_ended, last.nodes))
        )
        view.wording = msgspec.UNSET  # that of an earlier error
        view.visit_counts = last.visit_counts and {
            node: _ended_counts(each) for node, each in last.visit_counts.items()
        }
    return msgspec.Raw(encode_json(view))


async def _load_if_readable(context: PartitionContext, run_id: str) -> tuple[Run, Stored] | None:
    try:
        return await context.app.journals.load(run_id)
    except StoreDown:
        raise
    except Exception:
        return None


def _ended(visit: VisitView) -> VisitView:
    state = _ENDED_AS.get(visit.state, visit.state)
    return replace(visit, state=state, allowed_actions=[], waiting_for=None, due_at=None)


def _ended_counts(counts: dict[VisitState, int]) -> dict[VisitState, int]:
    ended: Counter[VisitState] = Counter()
    for state, count in counts.items():
        ended[_ENDED_AS.get(state, state)] += count
    return dict(ended)
