"""The keys in webhooks' URLs. They are kept apart from the definitions, so that no export or edit touches them."""

import secrets

from batonflow.schemas.webhooks import WebhookKey
from batonflow.storage.catalog.catalog import Change
from batonflow.storage.catalog.kinds import WEBHOOK_KEY
from batonflow.storage.vault import Vault


def put_new_key(change: Change, vault: Vault, tenant: str, name: str) -> None:
    change.put(WEBHOOK_KEY, tenant, name, WebhookKey(vault.seal(secrets.token_urlsafe(24))))
