"""Whether a job counts as having succeeded for a business date, given all that was tried for that date."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import attrgetter
from typing import NamedTuple

from batonflow.engine.same_work import UNCALLED, Label, Work, labels_of, labels_of_same_work
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables

_run_id = attrgetter("run_id")
_origin = attrgetter("origin")

Key = tuple[str | None, str]
"""A message's name and key."""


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
    key: Key | None = None  # of the message that it goes back to
    digest: str | None = None  # of that message's variables
    origin: str = ""  # the first run of its line of reruns, which tells the order of the messages
    terminated: bool = False
    advice: str | None = None  # what a person is to decide, if it stands in the way despite a later message
    message: str | None = None  # its trigger's, if the job's triggers have several
    missed: bool = False  # it is a message that has started no run, and `run_id` is that message's id

    @property
    def work(self) -> Work:
        variables = {**(self.trigger_variables or {}), "": self.message} if self.message else self.trigger_variables
        return Work(self.caller, variables, self.start_variables)

    def stands_for_fire(self, variables: Variables, at: int) -> bool:
        """Whether it is that fire's run, or a later one for the same work."""
        return self.trigger_variables in (None, variables) and self.scheduled_at >= at


def deciding_outcome(outcomes: Sequence[Outcome]) -> Outcome | None:
    """The latest that stands in the way, or else the latest success. None if there are none."""
    groups = _by_key(outcomes)
    blocking = [each for key, group in groups.items() for each in (_blocking_key(group) if key else _blocking(group))]
    if blocking:
        last = max(blocking, key=_run_id)
        return _with_advice(last, groups[last.key]) if last.key and last.ended_at is not None else last
    if missed := [each for each in outcomes if each.missed]:
        return max(missed, key=_run_id)
    if not any(groups):
        return max((each for each in outcomes if each.succeeded), key=_run_id, default=None)
    ended_at = max(each.ended_at or 0 for each in outcomes if each.succeeded and each.key)
    latest = standing_successes(outcomes)
    return latest[0]._replace(ended_at=max(ended_at, *(each.ended_at or 0 for each in latest)))  # of the slowest key


def standing_successes(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The successes that a job's dependants use."""
    return _latest(outcomes, only_successes=True)


def latest_of_each_work(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Usually one, but two for a job that runs for two markets, and one for each instalment of each message key.

    The newest is first.
    """
    return _latest(outcomes, only_successes=False)


def earlier_instalments(latest: Sequence[Outcome]) -> dict[str, str]:
    """Of `latest_of_each_work`, the runs whose key has come again with other variables, each with the key's last."""
    last = {each.key: each.run_id for each in sorted(latest, key=_origin) if each.key}
    return {each.run_id: last[each.key] for each in latest if each.key and last[each.key] != each.run_id}


def _latest(outcomes: Sequence[Outcome], *, only_successes: bool) -> list[Outcome]:
    latest: list[Outcome] = []
    for key, group in _by_key(outcomes).items():
        if len(group) == 1:
            latest += group if group[0].succeeded or not only_successes else ()
            continue
        for tries in _instalments(group) if key else [group]:
            later: set[Label] = set()
            for outcome in sorted(tries, key=_run_id, reverse=True):
                if outcome.succeeded or not only_successes:
                    if outcome.key == key and later.isdisjoint(labels_of_same_work(outcome.work)):
                        latest.append(outcome)
                    later.update(labels_of(outcome.work))
    return sorted(latest, key=_run_id, reverse=True)


def _by_key(outcomes: Sequence[Outcome]) -> dict[Key | None, list[Outcome]]:
    """Only a key's own runs stand for it. But a date's only key is the whole job, so it stands for those with none."""
    groups = defaultdict(list)
    for outcome in outcomes:
        if not outcome.missed:
            groups[outcome.key].append(outcome)
    if len(groups) == 2 and None in groups:
        groups[None] = [each for each in outcomes if not each.missed]
    return groups


def _instalments(group: list[Outcome]) -> list[list[Outcome]]:
    """A key's runs, by their messages' variables, without the tries that were given up for a later message's success.

    Nothing tells a correction from the next instalment, so it takes terminating the last try to give one up.
    """
    by_digest, last_success = defaultdict(list), dict[Label, str]()
    for each in sorted(group, key=_origin):
        by_digest[each.digest].append(each)
        if each.succeeded:
            last_success |= dict.fromkeys(labels_of(each.work), each.origin)
    for tries in by_digest.values():
        last = max(tries, key=_run_id)
        same = set(labels_of_same_work(last.work))
        if last.terminated and not last.succeeded and any(last_success.get(each, "") > last.origin for each in same):
            tries[:] = (each for each in tries if each.succeeded or same.isdisjoint(labels_of(each.work)))
    return list(by_digest.values())


def _with_advice(outcome: Outcome, group: list[Outcome]) -> Outcome:
    later = max((each for each in group if each.succeeded and each.origin > outcome.origin), key=_origin, default=None)
    if later is None:
        return outcome
    advice = say(
        "{seen}. A later message with its key has succeeded in run {later}. If that replaces it, terminate it or, if "
        "it was skipped, mark the date done. If both are to act, resume or rerun it with `--same-messages`",
        seen=outcome.seen,
        later=later.run_id,
    )
    return outcome._replace(seen=advice, advice=advice)


class _Successes(NamedTuple):
    """All that matters about any number of them."""

    first_id: str
    last_id: str
    last_end: int

    def plus(self, other: "_Successes") -> "_Successes":
        return _Successes(
            min(self.first_id, other.first_id), max(self.last_id, other.last_id), max(self.last_end, other.last_end)
        )


def _blocking_key(group: list[Outcome]) -> list[Outcome]:
    unfinished = [each for each in group if not each.succeeded]
    if len(unfinished) in (0, len(group)):
        return unfinished
    live = [each for each in unfinished if each.ended_at is None]
    return live + [each for tries in _instalments(group) for each in _blocking(tries, group[0].key)]


def _blocking(group: list[Outcome], key: Key | None = None) -> list[Outcome]:
    unfinished = [each for each in group if not each.succeeded and each.key == key]
    if len(unfinished) in (0, len(group)):
        return unfinished
    successes: dict[Label, _Successes] = {}
    for each in group:
        if each.succeeded:
            one = _Successes(each.run_id, each.run_id, each.ended_at or 0)
            for label in labels_of(each.work):
                successes[label] = one.plus(successes.get(label, one))
    return [each for each in unfinished if not _is_made_good(each, successes)]


def _is_made_good(outcome: Outcome, successes: dict[Label, _Successes]) -> bool:
    labels = [label for label in labels_of_same_work(outcome.work) if label in successes]
    if not labels:
        return False
    alike = reduce(_Successes.plus, (successes[label] for label in labels))
    if outcome.key and (alike.last_id > outcome.run_id or not outcome.rerun):
        return alike.last_id > outcome.run_id  # an earlier message's success says nothing about this one
    if outcome.ended_at is not None and alike.last_end > outcome.ended_at:
        return True
    if outcome.fired:  # or a job that fires often would hardly ever count as done
        return outcome.caller is None or labels != [UNCALLED]
    is_first_try = not outcome.rerun and not outcome.caller
    return is_first_try and outcome.run_id < alike.first_id
