"""A connection or shared parameter that belongs to a project serves only the jobs in and below that project."""

from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import CONNECTION
from batonflow.storage.catalog.projects import lineage


def serves(definitions: Definitions, tenant: str, owner: str | None, project: str | None) -> bool:
    """Whether what belongs to `owner` may be used in `project`. With no owner, it is the whole tenant's."""
    return not owner or owner in lineage(definitions, tenant, project)


def not_served(kind: str, name: str) -> BadInput:
    return BadInput(say("{kind} {name} belongs to another project", kind=say(kind), name=name))


def check_connection(definitions: Definitions, tenant: str, name: str, project: str | None) -> None:
    """A connection that does not exist is left for its user to report."""
    found = definitions.get(CONNECTION, tenant, name)
    if found and not serves(definitions, tenant, found.project, project):
        raise not_served("connection", name)
