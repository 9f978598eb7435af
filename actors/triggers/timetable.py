"""The triggers of one partition, in order of when they are due.

A fire writes no row for its trigger. The partition has one cursor, which counts for each of its active triggers.
"""

import logging
import time
from decimal import Decimal

import msgspec

from batonflow.actors.partitions.service import PartitionContext
from batonflow.actors.timers import TimerQueue
from batonflow.actors.triggers.armed import Armed
from batonflow.actors.triggers.edits import finish_old, follow
from batonflow.actors.triggers.ledger import Ledger
from batonflow.schemas.firing import TriggerRecord
from batonflow.schemas.jobs import Job
from batonflow.schemas.triggers import Misfire
from batonflow.storage.catalog.kinds import JOB
from batonflow.storage.catalog.schedules import firing_zone
from batonflow.storage.tables.admission import JobKey

log = logging.getLogger(__name__)

_decode_record = msgspec.json.Decoder(TriggerRecord, float_hook=Decimal).decode


class Timetable:
    def __init__(self, context: PartitionContext, partition: int, cursor: int) -> None:
        self._app = context.app
        self.cursor_when_loaded = cursor
        self._ledger = Ledger(context, partition)
        self.timers: TimerQueue[Armed] = TimerQueue()  # in seconds
        self._jobs: dict[JobKey, dict[str, Armed]] = {}
        self.stored: dict[JobKey, dict[str, bytes]] = {}  # records that are yet to be read
        self.edited: dict[JobKey, int] = {}  # jobs to look at before anything else fires, and when each was saved

    def is_due(self, now: int) -> bool:
        return bool(self.edited) or self.timers.next_due(now + 1) <= now

    def jobs_using(self, tenant: str, calendar: str) -> list[JobKey]:
        return [
            key
            for key, triggers in self._jobs.items()
            if key[0] == tenant and any(armed.record.trigger.calendar == calendar for armed in triggers.values())
        ]

    def work(self, now: int, deadline: float) -> None:
        """Take in edits and then fire what is due, stopping early once `time.monotonic()` passes the deadline."""
        while self.edited and time.monotonic() < deadline:
            self._take_in(*self.edited.popitem(), now)
        if not self.edited and self.is_due(now):
            self._fire_due(now, deadline)
        self._ledger.post_starts()

    def _fire_due(self, now: int, deadline: float) -> None:
        handled = []
        for armed in self.timers.pop_due(now):
            self._advance(armed, now)
            handled.append(armed)
            if time.monotonic() > deadline and self.is_due(now):
                for each in handled:  # they are ahead of the partition's cursor
                    each.save()
                return
        self._ledger.save_cursor(now)

    def _advance(self, armed: Armed, now: int) -> None:
        try:
            armed.advance(now, now)
            while armed.look_at is not None and armed.look_at <= now:
                armed.mind_calendar(now)
                armed.advance(now, now)
        except Exception as error:
            armed.flag(error)
        if armed.unsaved:
            armed.save()
        self.timers.set(armed, armed.wake)

    def records(self, key: JobKey, now: int) -> dict[str, TriggerRecord]:
        """Copies of the job's triggers' records, with its latest edit taken in."""
        if key in self.edited:
            self._take_in(key, self.edited.pop(key), now)
            self._ledger.post_starts()
        return {name: msgspec.structs.replace(armed.record) for name, armed in self._jobs.get(key, {}).items()}

    def switch(self, key: JobKey, name: str, held: bool, catch_up: Misfire, now: int) -> bool:
        """Pause or resume a trigger. Return whether there is one."""
        if name not in self.records(key, now):
            return False
        armed = self._jobs[key][name]
        armed.record.held, armed.unsaved = held, True
        self._take_in(key, now, now, {name: catch_up})
        self._ledger.post_starts()
        return True

    def _take_in(self, key: JobKey, saved: int, now: int, catch_up: dict[str, Misfire] | None = None) -> None:
        triggers = self._jobs.pop(key, None) or self._restore(key)
        try:
            job = self._app.catalog.get(JOB, *key)
        except msgspec.DecodeError as error:
            for armed in triggers.values():
                armed.flag(error)
                self._advance(armed, now)
        else:
            for name in triggers.keys() - (job.triggers if job else ()):
                self._remove(triggers.pop(name), job, saved, now)
            if job:
                for name in job.triggers:
                    if name not in triggers:
                        triggers[name] = self._create(key, job, name, saved)
                    self._follow(triggers[name], job, saved, now, catch_up.get(name, "skip") if catch_up else "skip")
        if triggers:
            self._jobs[key] = triggers

    def _follow(self, armed: Armed, job: Job, saved: int, now: int, catch_up: Misfire) -> None:
        cursor = armed.record.cursor
        try:
            follow(armed, self._app, job, saved, now, catch_up)
        except Exception as error:
            armed.flag(error)
        # Its fires here may be ahead of the partition's cursor.
        armed.unsaved |= armed.record.cursor != cursor or (armed.due is not None and armed.due <= now)
        self._advance(armed, now)

    def _create(self, key: JobKey, job: Job, name: str, saved: int) -> Armed:
        trigger = job.triggers[name]
        timezone = firing_zone(job, trigger, self._app.settings.timezone)
        record = TriggerRecord(trigger, timezone, saved, "finished", since=saved)
        return Armed((*key, name), record, self._ledger, unsaved=True)

    def _remove(self, armed: Armed, job: Job | None, saved: int, now: int) -> None:
        if job:
            try:
                finish_old(armed, self._app, job, saved, now)
            except Exception:
                log.exception("trigger %s cannot be evaluated", "/".join(armed.address))
        self.timers.set(armed, None)
        self._ledger.forget(armed.address)

    def _restore(self, key: JobKey) -> dict[str, Armed]:
        triggers = {}
        for name, stored in self.stored.pop(key, {}).items():
            try:
                record = _decode_record(stored)
            except msgspec.DecodeError as error:
                log.error("the state of trigger %s cannot be read, so it starts afresh: %s", (*key, name), error)
                continue
            if record.status == "active":
                record.cursor = max(record.cursor, self.cursor_when_loaded)
            triggers[name] = Armed((*key, name), record, self._ledger)
        return triggers
