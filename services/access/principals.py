"""From a token or a session to who is calling, and what a tenant may do. Everything here reads memory only."""

import hmac
from urllib.parse import unquote

from batonflow.schemas.access import INCLUDES, Grant, Role, TenantRole
from batonflow.schemas.errors import Conflict, NotFound
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.schemas.sentences import say
from batonflow.services.access.records import CONFIRMATION, NARROWED, SESSIONS, TOKEN, USER, User, digest_of
from batonflow.services.app import App
from batonflow.services.context import Principal
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.tenants import SITE, TENANT, Tenant, is_disabled, tenant_exists

TOKEN_PREFIX = "bf_"

FIRST_ADMIN = Principal("admin", DEFAULT_TENANT, "admin", True, via="BATONFLOW_TOKEN")


def _manages_tenants(tenant: str, role: TenantRole) -> bool:
    return tenant == DEFAULT_TENANT and role == "admin"


def active_user(catalog: Definitions, name: str) -> User | None:
    """Someone whom the directory has shut out counts as disabled. While it only gives no answer, they do not."""
    user = catalog.get(USER, SITE, name)
    if user is None or not user.enabled or is_disabled(catalog, user.tenant):
        return None
    return user if user.source == "local" or catalog.get(CONFIRMATION, SITE, name) is not None else None


def _admitted_user(app: App, name: str) -> User | None:
    """A directory's user is admitted only for as long as the directory keeps confirming it."""
    user = active_user(app.catalog, name)
    if user is None or user.source == "local":
        return user
    confirmation = app.catalog.get(CONFIRMATION, SITE, name)
    return user if confirmation and confirmation.until > app.clock.now() else None


def by_token(app: App, text: str) -> Principal | None:
    first = app.settings.token
    if first and hmac.compare_digest(text.encode(errors="replace"), first.encode()):
        return FIRST_ADMIN
    catalog, id = app.catalog, text.removeprefix(TOKEN_PREFIX).partition("_")[0]
    token = catalog.get(TOKEN, SITE, id)
    if (
        token is None
        or not hmac.compare_digest(token.digest.removeprefix(NARROWED), digest_of(text))
        or is_disabled(catalog, token.tenant)
    ):
        return None
    if token.expires_at is not None and token.expires_at <= app.clock.now():
        return None
    role: TenantRole = token.role
    grants: tuple[Grant, ...] = ()
    groups: tuple[str, ...] = ()
    if token.user is not None:  # a token can do no more than its user can do today
        user = _admitted_user(app, token.user)
        if user is None or (user.tenant != token.tenant and not _manages_tenants(user.tenant, user.role)):
            return None
        role = "none" if user.role == "none" else _weaker(token.role, user.role)
        if user.tenant == token.tenant:
            grants = tuple(Grant(_weaker(token.role, grant.role), grant.project) for grant in user.grants)
            groups = user.groups
    return Principal(
        token.user or f"token:{token.name}",
        token.tenant,
        role,
        _manages_tenants(token.tenant, role) and token.jobs is None and token.actions is None,
        token.user,
        f"token {id}",
        None,
        token.expires_at,
        grants,
        groups,
        token.jobs,
        token.actions,
        token.messages,
    )


def _weaker(one: Role, other: Role) -> Role:
    return next(shared for shared in INCLUDES[one] if shared in INCLUDES[other])


def by_session(app: App, text: str) -> Principal | None:
    name, digest = unquote(text.rpartition(".")[0]), digest_of(text)
    sessions = app.catalog.get(SESSIONS, SITE, name) or {}
    user = _admitted_user(app, name)
    if user is None or sessions.get(digest, 0) <= app.clock.now():
        return None
    return of_user(name, user, digest)


def is_of_disabled_user(app: App, session: str) -> bool:
    """Only someone who had a real session learns this."""
    name = unquote(session.rpartition(".")[0])
    return digest_of(session) in (app.catalog.get(SESSIONS, SITE, name) or {}) and not active_user(app.catalog, name)


def of_user(name: str, user: User, session: str | None = None) -> Principal:
    manages = _manages_tenants(user.tenant, user.role)
    return Principal(name, user.tenant, user.role, manages, name, "session", session, None, user.grants, user.groups)


def check_tenant(catalog: Definitions, tenant: str) -> None:
    """Refuse a new run of a disabled tenant."""
    if is_disabled(catalog, tenant):
        raise Conflict(say("tenant {tenant} is disabled", tenant=tenant))


def need_tenant(catalog: Definitions, name: str) -> Tenant:
    if not tenant_exists(catalog, name):
        raise NotFound(say("there is no tenant named {name}", name=repr(name)))
    return catalog.get(TENANT, SITE, name) or Tenant()
