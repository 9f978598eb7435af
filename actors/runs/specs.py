"""Turns a request to start a job into all that its run pins."""

import secrets

from batonflow.actors.runs.parameters import pin_parameters
from batonflow.engine.schedules.business_days import business_date_of
from batonflow.schemas.errors import Conflict, NotFound
from batonflow.schemas.jobs import Job
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.runs import RunSpec
from batonflow.services.access.tenants import check_tenant
from batonflow.services.app import App
from batonflow.services.conditions.pinning import pin_admission
from batonflow.storage.catalog.kinds import FLOW, HOLDS, JOB
from batonflow.storage.catalog.schedules import job_zone


def spec_for(start: StartRun, app: App, now: int) -> RunSpec:
    job = app.catalog.get(JOB, start.tenant, start.job) or Job()
    published = app.catalog.get(FLOW, start.tenant, start.job)
    version = start.version or (published and published.version)
    if not version:
        raise NotFound(f"there is no published job named {start.job}")
    if not job.enabled and not start.caller:
        raise Conflict(f"job {start.job} is disabled")
    if not start.caller:
        check_tenant(app.catalog, start.tenant)
    timezone = job_zone(job, app.settings.timezone)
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
    if holds := app.catalog.get(HOLDS, start.tenant, start.job):
        spec.holds += tuple(holds.by_date.get(spec.business_date, ()))
    pin_parameters(spec, start, job, app)
    pin_admission(spec, start, job, app)
    return spec
