"""A tenant's users."""

from msgspec.structs import replace

from batonflow.schemas.access import UserRequest, UserView
from batonflow.schemas.definitions import NamesQuery
from batonflow.schemas.errors import BadInput, Conflict, NotFound
from batonflow.schemas.names import check_name
from batonflow.schemas.requests import Done, Page
from batonflow.services.access.logins import end_other_sessions
from batonflow.services.access.passwords import hash_password
from batonflow.services.access.records import SESSIONS, SITE, TOKEN, USER, User
from batonflow.services.access.setup import end_links
from batonflow.services.paging import page_of
from batonflow.storage import audit
from batonflow.transport.http.routing import Call, route


def _view(name: str, user: User) -> UserView:
    return UserView(name, user.display_name, user.role, user.enabled)


@route("GET", "/api/v1/users", "admin")
async def list_users(call: Call, query: NamesQuery) -> Page[UserView]:
    """The tenant's users, by name."""
    catalog = call.app.catalog
    names = [name for name in catalog.names(USER, SITE) if catalog.need(USER, SITE, name).tenant == call.who.tenant]
    return page_of(names, query, lambda name: _view(name, catalog.need(USER, SITE, name)))


@route("PUT", "/api/v1/users/{name}", "admin")
async def put_user(call: Call, name: str, body: UserRequest) -> UserView:
    """Create or change a user. A new password, or disabling the user, ends its sessions."""
    check_name(name, "user")
    hashed = await hash_password(name, body.password) if body.password else None
    given = {"password_hash": hashed, "role": body.role, "enabled": body.enabled, "display_name": body.display_name}
    async with call.app.catalog.change() as change:
        old = change.get(USER, SITE, name)
        if old and old.tenant != call.who.tenant:
            raise Conflict(f"the name {name} is taken. User names are unique across tenants")
        if old is None and hashed is None:
            raise BadInput(f"there is no user named {name}, and a new user needs a password")
        user = replace(
            old or User(call.who.tenant, ""), **{field: value for field, value in given.items() if value is not None}
        )
        if name == call.who.account and not (user.enabled and user.role == "admin"):
            raise Conflict("you cannot disable yourself or give up your own role. Ask another admin")
        change.put(USER, SITE, name, user)
        audit.note(f"role: {user.role}")
        if old is None:
            await end_links(change.transaction)
        elif hashed or not user.enabled:
            end_other_sessions(change, name, call.who.session)
    return _view(name, user)


@route("DELETE", "/api/v1/users/{name}", "admin")
async def delete_user(call: Call, name: str) -> Done:
    """Delete a user, with its sessions and tokens."""
    async with call.app.catalog.change() as change:
        user = change.get(USER, SITE, name)
        if user is None or user.tenant != call.who.tenant:
            raise NotFound(f"there is no user named {name}")
        if name == call.who.account:
            raise Conflict("you cannot delete yourself. Ask another admin")
        change.delete(USER, SITE, name)
        change.delete(SESSIONS, SITE, name)
        for id in change.names(TOKEN, SITE):
            if change.need(TOKEN, SITE, id).user == name:
                change.delete(TOKEN, SITE, id)
    return Done()
