"""The names in reach of an expression at a visit.

From the visit outwards, a name is a local, a value that the token carries, a loop's item or counter, or what the
parallel pass has set. Last come the run's variables.
"""

from typing import Any

from batonflow.engine.machine.state import ABSENT, Run, Visit
from batonflow.schemas.values import Variables, as_text

_FEW_VARIABLES = 30  # a copy of so few costs less than one look-up through Names
_LONGEST_ITEM = 80
COUNTERS = frozenset({"nrOfInstances", "nrOfCompletedInstances", "nrOfActiveInstances", "loopCounter"})


class Names(dict[str, Any]):
    """Its own entries (`result`, secrets) come first, then `run`, and then whatever the visit sees."""

    __slots__ = ("depth", "run", "visit")
    run: Run
    visit: Visit
    depth: int

    def __missing__(self, name: str) -> Any:
        if name == "run":
            return self.run.facts()
        value = look_up(self.run, self.visit, name, self.depth)
        if value is ABSENT:
            raise KeyError(name)
        return value


def look_up(run: Run, visit: Visit, name: str, depth: int = 0) -> Any:
    """The value, or ABSENT.

    A parallel pass sees a running value with its own additions alone. For the `depth` innermost parallel passes, it
    is read with those of all passes instead.
    """
    while True:
        shared = depth > 0 and visit.is_parallel_pass
        if visit.locals and name in visit.locals and not (shared and visit.mark(name) == "running"):
            return visit.locals[name]
        if visit.carried and name in visit.carried:
            return visit.carried[name]
        if visit.scope is None:
            return run.variables.get(name, ABSENT)
        loop = visit.node.loop
        may_be_own = loop and (name in COUNTERS or name == loop.item_name) and (visit.loop or visit.index is not None)
        if may_be_own and name in (own := loop_names(visit)):
            return own[name]
        if shared:
            depth -= 1
        elif visit.scope.loop and name in visit.scope.loop.outside:
            return visit.scope.loop.outside[name]
        visit = visit.scope


def held_by(run: Run, visit: Visit, name: str) -> Visit:
    """Where the value is that the visit sees."""
    holders = (at for at in visit.outwards() if at.has_local(name) or at.mark(name) or name in (at.carried or ()))
    return next(holders, run.root)


def names_at(run: Run, visit: Visit, depth: int = 0) -> Names:
    names = Names()
    names.run, names.visit, names.depth = run, visit, depth
    return names


def names_with_result(run: Run, visit: Visit, result: Any, depth: int = 0) -> Variables:
    names = Names(result=result)
    names.run, names.visit, names.depth = run, visit, depth
    return names


def variables_with_result(run: Run, visit: Visit, result: Any) -> Variables:
    """The same, for a visit that sees only the run's variables."""
    if len(run.variables) < _FEW_VARIABLES:
        return {**run.variables, "run": run.facts(), "result": result}
    return names_with_result(run, visit, result)


def variables_at(run: Run, visit: Visit) -> Variables:
    """A copy of the run's variables, with the locals and loop items that this visit sees."""
    variables = dict(run.variables)
    for at in reversed(list(visit.outwards())):
        if at.scope and at.scope.loop:
            variables.update(at.scope.loop.outside)
            variables.update(loop_names(at))
        variables.update(at.carried or ())
        variables.update(at.locals or ())
    return {name: value for name, value in variables.items() if value is not ABSENT}


def locals_at(run: Run, visit: Visit) -> Variables:
    """What the visit sees that the run's variables do not show."""
    seen = {name for at in visit.outwards() for name in (*(at.locals or ()), *(at.carried or ()))}
    loops = [at.node.loop for at in visit.outwards() if at.index is not None and at.node.loop]
    seen.update(loop.item_name for loop in loops if loop.item_name)
    return {name: look_up(run, visit, name) for name in sorted(seen)}


def loop_names(visit: Visit) -> Variables:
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


def describe_item(visit: Visit) -> str | None:
    """The item of each loop around the visit, such as `market SH, client ann`."""
    items = []
    for at in visit.outwards():
        if at.index is not None:
            name, value = loop_names(at).popitem()
            text = as_text(at.locals[name] if at.locals and at.mark(name) == "corrected" else value)
            items.append(f"{name} {text if len(text) <= _LONGEST_ITEM else text[:_LONGEST_ITEM] + '...'}")
    return ", ".join(reversed(items)) or None
