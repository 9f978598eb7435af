"""Encryption of secrets at rest.

Secrets are sealed with random data keys. The database keeps them only in wrapped form, once for each secret key that it
accepts. A new secret key gets the data keys so far and a new one, and secrets are sealed with the newest data key that
every accepted secret key has. So a rotation rewrites no journal, every server can read what any other seals, and a
key that has been dropped opens nothing sealed since.
"""

import base64
import hashlib
import hmac
import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from batonflow.schemas.errors import BadInput, Conflict
from batonflow.schemas.sentences import say
from batonflow.storage.databases.database import Session, StoreDown
from batonflow.storage.tables.settings import fixed_setting, read_setting, replace_setting

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet

FOLLOW_SECONDS = 2  # how often a server looks for a rotation
_SETTING = "data_key"
_KEY_BYTES = 32
_WRONG_KEY = "the secret key is not the one that this database was set up with or last rotated to"


class _Wrapped(msgspec.Struct):
    """Data keys, oldest first, under a one-time pad that scrypt derives from a secret key and a salt never reused."""

    salt: bytes
    padded: bytes
    check: bytes


def _derive(secret_key: str, salt: bytes, pad_bytes: int) -> tuple[bytes, bytes]:
    text = secret_key.encode(errors="surrogateescape")
    derived = hashlib.scrypt(text, salt=salt, n=2**13, r=8, p=1, dklen=pad_bytes + _KEY_BYTES)
    return derived[:pad_bytes], derived[pad_bytes:]


def _xor(first: bytes, second: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(first, second, strict=True))


def _wrap(data_keys: bytes, secret_key: str) -> _Wrapped:
    salt = secrets.token_bytes(16)
    pad, signing_key = _derive(secret_key, salt, len(data_keys))
    padded = _xor(data_keys, pad)
    return _Wrapped(salt, padded, hmac.digest(signing_key, padded, "sha256"))


def _unwrap(stored: str, secret_key: str) -> bytes | None:
    for wrapped in _entries(stored):
        pad, signing_key = _derive(secret_key, wrapped.salt, len(wrapped.padded))
        if hmac.compare_digest(wrapped.check, hmac.digest(signing_key, wrapped.padded, "sha256")):
            return _xor(wrapped.padded, pad)
    return None


def _entries(stored: str) -> list[_Wrapped]:
    return msgspec.json.decode(stored, type=list[_Wrapped])


def _stored_form(entries: list[_Wrapped]) -> str:
    return msgspec.json.encode(entries).decode()


def _signature(data_key: bytes, text: str) -> str:
    return hmac.digest(hmac.digest(data_key, b"signing", "sha256"), text.encode(), "sha256").hex()


def opens(stored: str, secret_key: str) -> bool:
    """Whether a database whose `data_key` setting is `stored` accepts the key."""
    return _unwrap(stored, secret_key) is not None


async def accept_only(session: Session, current_key: str, new_key: str | None = None) -> None:
    """From now on, servers run with these secret keys and no others."""
    stored = await read_setting(session, _SETTING)
    if stored is None:
        raise BadInput(say("this database has no secret key yet. Start a server with BATONFLOW_SECRET_KEY to set one"))
    if (data_keys := _unwrap(stored, current_key)) is None:
        raise BadInput(_WRONG_KEY)
    if new_key is None and any(len(wrapped.padded) > len(data_keys) for wrapped in _entries(stored)):
        raise BadInput(
            say("BATONFLOW_SECRET_KEY is the old key, so servers with the new one would stop. Set it to that")
        )
    entries = [_wrap(data_keys, current_key)]
    if new_key is not None:
        # One that is accepted already keeps its data keys, as servers may have them.
        entries.append(_wrap(_unwrap(stored, new_key) or data_keys + secrets.token_bytes(_KEY_BYTES), new_key))
    if not await replace_setting(session, _SETTING, stored, _stored_form(entries)):
        raise Conflict(say("someone else has just rotated the key"))


class Vault:
    """Without data keys a server runs, but stores and reads no secret."""

    def __init__(self, data_keys: bytes | None) -> None:
        self._data_keys = data_keys
        self._sealing = 0  # where the data key that seals begins
        self._stored: str | None = None
        self._secret_key = ""
        self._built: MultiFernet | None = None

    @classmethod
    async def open(cls, session: Session, secret_key: str | None) -> "Vault":
        vault, stored, data_keys = cls(None), await read_setting(session, _SETTING), None
        if secret_key is None:
            if stored:
                raise BadInput(say("this database has a secret key. Set BATONFLOW_SECRET_KEY to it"))
            return vault
        if stored is None:
            first = secrets.token_bytes(_KEY_BYTES)
            ours = _stored_form([_wrap(first, secret_key)])
            if (stored := await fixed_setting(session, _SETTING, ours)) == ours:
                data_keys = first
        if (data_keys := data_keys or _unwrap(stored, secret_key)) is None:
            raise BadInput(_WRONG_KEY)
        vault._hold(stored, secret_key, data_keys)
        return vault

    async def follow_rotation(self, session: Session, read_key_file: Callable[[], str | None]) -> None:
        """Raises BadInput if the database accepts neither this server's secret key nor the one now in its file."""
        if self._stored is None or (stored := await read_setting(session, _SETTING)) in (None, self._stored):
            return
        assert stored
        for secret_key in (self._secret_key, read_key_file()):
            if secret_key and (data_keys := _unwrap(stored, secret_key)):
                self._hold(stored, secret_key, data_keys)
                return
        if await read_setting(session, _SETTING) == stored:  # or else the file has moved on to yet another key
            raise BadInput(say("the secret key has been rotated. Start this server again with the new one"))

    def _hold(self, stored: str, secret_key: str, data_keys: bytes) -> None:
        self._stored, self._secret_key, self._data_keys, self._built = stored, secret_key, data_keys, None
        self._sealing = min(len(wrapped.padded) for wrapped in _entries(stored)) - _KEY_BYTES

    def _cipher(self) -> "MultiFernet":
        if self._data_keys is None:
            raise BadInput(
                say("this server has no key for secrets. Set BATONFLOW_SECRET_KEY on every api and engine server")
            )
        if self._built is None:
            from cryptography.fernet import Fernet, MultiFernet

            starts = sorted(range(0, len(self._data_keys), _KEY_BYTES), key=lambda start: start != self._sealing)
            keys = (self._data_keys[start : start + _KEY_BYTES] for start in starts)
            self._built = MultiFernet(Fernet(base64.urlsafe_b64encode(key)) for key in keys)
        return self._built

    def seal(self, text: str) -> str:
        return self._cipher().encrypt(text.encode()).decode()

    def unseal(self, sealed: str) -> str:
        return self._cipher().decrypt(sealed).decode()

    @property
    def has_key(self) -> bool:
        return self._data_keys is not None

    def sign(self, text: str) -> str:
        """Without data keys, anyone could have made the signature."""
        return _signature((self._data_keys or b"")[self._sealing : self._sealing + _KEY_BYTES], text)

    async def has_signed(self, session: Session, text: str, signature: str) -> bool:
        """With any data key so far. Raises StoreDown if it could be one from a rotation that is yet to be followed."""
        held = self._data_keys or b""
        keys = [held[start : start + _KEY_BYTES] for start in range(0, len(held), _KEY_BYTES)] or [b""]
        if any(hmac.compare_digest(_signature(key, text).encode(), signature.encode()) for key in keys):
            return True
        if await read_setting(session, _SETTING) != self._stored:
            raise StoreDown("the secret key has just been set or rotated")
        return False
