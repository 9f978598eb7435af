"""A rerun walks the flow from its start. At each visit that it keeps, it sets what that visit set, and passes on."""

from typing import Any

from batonflow.engine.machine.listening import listen_for_handlers
from batonflow.engine.machine.state import Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.machine.stops import ask_for_values
from batonflow.engine.machine.tokens import complete_pass, leave
from batonflow.engine.machine.unset import clear_losers, clear_unfinished
from batonflow.engine.machine.variables import adding, evaluate_outputs, holder_of, holders_of_running, write
from batonflow.engine.plan import Kind
from batonflow.schemas.events import Assigned, Caught, KeptUsed
from batonflow.schemas.runs import KeptWrite


def pass_if_kept(step: Step, visit: Visit) -> bool:
    """Raises BadInput if what the visit added to can no longer be added to."""
    run, place = step.run, visit.rerun_key
    assert run.spec.kept
    if visit.kept is None and (run.kept_used or {}).get(place, 0) < len(run.spec.kept.get(place, ())):
        step.record(KeptUsed(place, visit.id))
        if visit.kept and visit.kept.locals:
            step.record(Assigned(visit.id, visit.kept.locals, "local", "corrected"))
        if visit.kept and visit.kept.caught is not None and visit.caught is None:
            step.record(Caught(visit.id, visit.kept.caught))
    kept = visit.kept
    if kept is None or kept.repeats:
        return False
    if visit.node.handlers:
        listen_for_handlers(step, visit, kept.went_to)
    for each in kept.writes:
        _write_again(step, visit, each)
    doubtful = _clear_again(step, visit, kept.went_to)
    if kept.carried:
        step.record(Assigned(visit.id, kept.carried, "carried"))
    if visit.index is None:
        leave(step, visit, "skipped", kept.went_to)
        if doubtful:  # the boundary that ended it comes first
            ask_for_values(step, run.visits[-len(kept.went_to)], doubtful)
    else:
        complete_pass(step, visit, "skipped", kept.collected, ends_loop=kept.ends_loop)
    return True


def _clear_again(step: Step, visit: Visit, went_to: list[str]) -> list[str]:
    """A repeated pass may have left a value where the earlier run had none to clear."""
    node = visit.node
    if any(each.interrupting and each.id in went_to for each in (*node.catchers, *node.listeners)):
        return clear_unfinished(step, visit)
    if node.kind is Kind.EVENT_GATEWAY and went_to:
        clear_losers(step, visit, step.run.plan.nodes[went_to[0]])
    return []


def _is_overtaken(run: Run, holder: Visit, kept: KeptWrite) -> bool:
    """Parallel visits are passed in another order than they ended in, and the value that was set last must stay."""
    return run.kept_order.get((holder.id, kept.name), 0) > kept.order


def _write_again(step: Step, visit: Visit, kept: KeptWrite) -> None:
    run, name = step.run, kept.name
    if kept.change == "set":
        if not _is_overtaken(run, holder_of(visit, name)[0], kept):
            values, node = (
                step.fit_variables({name: kept.values[0]}),
                kept.node if kept.node in run.plan.nodes else None,
            )
            write(step, visit, values, visit if kept.returned else None, kept.order, node)
        return
    holders = iter(holders_of_running(visit, name))
    revisions = iter(kept.values)

    def revised(names: Any) -> Any:
        value = next(revisions, kept.values[-1])
        return names[name] if _is_overtaken(run, next(holders)[0], kept) else value

    evaluate = adding(name, kept.values[0]) if kept.change == "added" else revised
    for event in evaluate_outputs(step, visit, None, [(name, evaluate)], {name: kept.change}):
        if kept.change == "added" and _is_overtaken(run, run.visits[event.holder], kept):
            continue
        event.order = kept.order if kept.change == "revised" else 0
        step.record(event)
