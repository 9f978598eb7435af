"""What a use case is given besides its own arguments."""

from dataclasses import dataclass

from batonflow.schemas.access import Role
from batonflow.services.app import App


@dataclass(frozen=True, slots=True)
class Principal:
    """Who is calling, and with what rights."""

    user: str  # the name that runs and the audit log record
    tenant: str  # where this call acts
    role: Role
    manages_tenants: bool = False
    account: str | None = None  # the user behind the call, if there is one
    via: str = ""
    session: str | None = None  # its digest
    expires_at: int | None = None  # of the token that was used


@dataclass(slots=True)
class Context:
    """The server that does the work, and who asked for it."""

    app: App
    who: Principal
