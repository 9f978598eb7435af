"""Refuses starts when an engine is full, and then only those of the jobs and tenants that have filled it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable

_RECOUNT_SECONDS = 0.1

Entry = tuple[str, str, int]
"""A tenant, a job, and the bytes of one of its runs."""


class Usage:
    """Who has how many of an engine's runs, and of their bytes. It is counted only while the engine is full."""

    def __init__(self, entries: Callable[[], Iterable[Entry]]) -> None:
        self._entries = entries
        self._clock = asyncio.get_running_loop().time
        self._stale_at_s = 0.0
        self._runs: Counter[tuple[str, str]] = Counter()  # by tenant and job. An empty job stands for all
        self._bytes: Counter[tuple[str, str]] = Counter()

    def admit(self, entry: Entry, runs: tuple[int, int], size: tuple[int, int]) -> bool:
        """For when a limit is reached. `runs` and `size` are each what the engine has in all, and its limit."""
        if self._clock() >= self._stale_at_s:
            self._runs, self._bytes = Counter(), Counter()
            for each in self._entries():
                self._add(*each)
            self._stale_at_s = self._clock() + _RECOUNT_SECONDS
        tenant, job, _ = entry
        for (total, limit), counts in ((runs, self._runs), (size, self._bytes)):
            if not _has_room(total, limit, counts[tenant, ""], counts[tenant, job]):
                return False
        self._add(*entry)
        return True

    def _add(self, tenant: str, job: str, size: int) -> None:
        for key in ((tenant, ""), (tenant, job)):
            self._runs[key] += 1
            self._bytes[key] += size


def _has_room(total: int, limit: int, of_tenant: int, of_job: int) -> bool:
    """A quarter more is kept for jobs that have little, and a further quarter for tenants that have little."""
    return (
        total < limit
        or (total < limit * 1.25 and of_job < limit / 100)
        or (total < limit * 1.5 and of_tenant < limit / 20)
    )
