"""Encryption of secrets at rest."""

import base64
import functools
import hashlib
import hmac
import secrets
from typing import TYPE_CHECKING

from schemas.errors import BadInput
from transport.store.database import Session
from transport.store.schema import fixed_setting

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


class Vault:
    """Without a secret key a server runs, but stores and reads no secret."""

    def __init__(self, key: bytes | None) -> None:
        self._key = key

    @classmethod
    async def open(cls, session: Session, secret_key: str | None) -> "Vault":
        if secret_key is None:
            if await session.fetch("SELECT 1 FROM setting WHERE name = 'key_check'"):
                raise BadInput("this database has a secret key. Set BATONFLOW_SECRET_KEY to it")
            return cls(None)
        salt = await fixed_setting(session, "key_salt", secrets.token_hex(16))
        key = hashlib.scrypt(secret_key.encode(), salt=salt.encode(), n=2**13, r=8, p=1, dklen=32)
        check = hmac.new(key, b"check", "sha256").hexdigest()
        if await fixed_setting(session, "key_check", check) != check:
            raise BadInput("the secret key is not the one that this database was set up with")
        return cls(key)

    @functools.cached_property
    def _cipher(self) -> "Fernet":
        from cryptography.fernet import Fernet

        if self._key is None:
            raise BadInput(
                "this server has no key for secrets. Set BATONFLOW_SECRET_KEY on every api and engine server"
            )
        return Fernet(base64.urlsafe_b64encode(self._key))

    def seal(self, text: str) -> str:
        return self._cipher.encrypt(text.encode()).decode()

    def unseal(self, sealed: str) -> str:
        return self._cipher.decrypt(sealed).decode()
