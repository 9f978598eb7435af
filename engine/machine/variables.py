"""Setting variables: which scope gets a value, and how running values add up.

A value goes to the nearest scope that has a local of that name, else to the nearest parallel pass, else to the run.
A pass keeps its values to itself until its loop ends. A running value, which an output makes from the value before,
is worked out once for the pass and once more for each scope around it, so that no pass's share is lost.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from decimal import Decimal
from typing import Any

from batonflow.engine.expressions import compile_text
from batonflow.engine.machine.names import look_up, names_with_result, variables_with_result
from batonflow.engine.machine.state import ABSENT, Run, Visit
from batonflow.engine.machine.step import Step
from batonflow.engine.plan import Evaluate
from batonflow.schemas.errors import BadInput
from batonflow.schemas.events import Assigned, Layer, VariablesSet
from batonflow.schemas.references import Unread
from batonflow.schemas.runs import Change
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables, normalise

Holder = tuple[Visit, Layer]
_difference = compile_text("${after - before}")
_sum = compile_text("${value + amount}")


def difference(after: Any, before: Any) -> Any:
    """What was added, or None if these are not numbers."""
    if type(after) is int and type(before) is int:
        return after - before
    if before is ABSENT or before is None or Unread in (type(after), type(before)):
        return None
    try:
        return normalise(_difference({"after": after, "before": before}))
    except BadInput:
        return None


def is_number(value: Any) -> bool:
    return type(value) in (int, Decimal)


def plus(value: Any, amount: Any) -> Any:
    are_whole = type(value) is int and type(amount) is int
    return normalise(value + amount if are_whole else _sum({"value": value, "amount": amount}))


def holder_of(visit: Visit, name: str) -> Holder:
    """Where a value that this visit sets is kept. Its own locals end with it, so they never get one."""
    at = visit
    while at.scope is not None:
        if at is not visit and at.has_local(name):
            return at, "local"
        if at.carried and name in at.carried:
            return at, "carried"
        if at.is_parallel_pass:
            break
        at = at.scope
    return at, "variable"


def holders_of_running(visit: Visit, name: str) -> list[Holder]:
    """Each parallel pass that has not set the name itself shares the running value with the scope around it."""
    holders = [holder_of(visit, name)]
    while not visit.has_local(name):
        holder, layer = holders[-1]
        if layer != "variable" or holder.scope is None or holder.mark(name) == "set":
            break
        holders.append(holder_of(holder.scope, name))
    return holders


def write(
    step: Step, visit: Visit, values: Variables, source: Visit | None = None, order: int = 0, node: str | None = None
) -> None:
    """Set normalised values, for which there is room. `source` is the call whose child returned them."""
    by_holder: dict[Holder, Variables] = defaultdict(dict)
    for name, value in values.items():
        by_holder[holder_of(visit, name)][name] = value
    for (holder, layer), held in by_holder.items():
        step.record(Assigned(holder.id, held, layer, "set", source.id if source else None, order, visit.id, node))


def write_results(step: Step, visit: Visit, values: Variables, built_on: Sequence[str] = ()) -> None:
    """Set what a node's work has set. What a script added to a number counts as it would in an output.

    `built_on` are the names whose old values it read, as its executor saw. A script file's text is known only there.
    """
    sums = {}
    if built_on:
        same = {name for name in built_on if name in values and _is_handed_back(step.run, visit, name, values[name])}
        values = {name: value for name, value in values.items() if name not in same}
    for name in visit.node.task.adds_to.intersection(values) if visit.node.task else ():
        before = look_up(step.run, visit, name)
        if {type(before), type(values[name])} <= {int, Decimal}:
            sums[name] = adding(name, difference(values[name], (visit.built_on or {}).get(name, before)))
    if visit.node.work_builds_on or built_on:
        refuse_lost_updates(step.run, visit, values, visit.node.work_builds_on.union(built_on).difference(sums))
    changes: dict[str, Change] = dict.fromkeys(sums, "added")
    for name in built_on if step.run.spec.caller else ():  # its caller then sees if another child has changed it too
        if name in values and name not in sums and holder_of(visit, name)[0] is step.run.root:
            sums[name], changes[name] = constant(values[name]), "revised"
    events = evaluate_outputs(step, visit, None, sorted(sums.items()), changes) if sums else []
    write(step, visit, {name: value for name, value in values.items() if name not in sums})
    for event in events:
        step.record(event)


def _is_handed_back(run: Run, visit: Visit, name: str, value: Any) -> bool:
    """A script has read it and changed nothing. If that counted as setting it, the pass would keep its later shares."""
    if visit.node.task and name in visit.node.task.adds_to:
        return False
    holder, layer = holder_of(visit, name)
    if layer != "variable" or not holder.is_parallel_pass or visit.has_local(name):
        return False
    before = look_up(run, visit, name)
    return type(before) is type(value) and before == value


def set_outputs(step: Step, visit: Visit, result: Any, outputs: Sequence[tuple[str, Evaluate]]) -> None:
    """Set all of these outputs or, raising BadInput, none. Each sees those before it."""
    run, running = step.run, visit.node.running_values
    if not visit.sees_only_variables or (running and run.spec.caller):
        events = evaluate_outputs(step, visit, result, outputs, running)
        if visit.node.overwrites:
            for event in events:
                refuse_lost_updates(run, visit, event.values, visit.node.overwrites, even_unset=True)
        for event in events:
            step.record(event)
        return
    values = _evaluate(variables_with_result(run, visit, result), outputs)
    step.make_room(values)
    step.record(VariablesSet(values))


def refuse_lost_updates(
    run: Run, visit: Visit, values: Variables, names: Set[str], *, even_unset: bool = False
) -> None:
    """These names' new values were made from the old. Raise BadInput if a parallel pass took one from outside."""
    for name in sorted(names & values.keys()):
        holder, layer = holder_of(visit, name)
        if layer != "variable" or not holder.is_parallel_pass or holder.mark(name) == "set":
            continue
        loops = (at.scope.loop for at in holder.outwards() if at.is_parallel_pass and at.scope)
        before = look_up(run, visit, name)
        is_changed = even_unset if before is ABSENT else before != values[name]
        if is_changed and any(loop and loop.total > 1 for loop in loops):
            raise BadInput(
                say(
                    "{name} was made from its value outside a parallel loop, so what other passes make of it would be "
                    "lost. Let one output read {name} and set it, or use another name, or make the loop sequential",
                    name=name,
                )
            )


