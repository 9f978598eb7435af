"""One trigger in its owner's memory: when it is next due, and what it does then. Instants are in seconds."""

import logging

import msgspec

from batonflow.actors.triggers.ledger import Address, Ledger
from batonflow.engine.calendars import BeyondCalendar, Calendar
from batonflow.engine.causes import fire_cause
from batonflow.engine.schedules import Schedule
from batonflow.engine.schedules.business_days import business_date_of
from batonflow.engine.schedules.coverage import coverage_warning, first_known, needs_earlier_dates, warning_time_s
from batonflow.engine.schedules.schedule import count_fires, latest_fires
from batonflow.schemas import firing
from batonflow.schemas.errors import Refusal
from batonflow.schemas.messages.alerts import AlertKind
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.sentences import keep_wording, say
from batonflow.schemas.triggers import MessageTrigger, Misfire
from batonflow.schemas.values import normalise
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.schedules import recorded_schedule

log = logging.getLogger(__name__)

_RUNS_AFTER_A_MISS: dict[Misfire, int] = {"skip": 0, "once": 1, "all": firing.MOST_CAUGHT_UP}


class ArmedTrigger(msgspec.Struct, eq=False, gc=False):  # untracked, as there may be 100,000
    """A trigger's stored record, with its compiled schedule and its next fire."""

    address: Address
    record: firing.TriggerRecord
    ledger: Ledger
    schedule: Schedule | None = None
    calendar: Calendar | None = None
    due_s: int | None = None
    look_at_s: int | None = None  # when its calendar needs attention
    unsaved: bool = False

    def set_status(self, status: firing.TriggerStatus, reason: str = "") -> None:
        record = self.record
        if record.status != status or record.reason != reason:
            record.status, record.reason, self.unsaved = status, reason, True
            keep_wording(record)
        if status != "active":
            self.due_s = None
        if status in firing.SWITCHED_OFF:
            self.look_at_s = None

    def compile(self, definitions: Definitions) -> None:
        self.schedule, self.calendar = recorded_schedule(definitions, self.address[0], self.record)
        self.look_at_s = warning_time_s(self.calendar)

    def look_ahead(self) -> None:
        assert self.schedule
        try:
            self.due_s = next(self.schedule.instants(self.record.cursor + 1), None)
        except BeyondCalendar as error:
            self.set_status("beyond_calendar", str(error))
            self.look_at_s = 0
        else:
            is_over = self.due_s is None and not isinstance(self.record.trigger, MessageTrigger)
            self.set_status("finished" if is_over else "active")

    def advance(self, until_s: int, now_s: int) -> None:
        """Deal with every fire up to `until_s`."""
        ledger, policy = self.ledger, self.record.trigger.misfire
        ledger.owned_since_s = min(ledger.owned_since_s, now_s)  # the clock may have been set back
        while self.due_s is not None and self.due_s <= until_s:
            if self.due_s < max(now_s - firing.MISFIRE_SECONDS, ledger.owned_since_s - firing.HANDOVER_SECONDS):
                self.catch_up(until_s, now_s, policy, say("no server could fire it in time"), outage=True)
            else:
                self._fire(self.due_s)
                self.record.cursor = self.due_s
            self.look_ahead()

    def catch_up(self, until_s: int, now_s: int, policy: Misfire, reason: str, *, outage: bool) -> None:
        """Note the fires from the one that is due to `until_s` as missed, and start those that the policy asks for."""
        assert self.schedule and self.due_s is not None
        wanted = _RUNS_AFTER_A_MISS[policy]
        latest = latest_fires(self.schedule, self.due_s, until_s, wanted + 2)
        cursor = latest[-1]
        is_fresh = cursor >= max(now_s - firing.MISFIRE_SECONDS, self.ledger.owned_since_s + 1)
        on_time = [latest.pop()] if outage and is_fresh else []
        late = latest[-wanted:] if policy == "all" or (wanted and not on_time) else []
        count = count_fires(self.schedule, self.due_s, latest[-1], firing.MOST_COUNTED)
        for instant in late + on_time:
            self._fire(instant)
        self.ledger.miss(self.address, self.due_s, latest[-1], count, len(late), reason, alert=outage)
        self.record.cursor, self.unsaved = cursor, True

    def _fire(self, instant: int) -> None:
        tenant, job, name = self.address
        variables, at = self.record.trigger.variables, instant * 1000
        day = business_date_of(at, self.record.judging_zone, self.record.day_starts)
        cause = fire_cause(name, instant)
        start = StartRun(tenant, job, cause, normalise(variables) if variables else {}, day, at, name, brief=True)
        self.ledger.starts.append(start)

    def check_calendar(self, now_s: int) -> None:
        """Warn of the calendar's end, say that it has stopped the trigger, or go on where the calendar begins."""
        calendar, record = self.calendar, self.record
        if self.look_at_s is None or now_s < self.look_at_s or calendar is None or self.schedule is None:
            return
        self.look_at_s = None
        near_end = warning_time_s(calendar)
        if record.status != "beyond_calendar":
            if near_end is not None and now_s < near_end:
                self.look_at_s = near_end
            elif warning := coverage_warning(self.schedule, calendar, now_s):
                self._alert(
                    "calendar_running_out",
                    f"ending:{calendar.covers_until}",
                    say("will stop: {warning}", warning=warning),
                )
            return
        if calendar.covers_from and needs_earlier_dates(self.schedule, record.cursor + 1):
            self._alert(
                "calendar_running_out",
                f"before:{calendar.covers_from}",
                say("is not firing: {reason}", reason=record.reason),
            )
            self.look_at_s = known = first_known(self.schedule, calendar.covers_from, record.cursor + 1)
            if known is not None and now_s >= known:
                record.cursor = known - 1
                self.look_ahead()
        elif near_end is not None and now_s < near_end:
            self.look_at_s = near_end
        else:
            self._alert(
                "calendar_running_out",
                f"ended:{calendar.covers_until}",
                say("has stopped: {reason}", reason=record.reason),
            )

    def mark_broken(self, error: Exception) -> None:
        """It stays broken until its job or its calendar is saved again, or its partition is next loaded."""
        if not isinstance(error, Refusal):
            log.error("trigger %s cannot be evaluated", "/".join(self.address), exc_info=error)
        self.schedule = self.look_at_s = None
        self.set_status(
            "broken",
            str(error) if isinstance(error, Refusal) else say("it cannot be evaluated: {error}", error=repr(error)),
        )
        self._alert(
            "broken_trigger", f"broken:{self.record.cursor}", say("is broken: {reason}", reason=self.record.reason)
        )

    def _alert(self, kind: AlertKind, key: str, text: str) -> None:
        if self.record.alerted != key:
            self.record.alerted, self.unsaved = key, True
            self.ledger.alert(self.address, kind, key, text)

    def save(self) -> None:
        self.ledger.save(self.address, self.record)
        self.unsaved = False
