"""Whether a job counts as having succeeded for a business date, given all that was tried for that date."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import attrgetter
from typing import NamedTuple

from batonflow.engine.same_work import UNCALLED, Label, Work, labels_of, labels_of_same_work
from batonflow.schemas.values import Variables

_run_id = attrgetter("run_id")


class Outcome(NamedTuple):
    """A run of the job, or all the calls that one run of another job made of it."""

    run_id: str  # ids sort by when a run was accepted
    succeeded: bool
    ended_at: int | None  # None while it is live
    seen: str
    caller: str | None = None  # the job at the top of the calls
    calls: int = 0
    fired: bool = False  # by the schedule, and not by a person
    rerun: bool = False
    trigger_variables: Variables | None = None  # None if it does not go back to a trigger
    start_variables: Variables | None = None  # of a caller that was started by hand
    scheduled_at: int = 0  # its own, or that of the run that it repeats if that is later
    key: str | None = None  # of the message that it goes back to

    @property
    def work(self) -> Work:
        return Work(self.caller, self.trigger_variables, self.start_variables)

    def stands_for_fire(self, variables: Variables, at: int) -> bool:
        """Whether it is that fire's run, or a later one for the same work."""
        return self.trigger_variables in (None, variables) and self.scheduled_at >= at


def deciding_outcome(outcomes: Sequence[Outcome]) -> Outcome | None:
    """The latest that stands in the way, or else the latest success. None if there are none."""
    groups = _by_key(outcomes)
    has_many_keys = len(groups) - (None in groups) > 1
    blocking = [each for key, group in groups.items() for each in _blocking(key, group, has_many_keys)]
    if blocking or not has_many_keys:
        return max(blocking or [each for each in outcomes if each.succeeded], key=_run_id, default=None)
    latest = standing_successes(outcomes)
    return latest[0]._replace(ended_at=max(each.ended_at or 0 for each in latest))  # when the last key was done


def standing_successes(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The successes that a job's dependants use."""
    return latest_of_each_work([each for each in outcomes if each.succeeded])


def latest_of_each_work(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Usually one, but two for a job that runs for two markets, and one for each message key. The newest is first."""
    latest: list[Outcome] = []
    for key, group in _by_key(outcomes).items():
        if len(group) == 1:
            latest += group
            continue
        later: set[Label] = set()
        for outcome in sorted(group, key=_run_id, reverse=True):
            if outcome.key == key and later.isdisjoint(labels_of_same_work(outcome.work)):
                latest.append(outcome)
            later.update(labels_of(outcome.work))
    return sorted(latest, key=_run_id, reverse=True)


def _by_key(outcomes: Sequence[Outcome]) -> dict[str | None, list[Outcome]]:
    """Only a key's own runs stand for it. But a date's only key is the whole job, so it stands for those with none."""
    groups = defaultdict(list)
    for outcome in outcomes:
        groups[outcome.key].append(outcome)
    if len(groups) == 2 and None in groups:
        groups[None] = list(outcomes)
    return groups


class _Successes(NamedTuple):
    """All that matters about any number of them."""

    first_id: str
    last_id: str
    last_end: int

    def plus(self, other: "_Successes") -> "_Successes":
        return _Successes(
            min(self.first_id, other.first_id), max(self.last_id, other.last_id), max(self.last_end, other.last_end)
        )


def _blocking(key: str | None, group: list[Outcome], has_many_keys: bool) -> list[Outcome]:
    unfinished = [each for each in group if not each.succeeded and each.key == key]
    if len(unfinished) in (0, len(group)):
        return unfinished
    successes: dict[Label, _Successes] = {}
    for each in group:
        if each.succeeded:
            one = _Successes(each.run_id, each.run_id, each.ended_at or 0)
            for label in labels_of(each.work):
                successes[label] = one.plus(successes.get(label, one))
    return [each for each in unfinished if not _is_made_good(each, successes, has_many_keys)]


def _is_made_good(outcome: Outcome, successes: dict[Label, _Successes], has_many_keys: bool) -> bool:
    labels = [label for label in labels_of_same_work(outcome.work) if label in successes]
    if not labels:
        return False
    alike = reduce(_Successes.plus, (successes[label] for label in labels))
    if outcome.fired and outcome.key and has_many_keys:  # an earlier message's success says nothing about this one
        return alike.last_id > outcome.run_id
    if outcome.ended_at is not None and alike.last_end > outcome.ended_at:
        return True
    if outcome.fired:  # or a job that fires often would hardly ever count as done
        return outcome.caller is None or labels != [UNCALLED]
    is_first_try = not outcome.rerun and not outcome.caller
    return is_first_try and outcome.run_id < alike.first_id