def evaluate_outputs(
    step: Step, visit: Visit, result: Any, outputs: Sequence[tuple[str, Evaluate]], running: Mapping[str, Change]
) -> list[Assigned]:
    """The events that set these outputs, innermost scope first. It changes nothing, and raises BadInput."""
    own = values = _evaluate(names_with_result(step.run, visit, result), outputs)
    holders = {name: holders_of_running(visit, name) if name in running else [holder_of(visit, name)] for name in own}
    events: dict[tuple[Holder, Change], Assigned] = {}
    writer = visit.id if visit.node.loop_depth else None
    for depth in range(max(map(len, holders.values()), default=0)):
        if depth:
            due = []
            for name, evaluate in outputs:
                if depth >= len(holders[name]):
                    evaluate = constant(values[name])
                # A sum takes the pass's own share, which another running value of all passes would distort.
                elif running[name] == "added":
                    share = difference(own[name], look_up(step.run, visit, name))
                    evaluate = evaluate if share is None else adding(name, share)
                due.append((name, evaluate))
            values = _evaluate(names_with_result(step.run, visit, result, depth), due)
        for name, value in values.items():
            if depth < len(holders[name]):
                holder = holders[name][depth]
                change = "set" if visit.has_local(name) else running.get(name, "set")
                if event := events.get((holder, change)):
                    event.values[name] = value
                else:
                    events[holder, change] = Assigned(holder[0].id, {name: value}, holder[1], change, writer=writer)
    step.make_room(values)
    return list(events.values())


def constant(value: Any) -> Evaluate:
    return lambda names: value


def adding(name: str, amount: Any) -> Evaluate:
    def add(names: Mapping[str, Any]) -> Any:
        try:
            return plus(names[name], amount)
        except KeyError:
            raise BadInput(say("there is no variable '{name}' to add to", name=name)) from None

    return add


def _evaluate(names: Variables, outputs: Sequence[tuple[str, Evaluate]]) -> Variables:
    values = {}
    for name, evaluate in outputs:
        try:
            values[name] = normalise(evaluate(names))
        except BadInput as error:
            raise BadInput(say("output {name}: {error}", name=name, error=error)) from None
        if name != "result":
            names[name] = values[name]
    return values


def set_locals(step: Step, visit: Visit, values: Variables) -> None:
    """A script's locals go on with its token, unless an output of the same name makes a variable of one."""
    own = {name: value for name, value in values.items() if name in visit.node.output_reads or visit.has_local(name)}
    if own:
        step.record(Assigned(visit.id, own, "local"))
    if carried := {name: value for name, value in values.items() if name not in own}:
        step.record(Assigned(visit.id, carried, "carried"))


def publish_passes(step: Step, visit: Visit) -> None:
    """A parallel loop has ended. It leaves each variable as its passes would have, had they run in order."""
    assert visit.loop
    by_source: dict[Visit | None, Variables] = defaultdict(dict)
    for name, (_, value, source) in visit.loop.written.items():
        by_source[source][name] = value
    for source, values in by_source.items():
        write(step, visit, values, source)
