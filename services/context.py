"""What a use case is given besides its own arguments."""

from dataclasses import dataclass

from batonflow.schemas.access import Grant, TenantRole
from batonflow.services.app import App


@dataclass(frozen=True, slots=True)
class Principal:
    """Who is calling, and with what rights."""

    user: str  # the name that runs and the audit log record
    tenant: str  # where this call acts
    role: TenantRole  # for the whole tenant. Ask services/access/rights.py what the caller may do
    manages_tenants: bool = False
    account: str | None = None  # the person behind the call: a session's user or a token's owner, if any
    via: str = ""
    session: str | None = None  # its digest
    expires_at: int | None = None  # of the token that was used
    grants: tuple[Grant, ...] = ()
    groups: tuple[str, ...] = ()  # of the account
    # What a token is narrowed to. None stands for all.
    jobs: frozenset[str] | None = None
    actions: frozenset[str] | None = None
    messages: frozenset[str] | None = None

    @property
    def narrowed(self) -> bool:
        return self.jobs is not None or self.actions is not None or self.messages is not None


@dataclass(slots=True)
class Context:
    """The server that does the work, and who asked for it."""

    app: App
    who: Principal
