"""What a child or a script that is completed by hand would have added to the run's totals."""

from typing import Any

from batonflow.engine.graphs import reachable
from batonflow.engine.machine.names import COUNTERS, look_up, variables_at
from batonflow.engine.machine.state import ABSENT, Run, Visit
from batonflow.engine.machine.variables import difference, holder_of, is_number
from batonflow.engine.plan import Node, running_values_of
from batonflow.schemas.errors import BadInput, Conflict
from batonflow.schemas.messages.runs import CalledTotals
from batonflow.schemas.runs import Change
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables, as_text

SHARE = "+"  # ends the name of an amount to add, so that a command line reads `total+=2`
_MOST_NAMED = 20


def built_on(run: Run) -> Variables:
    """What a child that has not succeeded tells its caller, in the form of `lacking_shares`."""
    assert run.spec.caller
    changes = dict(run.plan.running_values)
    for visit in run.visits:
        changes.update((name, "revised" if was is None else "added") for name, was in (visit.built_on or {}).items())
    given = run.spec.variables | run.inherited
    return {
        name: given[name] if change == "added" and is_number(given[name]) else None
        for name, change in (changes | run.changed).items()
        if change != "set" and name in given and name not in run.spec.caller.unshared
    } | dict.fromkeys(sorted(overwritten(run)))


def overwritten(run: Run) -> set[str]:
    """The caller's variables that a child makes anew from their value, other than as running values."""
    assert run.spec.caller
    names = run.plan.overwrites.union(run.overwritten)
    return {name for name in names if name in run.spec.variables and name not in run.spec.caller.unshared}


def shares_variables(node: Node) -> bool:
    return node.call is not None and node.call.pass_all and node.call.return_all


def undone_nodes(visit: Visit) -> set[Node]:
    """Those whose work is left out if the visit is completed: its own, and all inside a subprocess."""
    if visit.stage != "work" or visit.loop:  # each pass of a loop that has begun answers for itself
        return set()
    start = visit.node.start
    inside = reachable([start], lambda node: [*node.successors(), *filter(None, [node.start])]) if start else ()
    return {visit.node, *inside}


def lacking_shares(run: Run, visit: Visit, called: CalledTotals | None = None) -> Variables:
    """The running values that its work would have changed. A sum has the value that the work began with."""
    node, undone = visit.node, undone_nodes(visit)
    if not undone:
        return {}
    changes: dict[str, Change] = dict(called.changes) if called else {}
    if visit.is_loop or node.start:
        changes |= running_values_of(undone if visit.is_loop else undone - {node})
    else:
        changes |= node.task.running_values if node.task else run.built_by.get(node, {})
    lacking = {name: look_up(run, visit, name) if change == "added" else None for name, change in changes.items()}
    return {
        name: was if is_number(was) else None
        for name, was in sorted((lacking | (visit.built_on or {})).items())
        if _is_shared(run, visit, name)
    }


def _is_shared(run: Run, visit: Visit, name: str) -> bool:
    is_variable = holder_of(visit, name)[1] == "variable" and not visit.has_local(name)
    return is_variable and look_up(run, visit, name) is not ABSENT


def take_shares(run: Run, visit: Visit, given: Variables, called: CalledTotals | None) -> Variables:
    """Remove from `given` the amounts to add, and return them. Refuse if one is missing or in doubt."""
    shares = {name.removesuffix(SHARE): given.pop(name) for name in list(given) if name.endswith(SHARE)}
    for name, amount in shares.items():
        before = look_up(run, visit, name)
        if name in given or not is_number(amount) or not (before is None or is_number(before)):
            raise BadInput(
                say(
                    "the share {name}+ must be a number, for a variable {name} that holds a number and is not given",
                    name=name,
                )
            )
    for name, was in lacking_shares(run, visit, called).items():
        if name in shares:
            continue
        now = look_up(run, visit, name, visit.node.loop_depth)
        if name not in given:
            raise _lacks(visit, name, was, now)
        if was is not None and was != now:  # a child that is rerun alone shows a total without the others' shares
            raise Conflict(
                say(
                    "cannot complete {id}: it began with {name} at {was}, and it is {now} now, so a new value might "
                    "drop what others have added. Give only what this node adds, as {name}+=AMOUNT",
                    id=visit.node.id,
                    name=name,
                    was=as_text(was),
                    now=as_text(now),
                )
            )
        if was is not None and is_number(given[name]):  # passes that are under way keep their own view
            shares[name] = difference(given.pop(name), was)
    if called and called.is_partial and not shares and undone_nodes(visit):
        _refuse_unknown_shares(run, visit, given)
    return shares


def _refuse_unknown_shares(run: Run, visit: Visit, given: Variables) -> None:
    values = variables_at(run, visit)
    names = sorted(values.keys() - COUNTERS)
    numbers = [name for name in names if is_number(values[name]) and _is_shared(run, visit, name)]
    if numbers and given.keys().isdisjoint(numbers):
        raise Conflict(
            say(
                "cannot complete {id}: a job that it calls is not published or not known by name, and may add to "
                "{names}. Give what it adds as NAME+=AMOUNT, or {name}+=0 if it adds nothing, or skip the node",
                id=visit.node.id,
                names=", ".join(numbers[:_MOST_NAMED]),
                name=numbers[0],
            )
        )


def refuse_shares(given: Variables) -> None:
    if name := next((name for name in given if name.endswith(SHARE)), None):
        raise BadInput(say("{name} is a share, which only completing a node's work can add", name=name))


def _lacks(visit: Visit, name: str, was: Any, now: Any) -> Conflict:
    if was is None:
        return Conflict(
            say(
                "cannot complete {id}: {name} would lack this node's share. Give the new {name}, which is now {now}, "
                "or skip the node to leave it as it is",
                id=visit.node.id,
                name=name,
                now=as_text(now)[:80] or "null",
            )
        )
    return Conflict(
        say(
            "cannot complete {id}: {name} would lack this node's share. Give what it adds to the {was} that it began "
            "with, as {name}+=AMOUNT, or skip the node to leave {name} as it is",
            id=visit.node.id,
            name=name,
            was=as_text(was),
        )
    )
