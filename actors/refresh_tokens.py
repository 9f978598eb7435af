"""Stores the refresh tokens that OAuth providers replace, and lets one executor at a time use each."""

import msgspec

from batonflow.actors.partitions.service import PartitionService
from batonflow.connectors.refresh_tokens import grant_of
from batonflow.schemas.connections import Connection
from batonflow.schemas.errors import BadInput, Unavailable
from batonflow.schemas.messages.base import Message
from batonflow.schemas.messages.oauth import PutRefreshToken, TakeRefreshToken
from batonflow.schemas.sentences import say
from batonflow.services.messaging.router import ReplyTo
from batonflow.storage.catalog.connections import unsealed
from batonflow.storage.catalog.kinds import CONNECTION
from batonflow.storage.tables.settings import fixed_setting, read_setting, replace_setting

_SPARE_MS = 10_000  # beyond the connection's timeout, before a holder counts as dead


class _Stored(msgspec.Struct):
    sealed: str = ""
    holder: str = ""
    held_until: int = 0

    def text(self) -> str:
        return msgspec.json.encode(self).decode()


class RefreshTokens(PartitionService):
    """Each is a setting, changed only by compare and swap."""

    handles = (TakeRefreshToken, PutRefreshToken)

    def receive(self, message: Message, reply: ReplyTo) -> None:
        self.context.app.router.answer_with(self._answer, message, reply)

    async def _answer(self, message: TakeRefreshToken | PutRefreshToken) -> str | None:
        if isinstance(message, TakeRefreshToken):
            return await self._take(message)
        await self._put(message)
        return None

    async def _take(self, message: TakeRefreshToken) -> str:
        app, name = self.context.app, _setting(message.grant)
        timeout_ms = round(self._connection_with(message.grant).timeout * 1000)
        text = await fixed_setting(app.database, name, _Stored().text())
        stored, now = msgspec.json.decode(text, type=_Stored), app.clock.now()
        is_free = stored.holder == message.holder or stored.held_until <= now
        held = _Stored(stored.sealed, message.holder, now + timeout_ms + _SPARE_MS)
        if not (is_free and await replace_setting(app.database, name, text, held.text())):
            raise Unavailable(say("another server is renewing the token"))
        return stored.sealed

    async def _put(self, message: PutRefreshToken) -> None:
        """One that comes late still counts, unless a newer token has been stored."""
        database, name = self.context.app.database, _setting(message.grant)
        while text := await read_setting(database, name):
            stored = msgspec.json.decode(text, type=_Stored)
            if stored.sealed != message.taken:
                return
            if await replace_setting(database, name, text, _Stored(message.sealed).text()):
                return

    def _connection_with(self, grant: str) -> Connection:
        catalog = self.context.app.catalog
        for tenant in catalog.tenants_with(CONNECTION):
            for name in catalog.names(CONNECTION, tenant):
                stored = catalog.get_if_readable(CONNECTION, tenant, name)
                if stored and stored.refresh_token and grant_of(unsealed(self.context.app.vault, stored)) == grant:
                    return stored
        raise BadInput(say("its `refresh_token` has just been changed"))


def _setting(grant: str) -> str:
    return f"refresh_token {grant}"
