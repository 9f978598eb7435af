"""What signing in needs of a directory, be it an LDAP server or an OpenID provider."""

from dataclasses import dataclass, field
from typing import Protocol

from batonflow.schemas.access import Source
from batonflow.schemas.errors import Unauthorized, Unavailable


@dataclass(frozen=True)
class Person:
    """Someone whom a directory vouches for."""

    subject: str  # stays the same through a change of name, and is never another's
    name: str
    display_name: str
    groups: tuple[str, ...]
    group_dns: tuple[str, ...] = ()
    refresh_token: str = field(default="", repr=False)


class Removed(Exception):
    """The person's entry is gone, disabled or expired."""


class NotVouchedFor(Unauthorized):
    """The provider refuses, or its answer fails a check. It does not say whether the person still exists."""


class Interrupted(Unavailable):
    """The provider gave no full answer, but has already replaced the refresh token."""

    def __init__(self, message: str, refresh_token: str) -> None:
        super().__init__(message)
        self.refresh_token = refresh_token


class Directory(Protocol):
    """Any method raises Unavailable if the directory gives no usable answer."""

    async def confirm(self, subject: str, refresh_token: str) -> Person:
        """The person as of now. Raises Removed or NotVouchedFor."""


class PasswordDirectory(Directory, Protocol):
    async def check_password(self, name: str, password: str) -> Person | None: ...


class Provider(Directory, Protocol):
    """`secret` is random, and only the browser that is signing in keeps it."""

    async def sign_in_url(self, secret: str) -> str: ...

    async def redeem(self, secret: str, state: str, code: str) -> Person: ...


@dataclass(frozen=True)
class Directories:
    ldap: PasswordDirectory | None = None
    oidc: Provider | None = None

    def of(self, source: Source) -> Directory | None:
        return {"ldap": self.ldap, "oidc": self.oidc}.get(source)
