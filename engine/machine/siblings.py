"""Keeps what one child returned from replacing the next child's own default."""

from collections.abc import Iterable
from typing import Any

from batonflow.engine.machine.names import held_by, look_up
from batonflow.engine.machine.state import ABSENT, Returned, Run, Visit


def note_returned(run: Run, holder: Visit, names: Iterable[str], call: Visit | None) -> None:
    """`holder` is about to get these names, from the child of `call` or else from the run itself."""
    returned = holder.returned = holder.returned or {}
    for name in names:
        if call is None:
            returned.pop(name, None)
        else:
            returned[name] = Returned(call, *_before_siblings(run, holder, name, call, call.child_job))


def value_over_default(run: Run, call: Visit, job: str, name: str) -> Any:
    """What the parent has to say about a parameter for which the child has a default, or ABSENT."""
    return _before_siblings(run, call, name, call, job)[0]


def _before_siblings(run: Run, at: Visit, name: str, call: Visit, job: str) -> tuple[Any, Returned | None]:
    value, returned = look_up(run, at, name), returned_at(run, at, name)
    # One job may hand a value to another through a variable of the parent's own, and through no other.
    while returned and (returned.before is ABSENT or _are_alike(returned.call, call, job)):
        value, returned = returned.before, returned.earlier
    return value, returned


def returned_at(run: Run, visit: Visit, name: str) -> Returned | None:
    return (held_by(run, visit, name).returned or {}).get(name)


def _are_alike(earlier: Visit, call: Visit, job: str) -> bool:
    """Whether the two calls are in different passes of a loop, or are different nodes that call one job."""
    passes = {at.scope: at.index for at in earlier.outwards() if at.index is not None}
    if any(passes.get(at.scope, at.index) != at.index for at in call.outwards()):
        return True
    return earlier.node is not call.node and earlier.child_job == job
