"""Remembers which runs are outdated on dates where that is costly to work out, as after a large redo."""

from collections import ChainMap
from collections.abc import Mapping
from typing import NamedTuple

from batonflow.storage.databases.database import Session
from batonflow.storage.tables.inputs import direct_inputs, outdated_on, stamps_of

WORTH_KEEPING = 200  # outdated runs
_MOST_DATES = 64


class _Answer(NamedTuple):
    stamps: set[str]  # as they were before it was worked out
    outdated: dict[str, str]


class OutdatedRuns:
    """A kept answer holds while its date's stamps are the same, but for runs that have started since.

    One of those may have passed its check just before an input was superseded. Its direct inputs show that, and no
    further run can have started on it without such a look.
    """

    def __init__(self, database: Session) -> None:
        self._database = database
        self._kept: dict[tuple[str, str], _Answer] = {}

    async def among(self, tenant: str, successes: Mapping[str, list[str]]) -> Mapping[str, str]:
        """Why, for those of these runs that are outdated, and perhaps for others. The runs are given by date."""
        others = [day for day in successes if (tenant, day) not in self._kept]
        found = await outdated_on(self._database, tenant, others) if others else {}
        if len(found) < WORTH_KEEPING:
            successes = {day: ids for day, ids in successes.items() if day not in others}
        return ChainMap(*[await self._of_date(tenant, day, ids) for day, ids in successes.items()], found)

    async def _of_date(self, tenant: str, day: str, run_ids: list[str]) -> dict[str, str]:
        stamps, answer = await stamps_of(self._database, tenant, day), self._kept.get((tenant, day))
        if not answer or answer.stamps != stamps or await self._misses_any(answer.outdated, run_ids):
            answer = _Answer(stamps, await outdated_on(self._database, tenant, [day]))
        self._kept.pop((tenant, day), None)
        if len(answer.outdated) >= WORTH_KEEPING:
            self._kept[tenant, day] = answer
        if len(self._kept) > _MOST_DATES:
            del self._kept[next(iter(self._kept))]
        return answer.outdated

    async def _misses_any(self, outdated: dict[str, str], run_ids: list[str]) -> bool:
        rows = await direct_inputs(self._database, [id for id in run_ids if id not in outdated])
        return any(is_superseded or used in outdated for _, used, is_superseded in rows)
