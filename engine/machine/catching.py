"""Where a token goes when a timer fires or a message comes.

The visit that listens is the event's own, that of the activity with the boundary event, that of the event-based
gateway before the event, or that of the scope around the event subprocess.
"""

from batonflow.engine.machine.approvals import check_arrival
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.stops import ask_for_values, begin_handler, enter_after, fail, failure, hand_over, stop
from batonflow.engine.machine.tokens import finish, leave
from batonflow.engine.machine.unset import clear_losers, clear_unfinished
from batonflow.engine.machine.variables import write
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import Assigned
from batonflow.schemas.values import Variables


def is_listening(run: Run, visit: Visit, event: Node) -> bool:
    return run.status == "running" and not run.ending and can_occur(visit, event)


def can_occur(visit: Visit, event: Node) -> bool:
    if visit.stop or visit.ended_at is not None:
        return False
    if event.handler:
        return not (visit.cut or visit.interrupted_by)
    if event.kind is Kind.BOUNDARY:
        return not (visit.scope and visit.scope.cut)
    return visit.state == "waiting"


def occur(step: Step, visit: Visit, event: Node, variables: Variables | None = None) -> None:
    """`variables` are a message's. A timer has none."""
    if event is visit.node:
        _go_on_with(step, visit, variables)
    elif event.handler:
        begin_handler(step, visit, event.handler, variables)
    elif event.kind is Kind.CAUGHT:
        clear_losers(step, visit, event)
        leave(step, visit, "succeeded", [event.id])
        hand_over(step, variables)
    elif event.interrupting:
        stop(step, visit, event.id, message=variables)
    else:
        enter_after(step, visit, event.id)
        hand_over(step, variables)


def leave_event(step: Step, visit: Visit) -> None:
    """The token is at an event that has already happened."""
    assert visit.scope
    caught = visit.scope.caught if visit.node.handler else visit.caught
    interrupted = visit.scope.scope if visit.node.handler and visit.node.interrupting else None
    if interrupted and (doubtful := clear_unfinished(step, interrupted, visit)):
        ask_for_values(step, visit, doubtful)
    elif visit.node.message:
        _go_on_with(step, visit, caught)
    else:
        finish(step, visit, caught or (visit.locals and visit.locals.get("result")))


def _go_on_with(step: Step, visit: Visit, variables: Variables | None) -> None:
    """A message's variables become the run's, unless the node's outputs choose among them."""
    node = visit.node
    if variables and not node.outputs:
        try:
            values = step.accept_variables(variables)
            check_arrival(step.run, visit, values)
        except BadInput as error:
            fail(step, visit, failure(node, "bad_output", str(error)))
            return
        write(step, visit, values)
        if not node.interrupting:  # the next message must not change what this one's branch sees
            step.record(Assigned(visit.id, values, "carried"))
    finish(step, visit, variables)
