"""Encrypting the definitions' secrets again after a key rotation, straight in the database."""

from batonflow.schemas.values import encode_json
from batonflow.services.definitions.kinds import KINDS
from batonflow.storage.databases.database import Database
from batonflow.storage.tables import definitions
from batonflow.storage.vault import Vault


async def reseal_definitions(database: Database, vault: Vault) -> int:
    """All or none, in turn with the servers' own changes. Return how many hold a secret."""
    count = 0
    async with database.transaction() as transaction:
        revision = await definitions.next_revision(transaction)
        for kind in KINDS:
            for tenant, name, stored in await definitions.of_kind(transaction, kind.stored.name):
                if kind.secrets_in(body := kind.stored.decode(stored)):
                    body = kind.map_secrets(body, lambda field, sealed: sealed and vault.seal(vault.unseal(sealed)))
                    sealed_again = encode_json(body)
                    await definitions.replace_body(transaction, kind.stored.name, tenant, name, sealed_again, revision)
                    count += 1
        await definitions.record_revision(transaction, revision)
    return count
