"""Turns a request to start a job into all that its run pins."""

import secrets
from collections.abc import Mapping

from batonflow.engine.causes import FOLLOW, MESSAGE
from batonflow.engine.schedules.business_days import business_date_of
from batonflow.schemas.errors import BadInput, Conflict, NotFound
from batonflow.schemas.firing import LEAP_SECONDS
from batonflow.schemas.jobs import Job
from batonflow.schemas.messages.runs import FIRE, StartRun
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.runs import MARKED_DONE, Failure, RunSpec
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables
from batonflow.services.access.principals import check_tenant
from batonflow.services.app import App
from batonflow.services.conditions.jobs import awaited_job
from batonflow.services.conditions.pinning import left_to_messages, pin_admission
from batonflow.storage.catalog.kinds import FLOW, HOLDS, JOB, MARKS
from batonflow.storage.catalog.parameters import parameters_of, resolve_parameters, seal_given
from batonflow.storage.catalog.schedules import job_zone
from batonflow.storage.catalog.snippets import snippet_edition


def spec_for(start: StartRun, app: App, now: int) -> RunSpec:
    job = app.catalog.get(JOB, start.tenant, start.job) or Job()
    if job.after:
        job = app.graph.dated(start.tenant, start.job)
    published = app.catalog.get(FLOW, start.tenant, start.job)
    version = start.version or (published and published.version)
    if not version:
        raise NotFound(say("there is no published job named {job}", job=start.job))
    if not job.enabled and not start.caller:
        raise Conflict(say("job {job} is disabled", job=start.job))
    if not start.caller:
        check_tenant(app.catalog, start.tenant)
    timezone = job_zone(job, app.settings.timezone)
    when = start.scheduled_at or now
    leeway = LEAP_SECONDS * 1000 if start.cause.startswith(FIRE) else 0  # a fire was due, even if the clock steps back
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
        gates=("start_time",) if when > now + leeway and not start.at_once else (),
        host=start.host,
        kept=start.kept,
        folder=start.folder,
        rewind=start.rewind,
        rerun_from=start.rerun_from,
        message_inputs=start.message_inputs,
        reason=start.reason,
        file_history=True,
        followers=start.followers,
        also_started_by=start.also_started_by,
        message_key=None if job.once else start.message_key,  # `once` makes the date one piece of work
        date_named=start.date_named,
        message_work=start.message_work,
        message_digest=start.message_digest,
        same_messages=start.same_messages,
        given_at=start.given_at,
        call_path=start.call_path,
        prompts=start.prompts,
        resends=start.resends,
        priority=job.priority or (start.caller.priority if start.caller else 0),
    )
    spec.holds = spec.own_holds = start.holds
    if holds := app.catalog.get(HOLDS, start.tenant, start.job):
        spec.holds += tuple(holds.by_date.get(spec.business_date, ()))
    pin_parameters(spec, start, job, app)
    pin_admission(spec, start, job, app)
    if start.started_by is None:
        if job.once or not start.cause.startswith(MESSAGE):  # a message brings work that no mark knew of
            _skip_if_marked_done(spec, app)
    elif job.conditions and not (start.caller or start.trigger or start.cause.startswith(FOLLOW)):
        _refuse_unknown_dates(spec, job, app)
    return spec


def _skip_if_marked_done(spec: RunSpec, app: App) -> None:
    marks = app.catalog.get(MARKS, spec.tenant, spec.job)
    if marks and not spec.caller and (mark := marks.by_date.get(spec.business_date)):
        spec.failure = Failure(MARKED_DONE, f"{spec.business_date} was {mark}")


def _refuse_unknown_dates(spec: RunSpec, job: Job, app: App) -> None:
    """For a caller who is there to hear it. A trigger's run waits instead, until the calendar is put right."""
    for name, condition in job.job_conditions().items():
        try:
            awaited_job(condition, spec.business_date).dates(app, spec.tenant)
        except BadInput as error:
            raise BadInput(say("condition {name}: {error}", name=name, error=error)) from None


def pin_parameters(spec: RunSpec, start: StartRun, job: Job, app: App) -> None:
    """Pin the parameters and snippets, and of secrets the names alone.

    A caller who is there to hear it is refused. A trigger or a parent is not, so its run is created failed.
    """
    if edition := snippet_edition(app.catalog, spec.tenant):
        spec.snippet_edition = edition
    spec.sealed = start.sealed
    parameters = parameters_of(app.catalog, spec.tenant, job)
    if not (parameters or job.shared_parameters):
        return
    spec.declared = tuple(parameters)
    spec.secrets = tuple(name for name, parameter in parameters.items() if parameter.type == "secret")
    spec.variables = {name: value for name, value in start.variables.items() if name not in spec.secrets}
    if start.variables:
        spec.given = tuple(name for name in parameters if name in spec.variables and name not in start.defaulted)
    try:
        spec.sealed = (start.sealed or {}) | seal_given(app.vault, parameters, start.variables) or None
        shared = _fitting_containers(spec.variables, parameters) if start.caller else {}
        given = spec.variables | {name: type(value)() for name, value in shared.items()}
        later = () if start.caller else left_to_messages(app, spec.tenant, job, given)
        spec.variables = resolve_parameters(
            app.catalog, spec.tenant, job, spec.business_date, given, spec.timezone, later
        )
        spec.variables.update(shared)
        for name in spec.secrets:
            if parameters[name].required and not parameters[name].value and name not in (spec.sealed or ()):
                raise BadInput(say("parameter {name}: it is required, and has no value", name=name))
    except BadInput as error:
        if not (start.trigger or start.caller or start.cause.startswith(FOLLOW)):
            raise
        spec.failure = Failure("bad_parameter", str(error))


def _fitting_containers(given: Variables, parameters: Mapping[str, Parameter]) -> Variables:
    """A parent's lists and maps need no converting, which would give each child a copy of its own."""
    kinds = {"list": list, "map": dict}
    return {name: given[name] for name, each in parameters.items() if type(given.get(name)) is kinds.get(each.type)}
