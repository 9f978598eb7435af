"""Encryption of secrets at rest.

Secrets are sealed with a random data key. The database keeps that key only in wrapped form, once for each secret key
that it accepts, so changing the secret key rewrites no definition and no journal.
"""

import base64
import functools
import hashlib
import hmac
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from schemas.errors import BadInput, Conflict
from transport.store.database import Session
from transport.store.schema import fixed_setting

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

_KEY_BYTES = 32


class _Wrapped(msgspec.Struct):
    """The data key under a one-time pad, which scrypt derives from a secret key and a salt that is never reused."""

    salt: bytes
    padded: bytes
    check: bytes


def _derive(secret_key: str, salt: bytes) -> tuple[bytes, bytes]:
    text = secret_key.encode(errors="surrogateescape")
    derived = hashlib.scrypt(text, salt=salt, n=2**13, r=8, p=1, dklen=2 * _KEY_BYTES)
    return derived[:_KEY_BYTES], derived[_KEY_BYTES:]


def _xor(first: bytes, second: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(first, second, strict=True))


def _wrap(data_key: bytes, secret_key: str) -> _Wrapped:
    salt = secrets.token_bytes(16)
    pad, signing_key = _derive(secret_key, salt)
    padded = _xor(data_key, pad)
    return _Wrapped(salt, padded, hmac.digest(signing_key, padded, "sha256"))


def _unwrap(stored: str, secret_key: str) -> bytes:
    for wrapped in msgspec.json.decode(stored, type=list[_Wrapped]):
        pad, signing_key = _derive(secret_key, wrapped.salt)
        if hmac.compare_digest(wrapped.check, hmac.digest(signing_key, wrapped.padded, "sha256")):
            return _xor(wrapped.padded, pad)
    raise BadInput("the secret key is not the one that this database was set up with or last rotated to")


def _stored_form(data_key: bytes, secret_keys: Sequence[str]) -> str:
    return msgspec.json.encode([_wrap(data_key, secret_key) for secret_key in secret_keys]).decode()


async def _read_stored(session: Session) -> str | None:
    rows = await session.fetch("SELECT value FROM setting WHERE name = 'data_key'")
    return str(rows[0][0]) if rows else None


def opens(stored: str, secret_key: str) -> bool:
    """Whether a database whose `data_key` setting is `stored` accepts the key."""
    try:
        _unwrap(stored, secret_key)
    except BadInput:
        return False
    return True


async def accept_only(session: Session, current_key: str, secret_keys: Sequence[str]) -> None:
    """From now on, servers start with these secret keys and no others. Running servers are not affected."""
    stored = await _read_stored(session)
    if stored is None:
        raise BadInput("this database has no secret key yet. Start a server with BATONFLOW_SECRET_KEY to set one")
    rewrapped = _stored_form(_unwrap(stored, current_key), secret_keys)
    sql = "UPDATE setting SET value = $1 WHERE name = 'data_key' AND value = $2 RETURNING name"
    if not await session.fetch(sql, rewrapped, stored):
        raise Conflict("someone else has just rotated the key")


class Vault:
    """Without a secret key a server runs, but stores and reads no secret."""

    def __init__(self, key: bytes | None) -> None:
        self._key = key

    @classmethod
    async def open(cls, session: Session, secret_key: str | None) -> "Vault":
        stored = await _read_stored(session)
        if secret_key is None:
            if stored:
                raise BadInput("this database has a secret key. Set BATONFLOW_SECRET_KEY to it")
            return cls(None)
        if stored is None:
            data_key = secrets.token_bytes(_KEY_BYTES)
            ours = _stored_form(data_key, [secret_key])
            if (stored := await fixed_setting(session, "data_key", ours)) == ours:
                return cls(data_key)
        return cls(_unwrap(stored, secret_key))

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
