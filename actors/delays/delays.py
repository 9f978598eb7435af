"""The owner of one partition starts every delay that is due. Each start has its own cause, so a repeat is harmless."""

import asyncio
import contextlib
import logging

import msgspec

from batonflow.actors.partitions.service import PartitionService
from batonflow.engine.schedules.business_days import business_days
from batonflow.engine.timestamps import DAY_MS
from batonflow.schemas.errors import Overloaded, Refusal, Unavailable
from batonflow.schemas.jobs import Job
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.sentences import say
from batonflow.schemas.triggers import SHORTEST_DELAY_MS, Delay
from batonflow.storage.catalog.kinds import JOB
from batonflow.storage.catalog.schedules import find_calendar, job_zone
from batonflow.storage.databases.database import StoreDown
from batonflow.storage.tables import delays

log = logging.getLogger(__name__)

_PARTITION = 0
_LOOK_EVERY_MS = SHORTEST_DELAY_MS - 1000  # so a new delay is seen before it is due, with no message to lose
_AT_ONCE = 200
_MISFIRE_MS = 10_000


class Delays(PartitionService):
    """Polls the table of delayed starts."""

    async def run(self) -> None:
        clock = self.context.app.clock
        while True:
            wake_at = clock.now() + _LOOK_EVERY_MS
            if _PARTITION in self.context.owned:
                with contextlib.suppress(StoreDown):
                    wake_at = await self._start_due(wake_at)
            await clock.sleep_until(wake_at, asyncio.Event())

    async def _start_due(self, latest: int) -> int:
        """Return when to look again."""
        app = self.context.app
        rows, now = await delays.earliest(app.database, _AT_ONCE), app.clock.now()
        if due := [row for row in rows if row.at <= now]:
            return now if any(await asyncio.gather(*(self._fire(row, now) for row in due))) else latest
        return min(rows[0].at, latest) if rows else latest

    async def _fire(self, due: delays.Due, now: int) -> bool:
        """False if it must be tried again."""
        app = self.context.app
        try:
            delay = due.delay
        except msgspec.DecodeError as error:
            log.error("delay %s cannot be read, and is set aside for a day: %s", due.id, error)
            await delays.move_on(app.database, due, now + DAY_MS)
            return True
        missed = now - due.at > _MISFIRE_MS and delay.misfire != "all"
        next_at = due.at + delay.every_ms * ((now - due.at) // delay.every_ms + 1 if missed else 1)
        is_last = next_at > delay.last_at
        try:
            try:
                # With no later start to take its place, a missed one is made late rather than lost.
                if (is_last or not missed or delay.misfire == "once") and self._is_open(due, delay):
                    await app.router.ask(_start(due, delay))
            except (Unavailable, Overloaded):
                raise
            except (Refusal, msgspec.DecodeError) as refusal:  # its job or calendar may be unreadable
                await app.router.ask(_missed(due, delay, refusal))
            await delays.move_on(app.database, due, None if is_last else next_at)
        except (Unavailable, Overloaded, StoreDown):
            return False
        return True

    def _is_open(self, due: delays.Due, delay: Delay) -> bool:
        app = self.context.app
        job = app.catalog.get(JOB, due.tenant, delay.job) or Job()
        day = business_days(job_zone(job, app.settings.timezone), job.day_starts).date_of(due.at // 1000)
        return all(find_calendar(app.catalog, due.tenant, name).includes(day) for name in delay.calendars)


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


def _missed(due: delays.Due, delay: Delay, refusal: Exception) -> RaiseAlert:
    """One a day, however often the delay repeats."""
    key = f"delay:{delay.nonce}:{due.at // DAY_MS}"
    return RaiseAlert(
        due.tenant,
        delay.job,
        "missed_fire",
        key,
        say("delay {id} started no run: {refusal}", id=due.id, refusal=refusal),
    )
