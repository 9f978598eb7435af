"""How a change to a run's inputs passes on to the runs that used it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Cause(NamedTuple):
    """A change to one of a run's own inputs."""

    id: str  # sorts by time. A run is accepted up to such an id
    run: str
    reason: str
    outdates: bool  # or else the run only gets `inputs_changed`


class Flags(NamedTuple):
    """Why, by run."""

    outdated: dict[str, str]
    inputs_changed: dict[str, str]
    newest_cause: dict[str, str]


def spread(causes: Iterable[Cause], uses: Iterable[Sequence[Any]]) -> Flags:
    """`uses` has rows of (a run, one that used it, whether their date is the same, up to where that is accepted)."""
    flags, users = Flags({}, {}, {}), defaultdict(list)
    for used, *user in uses:
        users[used].append(user)
    # The newest cause goes first, as it reaches all that an older one does.
    for cause in sorted(causes, reverse=True):
        reached = [(cause.run, cause.outdates)]
        while reached:
            run, outdates = reached.pop()
            if run in (flagged := flags.outdated if outdates else flags.inputs_changed):
                continue
            flagged[run] = cause.reason
            flags.newest_cause.setdefault(run, cause.id)
            for user, is_same_date, accepted_up_to in users.get(run, ()):
                if cause.id > (accepted_up_to or ""):
                    reached.append((user, outdates and is_same_date))
    return flags
