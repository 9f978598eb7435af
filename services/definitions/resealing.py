"""Encrypting the definitions' secrets again after a key rotation, straight in the database."""

from typing import Any

from batonflow.schemas.values import encode_json
from batonflow.services.definitions.secrets import map_secrets, secrets_in
from batonflow.storage.catalog.channels import CHANNEL
from batonflow.storage.catalog.kinds import CONNECTION, JOB, PARAMETER, PROJECT, Kind
from batonflow.storage.databases.database import Database
from batonflow.storage.tables import definitions
from batonflow.storage.vault import Vault

_HOLDING_SECRETS: tuple[Kind[Any], ...] = (CHANNEL, CONNECTION, JOB, PARAMETER, PROJECT)


async def reseal_definitions(database: Database, vault: Vault) -> int:
    """All or none, in turn with the servers' own changes. Return how many hold a secret."""
    count = 0
    async with database.transaction() as transaction:
        revision = await definitions.next_revision(transaction)
        for kind in _HOLDING_SECRETS:
            for tenant, name, stored in await definitions.of_kind(transaction, kind.name):
                if secrets_in(body := kind.decode(stored)):
                    body = map_secrets(body, lambda field, sealed: sealed and vault.seal(vault.unseal(sealed)))
                    await definitions.replace_body(transaction, kind.name, tenant, name, encode_json(body), revision)
                    count += 1
    return count
