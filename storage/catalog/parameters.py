"""The parameters that a job has, and their values on a business date."""

import functools
from collections.abc import Collection, Mapping
from datetime import date

from batonflow.engine.parameters import Sources, convert_plain, resolve
from batonflow.engine.schedules.fields import read_field
from batonflow.schemas.errors import BadInput
from batonflow.schemas.jobs import Job
from batonflow.schemas.parameters import Parameter
from batonflow.schemas.sentences import say
from batonflow.schemas.values import Variables
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import JOB, PARAMETER
from batonflow.storage.catalog.ownership import not_served, serves
from batonflow.storage.catalog.schedules import find_calendar
from batonflow.storage.catalog.snippets import find_snippet
from batonflow.storage.vault import Vault


def parameters_of(definitions: Definitions, tenant: str, job: Job | str) -> dict[str, Parameter]:
    """The shared parameters that the job lists, under its own. Do not change the result."""
    if isinstance(job, str):
        job = definitions.get(JOB, tenant, job) or Job()
    if not job.shared_parameters:
        return job.parameters
    listed = ((name, definitions.get(PARAMETER, tenant, name)) for name in job.shared_parameters)
    shared = {name: each for name, each in listed if each and serves(definitions, tenant, each.project, job.project)}
    return shared | job.parameters


def check_shared(definitions: Definitions, tenant: str, job: Job) -> None:
    """A parameter may have been given to another project since the job listed it. A run must not start without it."""
    for name in job.shared_parameters:
        found = definitions.get(PARAMETER, tenant, name)
        if found and name not in job.parameters and not serves(definitions, tenant, found.project, job.project):
            raise not_served("shared parameter", name)


def resolve_parameters(
    definitions: Definitions,
    tenant: str,
    job: Job | str,
    business_date: str,
    given: Mapping[str, object],
    timezone: str,
    later: Collection[str] = (),
) -> Variables:
    """The variables that a run would start with. It does no I/O, and raises BadInput naming each parameter at fault.

    Secrets are left out, and so are `sql` parameters unless they are given, and those that come `later`.
    """
    try:
        day = date.fromisoformat(business_date)
    except ValueError:
        raise BadInput(say("{business_date} is not a business date", business_date=repr(business_date))) from None
    if isinstance(job, Job):
        check_shared(definitions, tenant, job)
    sources = Sources(
        day,
        functools.partial(find_calendar, definitions, tenant),
        lambda reference: find_snippet(definitions, tenant, reference).text,
        timezone,
    )
    parameters = parameters_of(definitions, tenant, job)
    if later:
        parameters = {name: each for name, each in parameters.items() if name not in later}
    return resolve(parameters, given, sources)


def convert_given(
    definitions: Definitions, tenant: str, job: str, business_date: str, given: Variables, timezone: str
) -> Variables:
    """Values for a run under way, read as they would be at its start. No default is added."""
    declared = {name: each for name, each in parameters_of(definitions, tenant, job).items() if name in given}
    return resolve_parameters(definitions, tenant, Job(parameters=declared), business_date, given, timezone)


def seal_given(vault: Vault, parameters: Mapping[str, Parameter], given: Mapping[str, object]) -> dict[str, str]:
    """The secrets among the variables of a start, encrypted."""
    sealed = {}
    for name, parameter in parameters.items():
        if parameter.type == "secret" and given.get(name) not in (None, ""):
            sealed[name] = vault.seal(read_field(f"parameter {name}", convert_plain, "secret", given[name]))
    return sealed


def unseal_secrets(
    definitions: Definitions, vault: Vault, tenant: str, job: str, given: Mapping[str, str | None]
) -> dict[str, str]:
    """Those of the named secrets that have a value: the sealed one that came with the start, else the job's."""
    stored = {
        name: each.value for name, each in parameters_of(definitions, tenant, job).items() if each.type == "secret"
    }
    return {name: vault.unseal(sealed) for name in given if (sealed := given[name] or stored.get(name))}
