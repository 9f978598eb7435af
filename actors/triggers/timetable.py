"""The triggers of one partition, in order of when they are due.

A fire writes no row for its trigger. The partition has one cursor, which counts for each of its active triggers.
"""

import logging
from decimal import Decimal

import msgspec

from batonflow.actors.partitions.service import PartitionContext
from batonflow.actors.timers import TimerQueue
from batonflow.actors.triggers.armed import ArmedTrigger
from batonflow.actors.triggers.edits import finish_old, follow
from batonflow.actors.triggers.ledger import Ledger
from batonflow.engine.schedules.timeline import Timeline
from batonflow.schemas.firing import LEAP_SECONDS, TriggerRecord
from batonflow.schemas.jobs import Job
from batonflow.schemas.triggers import Misfire
from batonflow.storage.catalog.kinds import JOB
from batonflow.storage.catalog.schedules import firing_zone
from batonflow.storage.tables.admission import JobKey

log = logging.getLogger(__name__)

_decode_record = msgspec.json.Decoder(TriggerRecord, float_hook=Decimal).decode


class Timetable:
    """Keeps one partition's triggers in step with their jobs, and fires them."""

    def __init__(self, context: PartitionContext, partition: int, timeline: Timeline) -> None:
        self._app = context.app
        self.timeline = timeline
        self.cursor_when_loaded = timeline.cursor
        self._ledger = Ledger(context, partition)
        self.timers: TimerQueue[ArmedTrigger] = TimerQueue()  # in seconds
        self._jobs: dict[JobKey, dict[str, ArmedTrigger]] = {}
        self.stored: dict[JobKey, dict[str, bytes]] = {}  # records that are yet to be read
        self.edited: dict[JobKey, int] = {}  # jobs to look at before anything else fires, and when each was saved

    def is_due(self, now_s: int) -> bool:
        return bool(self.edited) or self.timers.next_due(now_s + 1) <= now_s or self.timeline.is_stale(now_s)

    def jobs(self) -> list[JobKey]:
        """Those that have triggers."""
        return [*self._jobs, *self.stored]

    def set_back(self, now_s: int) -> None:
        """Only while no trigger is armed. Their records go back in the same commit."""
        self.timeline.set_back(now_s, bool(self.stored))
        self.cursor_when_loaded = self.timeline.cursor
        self._ledger.save_timeline(self.timeline)
        for key in list(self.stored):
            self._jobs[key] = self._restore(key, now_s)
            for armed in self._jobs[key].values():
                armed.save()

    def _note_time(self, now_s: int) -> None:
        """Before anything fires, so that a gap is committed with the fires that follow it."""
        if self.timeline.is_stale(now_s):
            self.timeline.note(now_s)
            self._ledger.save_timeline(self.timeline)

    def jobs_using(self, tenant: str, calendar: str) -> list[JobKey]:
        return [
            key
            for key, triggers in self._jobs.items()
            if key[0] == tenant and any(armed.record.trigger.calendar == calendar for armed in triggers.values())
        ]

    def work(self, now_s: int, stop_at_s: float) -> None:
        """Apply edits and then fire what is due, stopping early once the stopwatch passes `stop_at_s`."""
        self._note_time(now_s)
        while self.edited and self._app.clock.stopwatch() < stop_at_s:
            self._apply_edit(*self.edited.popitem(), now_s)
        if not self.edited and self.timers.next_due(now_s + 1) <= now_s:
            self._fire_due(now_s, stop_at_s)
        self._ledger.post_starts()

    def _fire_due(self, now_s: int, stop_at_s: float) -> None:
        handled = []
        for armed in self.timers.pop_due(now_s):
            self._advance(armed, now_s)
            handled.append(armed)
            if self._app.clock.stopwatch() > stop_at_s and self.is_due(now_s):
                for each in handled:  # they are ahead of the partition's cursor
                    each.save()
                return
        self.timeline.cursor = now_s
        self._ledger.save_timeline(self.timeline)

    def _advance(self, armed: ArmedTrigger, now_s: int) -> None:
        try:
            armed.advance(now_s, now_s)
            while armed.look_at_s is not None and armed.look_at_s <= now_s:
                armed.check_calendar(now_s)
                armed.advance(now_s, now_s)
        except Exception as error:
            armed.mark_broken(error)
        if armed.unsaved:
            armed.save()
        self.timers.set(armed, armed.due_s)
        if armed.look_at_s is not None:
            self.timers.bring_forward(armed, armed.look_at_s)

    def records(self, key: JobKey, now_s: int) -> dict[str, TriggerRecord]:
        """Copies of the job's triggers' records, with its latest edit applied."""
        if key in self.edited:
            self._apply_edit(key, self.edited.pop(key), now_s)
            self._ledger.post_starts()
        return {name: msgspec.structs.replace(armed.record) for name, armed in self._jobs.get(key, {}).items()}

    def switch(self, key: JobKey, name: str, held: bool, catch_up: Misfire, now_s: int) -> bool:
        """Pause or resume a trigger. Return whether there is one."""
        if name not in self.records(key, now_s):
            return False
        armed = self._jobs[key][name]
        armed.record.held, armed.unsaved = held, True
        self._apply_edit(key, now_s, now_s, {name: catch_up})
        self._ledger.post_starts()
        return True

    def _apply_edit(self, key: JobKey, saved_s: int, now_s: int, catch_up: dict[str, Misfire] | None = None) -> None:
        self._note_time(now_s)
        triggers = self._jobs.pop(key, None) or self._restore(key, now_s)
        try:
            job = self._app.catalog.get(JOB, *key)
        except msgspec.DecodeError as error:
            for armed in triggers.values():
                armed.mark_broken(error)
                self._advance(armed, now_s)
        else:
            for name in triggers.keys() - (job.triggers if job else ()):
                self._remove(triggers.pop(name), job, saved_s, now_s)
            if job:
                for name, trigger in job.triggers.items():
                    if name not in triggers:
                        timezone = firing_zone(job, trigger, self._app.settings.timezone)
                        record = TriggerRecord(trigger, timezone, saved_s, "finished", since=saved_s)
                        triggers[name] = ArmedTrigger((*key, name), record, self._ledger, unsaved=True)
                    self._follow(triggers[name], job, saved_s, now_s, (catch_up or {}).get(name, "skip"))
        if triggers:
            self._jobs[key] = triggers

    def _follow(self, armed: ArmedTrigger, job: Job, saved_s: int, now_s: int, catch_up: Misfire) -> None:
        cursor = armed.record.cursor
        try:
            follow(armed, self._app, job, saved_s, now_s, catch_up)
        except Exception as error:
            armed.mark_broken(error)
        # Its fires here may be ahead of the partition's cursor.
        armed.unsaved |= armed.record.cursor != cursor or (armed.due_s is not None and armed.due_s <= now_s)
        self._advance(armed, now_s)

    def _remove(self, armed: ArmedTrigger, job: Job | None, saved_s: int, now_s: int) -> None:
        if job:
            try:
                finish_old(armed, self._app, job, saved_s, now_s)
            except Exception:
                log.exception("trigger %s cannot be evaluated", "/".join(armed.address))
        self.timers.set(armed, None)
        self._ledger.forget(armed.address)

    def _restore(self, key: JobKey, now_s: int) -> dict[str, ArmedTrigger]:
        triggers = {}
        for name, stored in self.stored.pop(key, {}).items():
            try:
                record = _decode_record(stored)
            except msgspec.DecodeError as error:
                log.error("the state of trigger %s cannot be read, so it starts afresh: %s", (*key, name), error)
                continue
            is_ahead = max(record.cursor, record.since) > now_s + LEAP_SECONDS  # the clock has been set back
            if is_ahead:
                record.since = min(record.since, now_s)
                record.cursor = min(now_s, max(record.since, self.cursor_when_loaded))
            elif record.status == "active":
                record.cursor = max(record.cursor, self.cursor_when_loaded)
            triggers[name] = ArmedTrigger((*key, name), record, self._ledger, unsaved=is_ahead)
        return triggers
