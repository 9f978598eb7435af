"""Connections, ready for use."""

import msgspec

from batonflow.schemas.connections import SECRET_FIELDS, Connection
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import CONNECTION
from batonflow.storage.catalog.ownership import check_connection
from batonflow.storage.catalog.projects import home_of
from batonflow.storage.vault import Vault


def need_connection(definitions: Definitions, tenant: str, name: str) -> Connection:
    stored = definitions.get(CONNECTION, tenant, name)
    if stored is None:
        raise BadInput(say("there is no connection named {name}", name=name))
    return stored


def unsealed_connection(definitions: Definitions, vault: Vault, tenant: str, name: str, job: str | None) -> Connection:
    """For this job's use or, with none, for the whole tenant's."""
    stored = need_connection(definitions, tenant, name)
    if stored.project:
        check_connection(definitions, tenant, name, job and home_of(definitions, tenant, job))
    return unsealed(vault, stored)


def unsealed(vault: Vault, stored: Connection) -> Connection:
    clear = {field: vault.unseal(sealed) for field in SECRET_FIELDS if (sealed := getattr(stored, field))}
    return msgspec.structs.replace(stored, **clear)
