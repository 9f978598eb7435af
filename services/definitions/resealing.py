"""Encrypting the definitions' secrets again after a key rotation, straight in the database."""

from typing import Any

from batonflow.schemas.values import encode_json
from batonflow.services.definitions.kinds import SEALED_KINDS, DefinitionKind
from batonflow.storage.databases.database import Database, Session
from batonflow.storage.tables import definitions, held_changes
from batonflow.storage.vault import Vault


async def reseal_definitions(database: Database, vault: Vault) -> int:
    """All or none, in turn with the servers' own changes. Return how many hold a secret."""
    count = 0
    async with database.transaction() as transaction:
        revision = await definitions.next_revision(transaction)
        for kind in SEALED_KINDS:
            for tenant, name, stored in await definitions.of_kind(transaction, kind.stored.name):
                if sealed_again := _sealed_again(kind, stored, vault):
                    await definitions.replace_body(transaction, kind.stored.name, tenant, name, sealed_again, revision)
                    count += 1
        await _reseal_waiting_changes(transaction, vault)
        await definitions.record_revision(transaction, revision)
    return count


def _sealed_again(kind: DefinitionKind[Any], stored: bytes | None, vault: Vault) -> bytes | None:
    """None if it holds no secret."""
    if not (stored and kind.secrets_in(body := kind.stored.decode(stored))):
        return None
    return encode_json(kind.map_secrets(body, lambda field, sealed: sealed and vault.seal(vault.unseal(sealed))))


async def _reseal_waiting_changes(session: Session, vault: Vault) -> None:
    kinds = {kind.stored.name: kind for kind in SEALED_KINDS}
    for tenant, id, content in await held_changes.every_content(session):
        for edit in content.edits:
            if kind := kinds.get(edit.kind):
                edit.before, edit.after = (
                    _sealed_again(kind, body, vault) or body for body in (edit.before, edit.after)
                )
        await held_changes.replace_content(session, tenant, id, content)
