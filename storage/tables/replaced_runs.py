"""The runs that later messages have started with a run's name and key, which may have done its work."""

from collections.abc import Sequence
from typing import NamedTuple

from batonflow.storage.databases.database import Session

_RUNS_AT_A_TIME = 1000

# A child goes by its root's key. Two messages that name different dates are surely different work.
_LATER_RUNS = """
    SELECT own.id, own.status, top.status, max(later.id),
        max(CASE WHEN later.business_date = top.business_date THEN later.id END)
    FROM run AS own
    JOIN run AS top ON top.id = coalesce(own.root, own.id)
    JOIN {table} AS later ON later.tenant = top.tenant AND later.job = top.job AND later.message_key = top.message_key
        AND later.id > top.id AND later.message_work = top.message_work
    WHERE own.id = ANY($1) AND own.tenant = $2 AND later.message_key IS NOT NULL
        AND later.rerun_of IS NULL AND later.status <> 'skipped'
        AND (later.business_date = top.business_date OR later.date_named IS NULL OR top.date_named IS NULL)
    GROUP BY own.id, own.status, top.status
"""
# A failed run outlasts the success that made it good.
_REPLACEMENTS = f"{_LATER_RUNS.format(table='run')} UNION ALL {_LATER_RUNS.format(table='deleted_run')}"


class Replacement(NamedTuple):
    """The last such run of the same business date or, if there is none, of any other."""

    is_same_date: bool
    later: str
    has_failed: bool  # the earlier run, or its root


async def replacements(session: Session, tenant: str, run_ids: Sequence[str]) -> dict[str, Replacement]:
    found: dict[str, Replacement] = {}
    for begin in range(0, len(run_ids), _RUNS_AT_A_TIME):
        rows = await session.fetch(_REPLACEMENTS, list(run_ids[begin : begin + _RUNS_AT_A_TIME]), tenant)
        for id, status, root_status, last, last_of_date in rows:
            each = Replacement(last_of_date is not None, last_of_date or last, "failed" in (status, root_status))
            found[id] = max(each, found.get(id, each))
    return found
