"""Multi-instance activities: one visit for the whole loop, and one inside it for each pass."""

import hashlib
from typing import Any

from batonflow.engine.machine.names import names_at
from batonflow.engine.machine.places import give_place, has_free_place
from batonflow.engine.machine.state import LoopState, Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.tokens import finish
from batonflow.engine.machine.variables import publish_passes
from batonflow.engine.plan import Loop, Scope
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import Entered, LoopOpened, StateChanged
from batonflow.schemas.limits import MAX_LOOP_ITEMS
from batonflow.schemas.sentences import say
from batonflow.schemas.values import as_text, encode_json, normalise


def digest_of(loop: LoopState) -> str:
    return hashlib.sha256(encode_json([loop.total, loop.items])).hexdigest()


def open_loop(step: Step, visit: Visit) -> None:
    assert visit.node.loop
    if visit.loop is None:  # else this is a retry after its passes, which never repeat
        total, items = read_passes(visit.node.loop, names_at(step.run, visit))
        if visit.kept and visit.kept.items not in (None, digest_of(LoopState(total, items))):
            raise BadInput(
                say("its list is not the earlier run's, whose results this rerun keeps. Rerun from this node")
            )
        step.record(LoopOpened(visit.id, total, items))
    step.record(StateChanged(visit.id, "open"))
    step.review.append(visit)


def read_passes(loop: Loop, names: Scope) -> tuple[int, list[Any] | None]:
    if loop.count:
        return loop.count(names), None
    assert loop.items
    items = normalise(loop.items(names))
    if not isinstance(items, list):
        raise BadInput(say("the loop needs a list, and got {items}", items=as_text(items)[:80] or "nothing"))
    if (total := len(items)) > MAX_LOOP_ITEMS:
        raise BadInput(
            say(
                "the loop has {total} passes, and the limit is {most}",
                total=format(total, ","),
                most=format(MAX_LOOP_ITEMS, ","),
            )
        )
    return total, items


def advance_loop(step: Step, visit: Visit) -> None:
    state, loop = visit.loop, visit.node.loop
    assert state and loop
    while state.queue and has_free_place(visit):
        give_place(step, next(iter(state.queue.values())))
    while not state.cut and state.started < state.total and has_free_place(visit):
        step.record(Entered(step.now, visit.node.id, visit.id, state.started))
    if not visit.inside:
        publish_passes(step, visit)
        values = map(state.collected.get, range(state.started))
        finish(step, visit, None, {loop.collect_into: list(values)} if loop.collect_into else None)
