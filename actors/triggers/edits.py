"""Brings a trigger up to date with its definition. An edit takes effect from the second in which it was saved."""

from contextlib import suppress

import msgspec

from batonflow.actors.triggers.armed import ArmedTrigger
from batonflow.schemas.errors import Refusal
from batonflow.schemas.firing import SWITCHED_OFF
from batonflow.schemas.jobs import Job
from batonflow.schemas.triggers import MessageTrigger, Misfire, Trigger
from batonflow.services.app import App
from batonflow.storage.catalog.schedules import find_calendar, firing_zone, judging_zone, switched_off


def _timing(trigger: Trigger) -> Trigger | None:
    if isinstance(trigger, MessageTrigger):
        return None
    return msgspec.structs.replace(trigger, misfire="once", variables={}, paused=False)


def finish_old(armed: ArmedTrigger, app: App, job: Job, saved_s: int, now_s: int) -> None:
    """Give the definition that is being replaced the fires that fell before the edit."""
    record = armed.record
    if not record.judging_zone:
        record.judging_zone, record.day_starts = job.timezone or record.timezone, job.day_starts
    if record.status == "active":
        with suppress(Refusal):  # its calendar may have gone with the edit
            if armed.schedule is None:
                armed.compile(app.catalog)
                armed.look_ahead()
            armed.advance(saved_s, now_s)
    if record.status in ("active", "finished"):
        record.cursor, armed.unsaved = max(record.cursor, saved_s), True


def follow(armed: ArmedTrigger, app: App, job: Job, saved_s: int, now_s: int, catch_up: Misfire) -> None:
    tenant, job_name, name = armed.address
    catalog, record, trigger = app.catalog, armed.record, job.triggers[name]
    timezone = firing_zone(job, trigger, app.settings.timezone)
    dating = judging_zone(job, trigger, app.settings.timezone), job.day_starts
    redated = (record.judging_zone, record.day_starts) != dating
    if record.timezone != timezone and not (trigger.timezone or job.timezone):
        saved_s = now_s  # it may be the server's own zone that has changed
    edited = record.trigger != trigger or record.timezone != timezone
    retimed = edited and (record.timezone != timezone or _timing(record.trigger) != _timing(trigger))
    off = switched_off(catalog, tenant, job_name, job, record.held or trigger.paused)
    calendar = find_calendar(catalog, tenant, trigger.calendar) if trigger.calendar and armed.calendar else None
    if retimed or redated or off or armed.calendar is not calendar:
        finish_old(armed, app, job, saved_s, now_s)
    record.trigger, record.timezone = trigger, timezone
    record.judging_zone, record.day_starts = dating
    armed.unsaved |= edited or redated
    if retimed:
        record.cursor = saved_s
    if record.status in ("disabled", "unpublished") and (not off or off[0] == "paused"):
        record.since = saved_s
    if off:
        armed.set_status(*off)
        return
    was, why = record.status, record.reason
    armed.compile(catalog)
    armed.look_ahead()
    if was in SWITCHED_OFF:
        if armed.due_s is not None and armed.due_s <= saved_s:
            reason = why.replace(" is ", " was ").replace(" has ", " had ")
            armed.catch_up(saved_s, now_s, catch_up, reason, outage=False)
        record.cursor = saved_s
        armed.look_ahead()
