"""The places in a parallel loop. A pass that has failed gives its place up, and needs one again to be retried."""

from collections.abc import Iterator

from batonflow.engine.machine.state import Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.time_limits import holds_back, timed_out_around
from batonflow.schemas.events import PlaceChanged, StateChanged


def has_free_place(visit: Visit) -> bool:
    state, loop = visit.loop, visit.node.loop
    assert state and loop
    return len(visit.inside) - len(state.placeless) < (1 if loop.sequential else loop.width)


def free_places(step: Step, visit: Visit) -> None:
    """Each parallel pass around the visit gives its place up, if only a person can move it on."""
    for at in (timed_out_around(visit) or visit).outwards():  # inside that, no further pass is to begin
        if not _has_failed(at):
            return
        if at.is_parallel_pass and not _is_placeless(at):
            assert at.scope
            step.record(PlaceChanged(at.id, "freed"))
            step.review.append(at.scope)


def _has_failed(visit: Visit, timed_out: bool = False) -> bool:
    if visit.state != "open" or (visit.stop and not visit.cut) or not visit.inside:
        return visit.state == "failed"
    timed_out = timed_out or bool(visit.timed_out)
    if (loop := visit.loop) and visit.node.loop and not (visit.node.loop.sequential or timed_out):
        return len(loop.placeless) == len(visit.inside) and not loop.queue and (loop.cut or loop.started == loop.total)
    return all(inner.state == "joining" or _has_failed(inner, timed_out) for inner in visit.inside.values()) and any(
        inner.state != "joining" for inner in visit.inside.values()
    )


def _is_placeless(visit: Visit) -> bool:
    return bool(visit.scope and visit.scope.loop and visit.id in visit.scope.loop.placeless)


def may_begin(step: Step, visit: Visit) -> bool:
    return not holds_back(step, visit) and take_places(step, visit)


def take_places(step: Step, visit: Visit, *, may_wait: bool = True) -> bool:
    """Get a place for each pass around the visit that has none. If one must wait, park the visit and return False."""
    for at in reversed([at for at in visit.outwards() if _is_placeless(at)]):
        assert at.scope
        if may_wait and not has_free_place(at.scope):
            step.record(PlaceChanged(at.id, "wanted"))
            step.record(StateChanged(visit.id, "parked"))
            return False
        step.record(PlaceChanged(at.id, "taken"))
    return True


def give_place(step: Step, waiting: Visit) -> None:
    step.record(PlaceChanged(waiting.id, "taken"))
    for visit in list(_parked_in(waiting)):
        step.record(StateChanged(visit.id, "ready"))


def _parked_in(visit: Visit) -> Iterator[Visit]:
    if visit.state == "parked":
        yield visit
    for inner in visit.inside.values():
        yield from _parked_in(inner)
