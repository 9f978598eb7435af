"""Brings a trigger into line with its definition. An edit takes effect from the second in which it was saved."""

from contextlib import suppress

import msgspec

from batonflow.actors.triggers.armed import Armed
from batonflow.schemas.errors import Refusal
from batonflow.schemas.firing import SWITCHED_OFF
from batonflow.schemas.jobs import Job
from batonflow.schemas.triggers import Misfire, Trigger
from batonflow.services.app import App
from batonflow.storage.catalog.calendars import find_calendar
from batonflow.storage.catalog.schedules import firing_zone, judging_zone, switched_off


def _timing(trigger: Trigger) -> Trigger:
    return msgspec.structs.replace(trigger, misfire="once", variables={}, paused=False)


def finish_old(armed: Armed, app: App, job: Job, saved: int, now: int) -> None:
    """Give the definition that is being replaced the fires that fell before the edit."""
    record = armed.record
    if not record.judging_zone:
        record.judging_zone, record.day_starts = job.timezone or record.timezone, job.day_starts
    if record.status == "active":
        with suppress(Refusal):  # its calendar may have gone with the edit
            if armed.schedule is None:
                armed.compile(app.catalog)
                armed.look_ahead()
            armed.advance(saved, now)
    if record.status in ("active", "finished"):
        record.cursor, armed.unsaved = max(record.cursor, saved), True


def follow(armed: Armed, app: App, job: Job, saved: int, now: int, catch_up: Misfire) -> None:
    tenant, job_name, name = armed.address
    catalog, record, trigger = app.catalog, armed.record, job.triggers[name]
    timezone = firing_zone(job, trigger, app.settings.timezone)
    dating = judging_zone(job, trigger, app.settings.timezone), job.day_starts
    redated = (record.judging_zone, record.day_starts) != dating
    if record.timezone != timezone and not (trigger.timezone or job.timezone):
        saved = now  # it may be the server's own zone that has changed
    edited = record.trigger != trigger or record.timezone != timezone
    retimed = edited and (record.timezone != timezone or _timing(record.trigger) != _timing(trigger))
    off = switched_off(catalog, tenant, job_name, job, record.held or trigger.paused)
    calendar = find_calendar(catalog, tenant, trigger.calendar) if trigger.calendar and armed.calendar else None
    if retimed or redated or off or armed.calendar is not calendar:
        finish_old(armed, app, job, saved, now)
    record.trigger, record.timezone = trigger, timezone
    record.judging_zone, record.day_starts = dating
    armed.unsaved |= edited or redated
    if retimed:
        record.cursor = saved
    if record.status in ("disabled", "unpublished") and (not off or off[0] == "paused"):
        record.since = saved
    if off:
        armed.set_status(*off)
        return
    was, why = record.status, record.reason
    armed.compile(catalog)
    armed.look_ahead()
    if was in SWITCHED_OFF:
        if armed.due is not None and armed.due <= saved:
            armed.catch_up(saved, now, catch_up, why.replace(" is ", " was ").replace(" has ", " had "), outage=False)
        record.cursor = saved
        armed.look_ahead()
