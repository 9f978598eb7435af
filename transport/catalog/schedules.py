"""A job's triggers, read together with the calendars and the zones that they depend on."""

from collections.abc import Iterator
from datetime import date

from engine.calendars import Calendar
from engine.schedules import Schedule, compile_schedule
from engine.schedules.spans import fires_of_dates
from schemas.backfills import Fire
from schemas.firing import TriggerStatus
from schemas.jobs import Job
from schemas.triggers import Trigger
from transport.access.tenants import is_disabled
from transport.catalog.calendars import find_calendar
from transport.catalog.catalog import Definitions
from transport.catalog.kinds import FLOW


def firing_zone(job: Job, trigger: Trigger, default: str) -> str:
    return trigger.timezone or job.timezone or default


def dating_zone(job: Job, trigger: Trigger, default: str) -> str:
    """The zone that gives a fire its business date."""
    return job.timezone or trigger.timezone or default


def schedule_of(
    definitions: Definitions, tenant: str, trigger: Trigger, timezone: str
) -> tuple[Schedule, Calendar | None]:
    calendar = find_calendar(definitions, tenant, trigger.calendar) if trigger.calendar else None
    return compile_schedule(trigger, calendar, timezone), calendar


def fires_between(
    definitions: Definitions, tenant: str, job: Job, name: str, first: date, last: date, default_zone: str
) -> Iterator[Fire]:
    """The named trigger's fires for a range of business dates."""
    trigger = job.triggers[name]
    schedule, _ = schedule_of(definitions, tenant, trigger, firing_zone(job, trigger, default_zone))
    return fires_of_dates(name, schedule, first, last, dating_zone(job, trigger, default_zone), job.day_starts)


def switched_off(
    definitions: Definitions, tenant: str, name: str, job: Job, paused: bool
) -> tuple[TriggerStatus, str] | None:
    """The status of a trigger of this job that must not fire, and why."""
    if paused:
        return "paused", "it is paused"
    if not job.enabled:
        return "disabled", "its job is disabled"
    if is_disabled(definitions, tenant):
        return "disabled", "its tenant is disabled"
    if definitions.get(FLOW, tenant, name) is None:
        return "unpublished", "its job has no published flow"
    return None
