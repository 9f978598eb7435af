"""The owner of one partition starts every delay that is due. Each start has its own cause, so a repeat is harmless."""

import asyncio
import contextlib

from actors.partitions.resident import Resident
from engine.schedules.business_days import business_days
from schemas.delays import SHORTEST_DELAY_MS, Delay
from schemas.errors import Overloaded, Refusal, Unavailable
from schemas.jobs import Job
from schemas.messages.alerts import RaiseAlert
from schemas.messages.runs import StartRun
from transport.catalog.calendars import find_calendar
from transport.catalog.kinds import JOB
from transport.catalog.schedules import job_zone
from transport.store import delays
from transport.store.database import StoreDown

_PARTITION = 0
_LOOK_EVERY_MS = SHORTEST_DELAY_MS - 1000  # so a new delay is seen before it is due, with no message to lose
_AT_ONCE = 200
_MISFIRE_MS = 10_000
_DAY_MS = 86_400_000


class Delays(Resident):
    async def run(self) -> None:
        clock = self.home.services.clock
        while True:
            wake_at = clock.now() + _LOOK_EVERY_MS
            if _PARTITION in self.home.owned:
                with contextlib.suppress(StoreDown):
                    wake_at = await self._start_due(wake_at)
            await clock.sleep_until(wake_at, asyncio.Event())

    async def _start_due(self, latest: int) -> int:
        """Return when to look again."""
        services = self.home.services
        rows, now = await delays.earliest(services.database, _AT_ONCE), services.clock.now()
        if due := [row for row in rows if row.at <= now]:
            return now if any(await asyncio.gather(*(self._fire(row, now) for row in due))) else latest
        return min(rows[0].at, latest) if rows else latest

    async def _fire(self, due: delays.Due, now: int) -> bool:
        """False if it must be tried again."""
        services, delay = self.home.services, due.delay
        missed = now - due.at > _MISFIRE_MS and delay.misfire != "all"
        next_at = due.at + delay.every_ms * ((now - due.at) // delay.every_ms + 1 if missed else 1)
        is_last = next_at > delay.last_at
        try:
            try:
                # With no later start to take its place, a missed one is made late rather than lost.
                if (is_last or not missed or delay.misfire == "once") and self._is_open(due, delay):
                    await services.router.ask(_start(due, delay))
            except (Unavailable, Overloaded):
                raise
            except Refusal as refusal:
                await services.router.ask(_missed(due, delay, refusal))
            await delays.move_on(services.database, due, None if is_last else next_at)
        except (Unavailable, Overloaded, StoreDown):
            return False
        return True

    def _is_open(self, due: delays.Due, delay: Delay) -> bool:
        services = self.home.services
        job = services.catalog.get(JOB, due.tenant, delay.job) or Job()
        day = business_days(job_zone(job, services.settings.timezone), job.day_starts).date_of(due.at // 1000)
        return all(find_calendar(services.catalog, due.tenant, name).includes(day) for name in delay.calendars)


def _start(due: delays.Due, delay: Delay) -> StartRun:
    return StartRun(
        due.tenant,
        delay.job,
        f"delay:{delay.nonce}:{due.at}",
        delay.variables,
        scheduled_at=due.at,
        trigger=f"delay {due.id}",  # no caller waits, so a bad parameter leaves a failed run
        started_by=delay.started_by,
        brief=True,
    )


def _missed(due: delays.Due, delay: Delay, refusal: Refusal) -> RaiseAlert:
    """One a day, however often the delay repeats."""
    key = f"delay:{delay.nonce}:{due.at // _DAY_MS}"
    return RaiseAlert(due.tenant, delay.job, "missed_fire", key, f"delay {due.id} started no run: {refusal}")


RESIDENTS = [Delays]
