"""Filling in a node's template."""

from collections.abc import Callable

from engine.derived_secrets import without_secrets
from engine.plan import Scope
from schemas.errors import BadInput
from schemas.tasks import Grant


def fill_in(render: Callable[[Scope], str], grant: Grant) -> str:
    """Render with the run's variables. A BadInput that this raises quotes nothing that comes from a secret."""
    data = {**(grant.variables or {}), "run": grant.run}
    try:
        return render(data)
    except BadInput as error:
        secrets = {name: value for name, value in data.items() if value in (grant.masked_in_results or ())}
        if not secrets:
            raise
        raise BadInput(without_secrets(error, render, data, secrets)) from None
