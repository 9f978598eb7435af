"""Filling in a node's template."""

from collections.abc import Callable

from batonflow.engine.derived_secrets import without_secrets
from batonflow.engine.plan import Scope
from batonflow.schemas.errors import BadInput
from batonflow.schemas.tasks import TaskAssignment


def fill_in(render: Callable[[Scope], str], assignment: TaskAssignment) -> str:
    """Render with the run's variables. A BadInput that this raises quotes nothing that comes from a secret."""
    data = {**(assignment.variables or {}), "run": assignment.run}
    try:
        return render(data)
    except BadInput as error:
        secrets = {name: value for name, value in data.items() if value in (assignment.masked_in_results or ())}
        if not secrets:
            raise
        raise BadInput(without_secrets(error, render, data, secrets)) from None
