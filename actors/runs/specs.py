"""Turns a request to start a job into all that its run pins."""

import secrets

from actors.admission.pinning import pin_admission
from actors.runs.parameters import pin_parameters
from engine.business_dates import business_date_of
from schemas.errors import Conflict, NotFound
from schemas.jobs import Job
from schemas.messages.runs import StartRun
from schemas.runs import RunSpec
from transport.access import check_tenant
from transport.catalog.holds import HOLDS
from transport.catalog.kinds import FLOW, JOB
from transport.catalog.schedules import job_zone
from transport.services import Services


def spec_for(start: StartRun, services: Services, now: int) -> RunSpec:
    job = services.catalog.get(JOB, start.tenant, start.job) or Job()
    published = services.catalog.get(FLOW, start.tenant, start.job)
    version = start.version or (published and published.version)
    if not version:
        raise NotFound(f"there is no published job named {start.job}")
    if not job.enabled and not start.caller:
        raise Conflict(f"job {start.job} is disabled")
    if not start.caller:
        check_tenant(services.catalog, start.tenant)
    timezone = job_zone(job, services.settings.timezone)
    when = start.scheduled_at or now
    spec = RunSpec(
        start.tenant,
        start.job,
        version,
        start.business_date or business_date_of(when, timezone, job.day_starts),
        timezone,
        start.variables,
        secrets.token_hex(16),
        when,
        start.trigger,
        start.started_by,
        start.caller,
        start.rerun_of,
        gates=("start_time",) if when > now else (),
        host=start.host,
        kept=start.kept,
        folder=start.folder,
        rewind=start.rewind,
        file_history=True,
    )
    spec.holds = spec.own_holds = start.holds
    if holds := services.catalog.get(HOLDS, start.tenant, start.job):
        spec.holds += tuple(holds.by_date.get(spec.business_date, ()))
    pin_parameters(spec, start, job, services)
    pin_admission(spec, start, job, services)
    return spec
