"""Users, sessions and tokens as the catalog keeps them, so that every server checks a caller in memory."""

import hashlib

import msgspec

from batonflow.schemas.access import Grant, Role, Source, TenantRole, TokenAction
from batonflow.storage.catalog.kinds import Kind


class User(msgspec.Struct, frozen=True):
    tenant: str
    password_hash: str
    role: TenantRole = "viewer"
    enabled: bool = True
    display_name: str = ""
    grants: tuple[Grant, ...] = ()
    groups: tuple[str, ...] = ()
    source: Source = "local"
    subject: str = ""  # a directory's lasting id for the person


class Confirmation(msgspec.Struct, frozen=True):
    """A directory's last word for one of its users, without which the user's sessions and tokens do not work."""

    until: int
    ask_at: int
    refresh_token: str  # sealed; empty for LDAP


class Token(msgspec.Struct, frozen=True):
    digest: str
    name: str
    tenant: str
    role: Role
    user: str | None  # None if it descends from BATONFLOW_TOKEN
    created_at: int
    expires_at: int | None
    # What it is narrowed to. None stands for all.
    jobs: frozenset[str] | None = None
    actions: frozenset[TokenAction] | None = None
    messages: frozenset[str] | None = None


USER = Kind("user", User)
SESSIONS = Kind("sessions", dict[str, int], reviewed=False)  # by user: each digest's expiry
CONFIRMATION = Kind("confirmation", Confirmation, audited=False, reviewed=False)  # by user
TOKEN = Kind("token", Token, reviewed=False)  # by id

NARROWED = "narrowed:"  # begins such a token's digest, so that a version which would not narrow it refuses it


def digest_of(secret: str) -> str:
    """A quick hash is enough for a long random secret."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
