"""Which run stands for each of a backfill's fires, and so whether its dates have succeeded."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from batonflow.schemas.backfills import Backfill, Fire
from batonflow.schemas.runs import LIVE

DONE = ("succeeded", "deleted")  # the second is a success that retention has deleted


class KnownRun(NamedTuple):
    """What a backfill needs to know of a run."""

    id: str  # ids sort by age
    status: str
    business_date: str = ""
    trigger: str | None = None
    rerun_of: str | None = None
    parent: str | None = None
    error: str | None = None
    message_key: str | None = None
    message_digest: str | None = None


class Standing(NamedTuple):
    """Where one fire stands. A date that is left out has one too, with no fire."""

    business_date: str
    fire: Fire | None
    run: KnownRun | None  # its own, or the latest rerun of that
    decider: KnownRun | None  # the same, unless another run of the date has taken over its work

    @property
    def status(self) -> str:
        return self.decider.status if self.decider else "not_started"

    @property
    def fault(self) -> str:
        if self.decider is None:
            return f"no run was started for {self.business_date}"
        run = self.decider
        return f"run {run.id} for {self.business_date} is {run.status}" + (f": {run.error}" if run.error else "")


class History:
    """A job's runs for some dates, each followed through its reruns."""

    def __init__(self, runs: Iterable[KnownRun]) -> None:
        self.originals: dict[str, KnownRun] = {}
        self._latest: dict[str, KnownRun] = {}
        self._original_of: dict[str, str] = {}
        for run in sorted(runs):
            original = self._original_of[run.id] = self._original_of.get(run.rerun_of or "", run.id)
            if original == run.id:
                self.originals[run.id] = run
            if original == run.id or run.status != "skipped":
                self._latest[original] = run._replace(trigger=self.originals[original].trigger)
        self.by_date: defaultdict[str, list[KnownRun]] = defaultdict(list)  # without calls and skipped runs
        for original, latest in self._latest.items():
            if not self.originals[original].parent and latest.status != "skipped":
                self.by_date[latest.business_date].append(latest)

    def latest(self, run_id: str) -> KnownRun:
        return self._latest.get(self._original_of.get(run_id, "")) or KnownRun(run_id, "deleted")


def standings(
    backfill: Backfill, fires: Sequence[Fire], caused: Sequence[str | None], history: History
) -> list[Standing]:
    """One for each fire. `caused` has the id of each fire's run."""
    others = history.by_date
    by_date: defaultdict[str, list[tuple[Fire, KnownRun | None]]] = defaultdict(list)
    for fire, run_id in zip(fires, caused, strict=True):
        by_date[fire.business_date].append((fire, history.latest(run_id) if run_id else None))
    return [standing for day, own in by_date.items() for standing in _of_date(backfill, own, others[day])]


def _of_date(backfill: Backfill, own: list[tuple[Fire, KnownRun | None]], others: list[KnownRun]) -> Iterable[Standing]:
    if backfill.key:  # it asks for the date again, so what ran before it counts for nothing
        began = min((run.id for _, run in own if run), default="")
        others = [run for run in others if run.id >= began]
    successes = {run.trigger: run for run in others if run.status in DONE}
    # One run does the whole date's work under `once`, and a start by hand does that of a date's only fire.
    whole = max((run for run in others if backfill.once or (len(own) == 1 and not run.trigger)), default=None)
    for fire, run in own:
        decider = run
        if run and run.status == "skipped":
            decider = whole or successes.get(fire.trigger) or run
        elif run and whole and run.status in ("failed", "terminated") and whole.id > run.id:
            decider = whole
        yield Standing(fire.business_date, fire, run, decider)


def standing_of_left_out(backfill: Backfill, day: str, history: History) -> Standing:
    """The last run of each trigger must have succeeded, as for two markets, unless a start by hand came after it.

    So must that of each message key, for which no start by hand stands, and no message with other variables.
    """
    run = history.latest(backfill.left_out[day])
    others = history.by_date[day]
    by_hand = max((each for each in others if not each.trigger and each.id > run.id), default=None)
    decider = by_hand or run
    if decider.status in DONE and not backfill.once:
        since = "" if decider.trigger or decider.parent else decider.id
        fired = (each for each in others if each.trigger and backfill.trigger in (None, each.trigger))
        in_order = sorted(fired, key=lambda each: (each.status != "terminated", each.id))
        last = {(each.trigger, each.message_key): each for each in in_order}
        keyed = [each for each in in_order if each.message_key and each.status != "terminated"]
        instalments = {(each.trigger, each.message_key, each.message_digest): each for each in keyed}
        owed = [each for each in last.values() if each.message_key or each.id > since]
        owed += (*instalments.values(), *(each for each in keyed if each.status in LIVE))
        decider = max((each for each in owed if each.status not in DONE), default=decider)
    return Standing(day, None, run, decider)


def runs_otherwise(history: History, own: set[str], other_triggers: set[str]) -> dict[str, str]:
    """For each date, a run that no current trigger accounts for: started by hand, called, or fired before an edit."""
    found = [
        run
        for run in history.originals.values()
        if run.id not in own
        and run.trigger not in other_triggers
        and history.latest(run.id).status not in ("skipped", "terminated")
    ]
    # The last counts. Calls are each for their own values, so one that has not succeeded speaks for them all.
    found.sort(key=lambda run: (not run.parent, bool(run.parent) and history.latest(run.id).status not in DONE, run.id))
    return {run.business_date: run.id for run in found}
