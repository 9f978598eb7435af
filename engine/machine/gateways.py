"""Joins. As in Camunda 7, a join counts the tokens that have arrived, whichever flow each came by."""

from batonflow.engine.machine.state import Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.tokens import move_on
from batonflow.engine.plan import Kind, Node
from batonflow.schemas.events import Assigned, Left, StateChanged


def arrive(step: Step, visit: Visit) -> None:
    node, scope = visit.node, visit.scope
    assert scope
    if node.incoming <= 1:
        move_on(step, visit)
        return
    step.record(StateChanged(visit.id, "joining"))
    _try_join(step, scope, node)
    if step.run.incident_count:  # its pass may now wait only for a branch that has failed
        step.review.append(scope)


def review_joins(step: Step, scope: Visit) -> None:
    """A token has moved, so an inclusive join may have nothing left to wait for."""
    for node in [node for node in scope.joins if node.kind is Kind.INCLUSIVE]:
        _try_join(step, scope, node)


def _try_join(step: Step, scope: Visit, node: Node) -> None:
    arrived = scope.joins[node]
    if len(arrived) < node.incoming and (node.kind is Kind.PARALLEL or _more_can_come(scope, node)):
        return
    *others, last = arrived[: node.incoming]
    for visit in others:
        if visit.carried:
            step.record(Assigned(last.id, visit.carried, "carried"))
        step.record(Left(step.now, visit.id))
    move_on(step, last)


def _more_can_come(scope: Visit, join: Node) -> bool:
    return any(
        visit.state in ("ready", "held", "parked", "listening") if visit.node is join else visit.node in join.upstream
        for visit in scope.inside.values()
    )
