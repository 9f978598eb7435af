"""Administering tenants and their users."""

from typing import Any

from msgspec.structs import asdict, replace

from batonflow.engine.names import check_name
from batonflow.schemas.access import INCLUDES, Grant, TenantRequest, TenantView, UserRequest, UserView
from batonflow.schemas.definitions import NamesQuery
from batonflow.schemas.errors import BadInput, Conflict, NotFound
from batonflow.schemas.names import DEFAULT_TENANT, ROOT_PROJECT
from batonflow.schemas.requests import Done, Page
from batonflow.schemas.sentences import at_field, say
from batonflow.services.access.logins import end_other_sessions
from batonflow.services.access.passwords import hash_password
from batonflow.services.access.principals import need_tenant
from batonflow.services.access.records import CONFIRMATION, SESSIONS, USER, User
from batonflow.services.access.tokens import delete_tokens_of
from batonflow.services.context import Context
from batonflow.services.paging import page_of
from batonflow.storage import audit
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import PROJECT
from batonflow.storage.catalog.tenants import SITE, TENANT, Tenant, has_four_eyes
from batonflow.storage.tables.logins import delete_setup_links


def _view(name: str, user: User) -> UserView:
    return UserView(name, user.display_name, user.role, user.enabled, list(user.grants), list(user.groups), user.source)


async def list_users(ctx: Context, query: NamesQuery) -> Page[UserView]:
    """The tenant's users, by name."""
    everyone = ctx.app.catalog.readable_by_name(USER, SITE)  # the others may be any tenant's, so they go unnamed
    users = {name: user for name, user in everyone.items() if user.tenant == ctx.who.tenant}
    return page_of(list(users), query, lambda name: _view(name, users[name]))


def _checked_grants(definitions: Definitions, tenant: str, grants: list[Grant], old: User | None) -> tuple[Grant, ...]:
    for grant in set(grants).difference(old.grants if old else ()):
        if grant.project != ROOT_PROJECT and definitions.get(PROJECT, tenant, grant.project) is None:
            cause = say("there is no {kind} named {name}", kind=say("project"), name=grant.project)
            raise BadInput(at_field("grants", cause))
    return tuple(dict.fromkeys(grants))


def _checked_groups(groups: list[str]) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(name.strip() for name in groups))
    if not all(name and name.isprintable() for name in names):
        raise BadInput(at_field("groups", say("each needs a name, on one line")))
    return names


async def put_user(ctx: Context, name: str, body: UserRequest) -> UserView:
    """Create or change a user. A new password, or disabling the user, ends its sessions."""
    if ctx.app.catalog.get(USER, SITE, name) is None:  # a directory has its own rule for names
        check_name(name, "user")
    hashed = await hash_password(name, body.password) if body.password else None
    given: dict[str, Any] = {
        "password_hash": hashed,
        "role": body.role,
        "enabled": body.enabled,
        "display_name": body.display_name,
    }
    if body.groups is not None:
        given["groups"] = _checked_groups(body.groups)
    async with ctx.app.catalog.change() as change:
        old = change.get(USER, SITE, name)
        if old and old.tenant != ctx.who.tenant:
            raise Conflict(say("the name {name} is taken. User names are unique across tenants", name=name))
        if old is None and hashed is None:
            raise BadInput(say("there is no user named {name}, and a new user needs a password", name=name))
        if body.grants is not None:
            given["grants"] = _checked_grants(change, ctx.who.tenant, body.grants, old)
            if old is None and body.grants and body.role is None:
                given["role"] = "none"
        user = replace(
            old or User(ctx.who.tenant, ""), **{field: value for field, value in given.items() if value is not None}
        )
        if old and old.source != "local" and replace(user, enabled=old.enabled) != old:
            raise Conflict(
                say("user {name} comes from the directory. Here it can only be disabled or deleted", name=name)
            )
        if name == ctx.who.account and not (user.enabled and user.role == "admin"):
            raise Conflict(say("you cannot disable yourself or give up your own role. Ask another admin"))
        change.put(USER, SITE, name, user)
        audit.note(", ".join([f"role: {user.role}", *(f"{each.role} in {each.project}" for each in user.grants)]))
        if user.groups:
            audit.note(f"groups: {', '.join(user.groups)}")
        if old is None:
            await delete_setup_links(change.transaction)
        elif hashed or not user.enabled:
            end_other_sessions(change, name, ctx.who.session)
    return _view(name, user)


async def delete_user(ctx: Context, name: str) -> Done:
    """Delete a user, with its sessions and tokens."""
    async with ctx.app.catalog.change() as change:
        user = change.get(USER, SITE, name)
        if user is None or user.tenant != ctx.who.tenant:
            raise NotFound(say("there is no user named {name}", name=name))
        if name == ctx.who.account:
            raise Conflict(say("you cannot delete yourself. Ask another admin"))
        change.delete(USER, SITE, name)
        change.delete(SESSIONS, SITE, name)
        change.delete(CONFIRMATION, SITE, name)
        delete_tokens_of(change, name)
    return Done()


async def list_tenants(ctx: Context, query: NamesQuery) -> Page[TenantView]:
    """Every tenant, by name."""
    catalog = ctx.app.catalog
    names = {DEFAULT_TENANT, *catalog.names(TENANT, SITE)}
    return page_of(sorted(names), query, lambda name: TenantView(name, **asdict(need_tenant(catalog, name))))


def _need_two_people(definitions: Definitions, tenant: str) -> None:
    """With fewer, no change could ever be approved."""
    authors = [
        user
        for user in definitions.by_name(USER, SITE).values()
        if user.tenant == tenant and user.enabled
        if any("author" in INCLUDES[role] for role in (user.role, *(grant.role for grant in user.grants)))
    ]
    if len(authors) < 2:
        raise Conflict(
            say(
                "four eyes needs two enabled users who are authors or admins, and tenant {tenant} has {count}",
                tenant=tenant,
                count=len(authors),
            )
        )


async def put_tenant(ctx: Context, name: str, body: TenantRequest) -> TenantView:
    """Create or change a tenant. Disabling it shuts out its users and tokens, and deletes nothing."""
    check_name(name, "tenant")
    if name == DEFAULT_TENANT and body.enabled is False:
        raise Conflict(say("tenant default cannot be disabled"))
    if body.pools is not None:
        body.pools = sorted({check_name(pool, "pool") for pool in body.pools})
        audit.note(f"pools: {', '.join(body.pools) or 'none'}")
    given = {field: value for field, value in asdict(body).items() if value is not None}
    async with ctx.app.catalog.change() as change:
        tenant = replace(change.get(TENANT, SITE, name) or Tenant(), **given)
        if tenant.four_eyes and not has_four_eyes(change, name):
            _need_two_people(change, name)
        elif body.four_eyes_on_nodes and not tenant.four_eyes:
            raise BadInput(say("four_eyes_on_nodes needs four_eyes"))
        if name == DEFAULT_TENANT and change.get(TENANT, SITE, name) is None:  # it exists before it is first stored
            audit.note(audit.describe(TENANT.name, name, Tenant(), tenant))
        change.put(TENANT, SITE, name, tenant)
    return TenantView(name, **asdict(tenant))
