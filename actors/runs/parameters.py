"""Pins a new run's parameters and snippets. Of its secrets it pins the names alone."""

from schemas.errors import BadInput
from schemas.jobs import Job
from schemas.messages.runs import StartRun
from schemas.parameters import Parameter
from schemas.runs import Failure, RunSpec
from transport.catalog.parameters import parameters_of, resolve_parameters, seal_given
from transport.catalog.snippets import snippet_edition
from transport.services import Services


def pin_parameters(spec: RunSpec, start: StartRun, job: Job, services: Services) -> None:
    """A caller who is there to hear it is refused. A trigger or a parent is not, so its run is created failed."""
    if edition := snippet_edition(services.catalog, spec.tenant):
        spec.snippet_edition = edition
    spec.sealed = start.sealed
    parameters = parameters_of(services.catalog, spec.tenant, job)
    if not parameters:
        return
    spec.declared = tuple(parameters)
    spec.secrets = tuple(name for name, parameter in parameters.items() if parameter.type == "secret")
    spec.variables = {name: value for name, value in start.variables.items() if name not in spec.secrets}
    try:
        spec.sealed = (start.sealed or {}) | seal_given(services.vault, parameters, start.variables) or None
        spec.variables = resolve_parameters(
            services.catalog, spec.tenant, job, spec.business_date, spec.variables, spec.timezone
        )
        _check_required_secrets(spec, parameters)
    except BadInput as error:
        if not start.trigger and not start.caller:
            raise
        spec.failure = Failure("bad_parameter", str(error))


def _check_required_secrets(spec: RunSpec, parameters: dict[str, Parameter]) -> None:
    for name in spec.secrets:
        if parameters[name].required and not parameters[name].value and name not in (spec.sealed or ()):
            raise BadInput(f"parameter {name}: it is required, and has no value")
