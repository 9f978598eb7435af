"""The refresh token that a provider issues in place of a connection's own, kept for every server and across restarts.

It is sealed with the connection's own token, so only who has that can read it. The connection stays as it was saved,
so applying the same definitions again does not bring a spent token back.
"""

import base64
import contextlib
import hmac
import logging
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass

from batonflow.connectors.base import AskEngine
from batonflow.schemas.connections import Connection
from batonflow.schemas.errors import Refusal
from batonflow.schemas.messages.oauth import PutRefreshToken, TakeRefreshToken

log = logging.getLogger(__name__)


def _derived(connection: Connection, purpose: str) -> bytes:
    return hmac.digest((connection.refresh_token or "").encode(), purpose.encode(), "sha256")


def grant_of(connection: Connection) -> str:
    """The same for all connections that were given one token."""
    return _derived(connection, "name").hex()


@dataclass
class RefreshToken:
    """The newest that this process knows of."""

    value: str
    is_stored: bool = True

    @contextlib.asynccontextmanager
    async def taken(self, connection: Connection, ask: AskEngine) -> AsyncIterator[None]:
        """No one else uses it meanwhile, as it may work only once. What `value` becomes is stored."""
        from cryptography.fernet import Fernet, InvalidToken  # slow to import, and most servers never need it

        grant, holder = grant_of(connection), secrets.token_hex(8)
        cipher = Fernet(base64.urlsafe_b64encode(_derived(connection, "seal")))
        sealed = await ask(TakeRefreshToken(grant, holder))
        if sealed and self.is_stored:
            with contextlib.suppress(InvalidToken):
                self.value = cipher.decrypt(sealed).decode()
        try:
            yield
        finally:
            try:
                await ask(PutRefreshToken(grant, sealed, cipher.encrypt(self.value.encode()).decode()))
            except Refusal as refusal:
                self.is_stored = False
                log.warning("a new OAuth refresh token stays in memory until the next renewal: %s", refusal)
            else:
                self.is_stored = True
