"""Inputs that a node takes from the job's parameters as they are stored, never from what a run was given."""

import contextlib
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from batonflow.engine.machine.state import Run
from batonflow.engine.parameter_servers import MAIL_HOST, ftp_server, mail_server
from batonflow.engine.parameters import convert_plain
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.ftp import FtpInputs
from batonflow.schemas.nodes.mail import MailInputs
from batonflow.schemas.sentences import say
from batonflow.schemas.tasks import TaskAssignment
from batonflow.schemas.values import Variables, normalise
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.parameters import parameters_of
from batonflow.storage.catalog.snippets import find_snippet

_TEXT_INPUTS = {"script": "source", "sql": "sql", "mail": "body", "chat": "text"}
_PLAIN_TYPES = ("string", "boolean", "integer", "decimal", "list", "map")
READING_PARAMETERS = frozenset({"ftp", *_TEXT_INPUTS})


def take_stored_inputs(
    assignment: TaskAssignment, run: Run, catalog: Definitions, secrets: Callable[[Run], dict[str, str]]
) -> None:
    if name := getattr(assignment.inputs, "text_parameter", ""):
        _take_text(assignment, run, catalog, name)
    if getattr(assignment.inputs, "from_parameters", False):
        _take_server(assignment, run, catalog, secrets(run))


def _take_text(assignment: TaskAssignment, run: Run, catalog: Definitions, name: str) -> None:
    spec = run.spec
    parameter = parameters_of(catalog, spec.tenant, spec.job).get(name)
    text = None
    if parameter and parameter.value and parameter.type in ("snippet", "string"):
        text = convert_plain("string", parameter.value)
        if parameter.type == "snippet":
            text = find_snippet(catalog, spec.tenant, text, spec.snippet_edition).text
    if text is not None and text == (assignment.variables or {}).get(name):
        assignment.inputs = replace(assignment.inputs, **{_TEXT_INPUTS[assignment.node_type]: text})
    elif assignment.node_type in ("script", "sql"):  # a message has its own template, which shows the value as text
        raise BadInput(
            say(
                "the node runs the text of {name}, which must be a snippet or string parameter of job {job} "
                "and still have its stored value. A run's own values are never run",
                name=name,
                job=spec.job,
            )
        )


def _take_server(assignment: TaskAssignment, run: Run, catalog: Definitions, secrets: dict[str, str]) -> None:
    inputs: FtpInputs | MailInputs = assignment.inputs
    values = (assignment.variables or {}) | secrets
    if isinstance(inputs, FtpInputs):
        server, assignment.variables = ftp_server(inputs.prefix, values), None
    elif inputs.sends_nothing():
        return
    elif values.get(MAIL_HOST):
        server = mail_server(values)
    else:
        assignment.inputs = replace(inputs, from_parameters=False)
        return
    stored = _stored_values(assignment, run, catalog, secrets)
    password = inputs.password or server.connection.password
    if inputs.password or (password and stored.get(server.password_name) == values[server.password_name]):
        for name in server.located_by:
            if (stored.get(name) or None) != (values.get(name) or None):
                raise BadInput(
                    say(
                        "{name} is not what the job's parameters say, so the stored password is not sent there. "
                        "Change the parameter and start the job again, or give {password_name} with the start too",
                        name=name,
                        password_name=server.password_name,
                    )
                )
    assignment.connection = replace(server.connection, password=password)
    assignment.masked = [password] if password else None


def _stored_values(assignment: TaskAssignment, run: Run, catalog: Definitions, secrets: dict[str, str]) -> Variables:
    """What the node would see if the run had been given nothing and had set nothing."""
    spec = run.spec
    stored: dict[str, Any] = {
        name: convert_plain(parameter.type, parameter.value)
        for name, parameter in parameters_of(catalog, spec.tenant, spec.job).items()
        if parameter.type in _PLAIN_TYPES and parameter.value is not None
    }
    for name, evaluate in run.plan.nodes[assignment.node_id].locals:
        with contextlib.suppress(BadInput):
            stored[name] = normalise(evaluate(stored))
    return stored | {name: secret for name, secret in secrets.items() if name not in (spec.sealed or ())}
