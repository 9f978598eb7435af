"""A job's triggers, read together with the calendars and the zones that they depend on."""

import functools
from collections.abc import Iterator
from datetime import date

from batonflow.engine.calendars import Calendar, builtin_calendar, calendar_from
from batonflow.engine.calendars.corrections import why_not_built_in
from batonflow.engine.schedules import Schedule, compile_schedule
from batonflow.engine.schedules.business_days import BusinessDays, business_days
from batonflow.engine.schedules.schedule import fires_of_dates
from batonflow.schemas.backfills import Fire
from batonflow.schemas.calendars import CalendarDefinition
from batonflow.schemas.errors import BadInput
from batonflow.schemas.firing import TriggerRecord, TriggerStatus
from batonflow.schemas.jobs import Job
from batonflow.schemas.sentences import say
from batonflow.schemas.triggers import Trigger
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import CALENDAR, FLOW
from batonflow.storage.catalog.tenants import is_disabled


class _Same:
    """Compares by identity, since hashing a definition would read all its dates."""

    def __init__(self, definition: CalendarDefinition) -> None:
        self.definition = definition

    def __hash__(self) -> int:
        return id(self.definition)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.definition is self.definition


@functools.lru_cache(maxsize=1024)
def _compiled(name: str, same: _Same) -> Calendar:
    return calendar_from(name, same.definition)


def find_calendar(definitions: Definitions, tenant: str, name: str) -> Calendar:
    """The tenant's own, else the built-in one. Raises BadInput if there is neither."""
    own = definitions.get(CALENDAR, tenant, name)
    calendar = builtin_calendar(name) if own is None else _compiled(name, _Same(own))
    if calendar is None:
        raise BadInput(say("there is no calendar named {name}{name2}", name=name[:100], name2=why_not_built_in(name)))
    return calendar


def job_zone(job: Job, default: str) -> str:
    """The one zone of all its dates and times: its own, else the one that its triggers name, else `default`."""
    named = (job.triggers[name].timezone for name in sorted(job.triggers))
    return (job.timezone or next(filter(None, named), default)).strip()


def firing_zone(job: Job, trigger: Trigger, default: str) -> str:
    return trigger.timezone or job.timezone or default


def judging_zone(job: Job, trigger: Trigger, default: str) -> str:
    """The zone of its fires' business dates. It is the job's, but for a job whose triggers disagree."""
    return job.timezone or firing_zone(job, trigger, default)


def zone_conflict(job: Job, default: str) -> str | None:
    """Why the job's triggers cannot give it a zone."""
    zones = sorted({judging_zone(job, trigger, default).strip() for trigger in job.timed_triggers.values()})
    if len(zones) < 2:
        return None
    cause = say(
        "the triggers fire in {zones}, and a job has one zone for its dates. Give the job a timezone",
        zones=" and ".join(zones),
    )
    if unnamed := [name for name, trigger in job.timed_triggers.items() if not trigger.timezone]:
        return say(
            "{cause}. That moves {unnamed} to the job's zone, unless given the timezone {default}",
            cause=cause,
            unnamed=", ".join(unnamed),
            default=default,
        )
    return say(
        "{cause}. The triggers keep their zones and times. For a date in each zone, use a job for each", cause=cause
    )


def schedule_of(
    definitions: Definitions, tenant: str, trigger: Trigger, timezone: str, days: BusinessDays
) -> tuple[Schedule, Calendar | None]:
    calendar = find_calendar(definitions, tenant, trigger.calendar) if trigger.calendar else None
    return compile_schedule(trigger, calendar, timezone, days), calendar


def schedule_in(definitions: Definitions, tenant: str, job: Job, trigger: Trigger, default_zone: str) -> Schedule:
    """The schedule that a trigger has as one of this job's."""
    days = business_days(judging_zone(job, trigger, default_zone), job.day_starts)
    return schedule_of(definitions, tenant, trigger, firing_zone(job, trigger, default_zone), days)[0]


def recorded_schedule(definitions: Definitions, tenant: str, record: TriggerRecord) -> tuple[Schedule, Calendar | None]:
    days = business_days(record.judging_zone or record.timezone, record.day_starts)
    return schedule_of(definitions, tenant, record.trigger, record.timezone, days)


def fires_between(
    definitions: Definitions, tenant: str, job: Job, name: str, first: date, last: date, default_zone: str
) -> Iterator[Fire]:
    """The named trigger's fires for a range of business dates."""
    schedule = schedule_in(definitions, tenant, job, job.triggers[name], default_zone)
    return fires_of_dates(name, schedule, first, last)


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
