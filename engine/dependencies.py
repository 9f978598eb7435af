"""Whether a job counts as having succeeded for a business date, given all that was tried for that date."""

from collections.abc import Sequence
from typing import NamedTuple

from batonflow.schemas.values import Variables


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

    def stands_for_fire(self, variables: Variables, at: int) -> bool:
        """Whether it is that fire's run, or a later one for the same work."""
        return self.trigger_variables in (None, variables) and self.scheduled_at >= at


def deciding_outcome(outcomes: Sequence[Outcome]) -> Outcome | None:
    """The latest that stands in the way, or else the latest success. None if there are none."""
    successes = [each for each in outcomes if each.succeeded]
    latest_first = sorted(outcomes, key=lambda each: each.run_id, reverse=True)
    blocking = (each for each in latest_first if not each.succeeded and not _is_made_good(each, successes))
    return next(blocking, max(successes, key=lambda each: each.run_id, default=None))


def standing_successes(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The successes that a job's dependants use."""
    return latest_of_each_work([each for each in outcomes if each.succeeded])


def latest_of_each_work(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Usually one, but two for a job that runs for two markets."""
    latest: list[Outcome] = []
    later: dict[str, Outcome] = {}
    for outcome in sorted(outcomes, key=lambda each: each.run_id, reverse=True):
        if not any(_is_same_work(outcome, each) for each in later.values()):
            latest.append(outcome)
        later[repr((outcome.caller, outcome.trigger_variables, outcome.start_variables))] = outcome
    return latest


def _is_made_good(outcome: Outcome, successes: list[Outcome]) -> bool:
    alike = [each for each in successes if _is_same_work(outcome, each)]
    if outcome.ended_at is not None and any((each.ended_at or 0) > outcome.ended_at for each in alike):
        return True
    if outcome.fired:  # or a job that fires often would hardly ever count as done
        return any(outcome.caller in (None, each.caller) for each in alike)
    is_first_try = not outcome.rerun and not outcome.caller
    return is_first_try and bool(alike) and all(outcome.run_id < each.run_id for each in alike)


def _is_same_work(one: Outcome, other: Outcome) -> bool:
    """Different callers or variables, as for two markets, are different work. A start by hand stands for any."""
    if one.caller != other.caller:
        return None in (one.caller, other.caller)
    pairs = (one.trigger_variables, other.trigger_variables), (one.start_variables, other.start_variables)
    return all(first is None or second is None or first == second for first, second in pairs)
