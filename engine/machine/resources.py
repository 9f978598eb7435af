"""A task's claim on resources: it is made before the task is queued, and kept for as long as work may be under way."""

from collections.abc import Iterable

from batonflow.engine.machine.state import Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.stops import failure, throw
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import Failed, Left, ResourcesClaimed, ResourcesReleased, StateChanged
from batonflow.schemas.messages.resources import ClaimResources, ReleaseResources

_KEEPING = ("claiming", "queued", "running", "waiting", "unknown")
_CHANGING_STATE = (StateChanged, Failed, Left)


def holds_or_claims(step: Step, visit: Visit, connections: Iterable[str]) -> bool:
    """Return whether the task holds all that it needs now. If not, it waits for that, or has failed."""
    run, spec = step.run, step.run.spec
    assert visit.node.task
    try:
        names = step.world.resources_for(run, visit.node.task.resources, connections)
    except BadInput as error:
        throw(step, visit, failure(visit.node, "unknown_resource", str(error)))
        return False
    if claim := run.resource_claims.get(visit.id):
        if claim.granted and claim.names == names:
            return True
        release(step, visit)  # it never waits for one resource while it holds another
    if not names:
        return True
    step.record(ResourcesClaimed(visit.id, names))
    step.record(StateChanged(visit.id, "claiming"))
    number = run.resource_claims[visit.id].number
    step.outbox.append(ClaimResources(spec.tenant, run.id, number, names, run.share, spec.job, visit.node.id, visit.id))
    return False


def release(step: Step, visit: Visit) -> None:
    run = step.run
    step.outbox.append(ReleaseResources(run.spec.tenant, run.id, run.resource_claims[visit.id].number))
    step.record(ResourcesReleased(visit.id))


def release_unneeded(step: Step, first_event: int) -> None:
    """Release the claims of the visits that the step's events, from this one on, have left with no work."""
    claims = step.run.resource_claims
    for event in step.events[first_event:]:
        if isinstance(event, _CHANGING_STATE) and event.visit in claims:
            visit = step.run.open.get(event.visit)
            if visit is None or not _may_work(visit):
                release(step, step.run.visits[event.visit])


def _may_work(visit: Visit) -> bool:
    """A lost attempt may still be running, so its claim stays for the attempt that replaces it."""
    return visit.state in _KEEPING or (visit.state == "backoff" and visit.attempts[-1].outcome == "lost")
