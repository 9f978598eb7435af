"""Pins a new run's parameters and snippets. Of its secrets it pins the names alone."""

from batonflow.schemas.errors import BadInput
from batonflow.schemas.jobs import Job
from batonflow.schemas.messages.runs import StartRun
from batonflow.schemas.runs import Failure, RunSpec
from batonflow.services.app import App
from batonflow.storage.catalog.parameters import parameters_of, resolve_parameters, seal_given
from batonflow.storage.catalog.snippets import snippet_edition


def pin_parameters(spec: RunSpec, start: StartRun, job: Job, app: App) -> None:
    """A caller who is there to hear it is refused. A trigger or a parent is not, so its run is created failed."""
    if edition := snippet_edition(app.catalog, spec.tenant):
        spec.snippet_edition = edition
    spec.sealed = start.sealed
    parameters = parameters_of(app.catalog, spec.tenant, job)
    if not parameters:
        return
    spec.declared = tuple(parameters)
    spec.secrets = tuple(name for name, parameter in parameters.items() if parameter.type == "secret")
    spec.variables = {name: value for name, value in start.variables.items() if name not in spec.secrets}
    try:
        spec.sealed = (start.sealed or {}) | seal_given(app.vault, parameters, start.variables) or None
        spec.variables = resolve_parameters(
            app.catalog, spec.tenant, job, spec.business_date, spec.variables, spec.timezone
        )
        for name in spec.secrets:
            if parameters[name].required and not parameters[name].value and name not in (spec.sealed or ()):
                raise BadInput(f"parameter {name}: it is required, and has no value")
    except BadInput as error:
        if not start.trigger and not start.caller:
            raise
        spec.failure = Failure("bad_parameter", str(error))
