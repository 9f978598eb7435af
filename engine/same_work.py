"""Which runs of a job and date are tries at the same work.

Different callers or variables, as for two markets, are different work. A start by hand stands for any. To spare
comparing every pair, two are the same work if `labels_of` one and `labels_of_same_work` of the other share a label.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

from batonflow.schemas.values import Variables

Label = Hashable
UNCALLED: Label = "uncalled"
_CALLED: Label = "called"
_ANY = "any"


class Work(NamedTuple):
    """None matches anything. Between a call and a run that is no call, the variables do not count."""

    caller: str | None
    trigger_variables: Variables | None
    start_variables: Variables | None


def labels_of(work: Work) -> list[Label]:
    triggers, starts = (_frozen(work.trigger_variables), _ANY), (_frozen(work.start_variables), _ANY)
    return [_CALLED if work.caller else UNCALLED, *((work.caller, one, other) for one in triggers for other in starts)]


def labels_of_same_work(work: Work) -> list[Label]:
    triggers, starts = _matching(work.trigger_variables), _matching(work.start_variables)
    return [UNCALLED if work.caller else _CALLED, *((work.caller, one, other) for one in triggers for other in starts)]


def _matching(variables: Variables | None) -> tuple[Hashable, ...]:
    return (_ANY,) if variables is None else (_frozen(variables), None)


def _frozen(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _frozen(each)) for name, each in value.items())
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    return value if isinstance(value, Hashable) else repr(value)
