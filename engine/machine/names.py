"""The names in reach of an expression at a visit."""

from typing import Any

from engine.machine.state import Run, Visit
from schemas.values import Variables

_FEW_VARIABLES = 30  # a copy of so few costs less than one look-up through Names


class Names(dict[str, Any]):
    """Its own entries (`result`, secrets) come first, then `run`, locals from the inside out, and variables."""

    __slots__ = ("run", "visit")
    run: Run
    visit: Visit

    def __missing__(self, name: str) -> Any:
        if name == "run":
            return self.run.facts()
        visit = self.visit
        while visit.scope is not None:  # the process itself has no locals
            if visit.locals and name in visit.locals:
                return visit.locals[name]
            if (visit.loop or visit.index is not None) and name in (counters := _loop_names(visit)):
                return counters[name]
            visit = visit.scope
        return self.run.variables[name]


def names_at(run: Run, visit: Visit) -> Names:
    names = Names()
    names.run, names.visit = run, visit
    return names


def names_with_result(run: Run, visit: Visit, result: Any) -> Variables:
    if visit.scope is run.root and visit.locals is None and visit.loop is None and len(run.variables) < _FEW_VARIABLES:
        return {**run.variables, "run": run.facts(), "result": result}
    names = names_at(run, visit)
    names["result"] = result
    return names


def variables_at(run: Run, visit: Visit) -> Variables:
    """A copy of the run's variables, with the locals and loop items that this visit sees."""
    layers = []
    at: Visit | None = visit
    while at is not None:
        layers += [at.locals or {}, _loop_names(at) if at.index is not None else {}]
        at = at.scope
    variables = dict(run.variables)
    for layer in reversed(layers):
        variables.update(layer)
    return variables


def _loop_names(visit: Visit) -> Variables:
    if visit.loop:
        return {
            "nrOfInstances": visit.loop.total,
            "nrOfCompletedInstances": visit.loop.completed,
            "nrOfActiveInstances": visit.loop.started - visit.loop.completed,
        }
    assert visit.scope and visit.scope.loop and visit.node.loop and visit.index is not None
    items, item_name = visit.scope.loop.items, visit.node.loop.item_name
    if items is None or item_name is None:
        return {"loopCounter": visit.index}
    return {"loopCounter": visit.index, item_name: items[visit.index]}
