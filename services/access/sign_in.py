"""Signing in through a directory, which creates the person's user or brings it up to date."""

import re
import unicodedata

from msgspec.structs import replace

from batonflow.schemas.access import Source
from batonflow.schemas.errors import Forbidden, NotFound, Unauthorized
from batonflow.schemas.limits import MAX_NAME_LENGTH
from batonflow.schemas.sentences import say
from batonflow.services.access import logins
from batonflow.services.access.group_roles import rights_of
from batonflow.services.access.passwords import encode_password
from batonflow.services.access.principals import FIRST_ADMIN, active_user
from batonflow.services.access.records import CONFIRMATION, USER, Confirmation, User, digest_of
from batonflow.services.app import App
from batonflow.services.context import Principal
from batonflow.services.directory import Person, Provider
from batonflow.storage.catalog.catalog import Change
from batonflow.storage.catalog.tenants import SITE, tenant_exists
from batonflow.storage.tables.logins import forget_logins

_NAME = re.compile(rf"\w[\w.@'+-]{{0,{MAX_NAME_LENGTH - 1}}}")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


async def with_password(app: App, name: str, password: str, address: str) -> tuple[Principal, str]:
    """A local user's password never goes to the directory, so that user gets in while the directory is down."""
    user, directory = app.catalog.get(USER, SITE, name), app.directories.ldap
    if directory is None or (user and user.source == "local"):
        return await logins.log_in(app, name, encode_password(name, password), address)
    name = name.rpartition("\\")[2]  # DOMAIN\name
    # The directory takes many spellings for one name, and they must share one limit.
    counted, asked_at = digest_of("ldap " + re.sub(r"\W", "", _folded(name))), app.clock.now()
    await logins.count_login(app, counted, address)
    person = await directory.check_password(name, password)
    if person is None:
        raise Unauthorized(logins.WRONG_LOGIN)
    await forget_logins(app.database, counted, address)
    return await _let_in(app, "ldap", person, asked_at)


def need_provider(app: App) -> Provider:
    if app.directories.oidc is None:
        raise NotFound(say("this server has no OpenID provider"))
    return app.directories.oidc


async def with_code(app: App, secret: str, state: str, code: str, address: str) -> tuple[Principal, str]:
    provider, asked_at = need_provider(app), app.clock.now()
    await logins.count_login(app, digest_of(state), address)
    person = await provider.redeem(secret, state, code)
    await forget_logins(app.database, digest_of(state), address)
    return await _let_in(app, "oidc", person, asked_at)


async def _let_in(app: App, source: Source, person: Person, asked_at: int) -> tuple[Principal, str]:
    async with app.catalog.change() as change:
        name = _name_for(change, source, person)
        follow(app, change, name, source, person, asked_at)
        if (user := active_user(change, name)) is None:
            raise Unauthorized(say("this user is disabled"))
        return logins.open_session(change, name, user, app.clock.now(), logins.SESSION_SECONDS)


def _name_for(change: Change, source: Source, person: Person) -> str:
    """One person is one user, under the name of the first sign-in. No one gets a name that passes for another's."""
    users = change.by_name(USER, SITE)
    for name, user in users.items():
        if (user.source, user.subject) == (source, person.subject):
            return name
    name = person.name.lower()
    if not _NAME.fullmatch(name):
        raise Forbidden(say("the directory calls you {name}, which cannot be a user's name", name=repr(name[:100])))
    if _folded(name) in map(_folded, (*users, FIRST_ADMIN.user)):
        raise Forbidden(say("the name {name} belongs to another user of this server. Ask an admin", name=name))
    return name


def follow(app: App, change: Change, name: str, source: Source, person: Person, asked_at: int) -> None:
    """Make the user what the directory says. Raises Forbidden, with nothing changed, if that leaves it no role."""
    rights = rights_of((*person.groups, *person.group_dns), app.settings.group_roles)
    if rights is None:
        raise Forbidden(say("none of your groups has a role on this server. Ask an admin"))
    if not tenant_exists(change, rights.tenant):
        raise Forbidden(say("there is no tenant named {name}", name=repr(rights.tenant)))
    old = change.get(USER, SITE, name)
    user = replace(
        old or User(rights.tenant, "", source=source, subject=person.subject),
        **rights._asdict(),
        display_name=person.display_name[:200],
        groups=tuple(sorted(set(person.groups))),
    )
    if user != old:
        change.put(USER, SITE, name, user)
    life_ms = app.settings.directory_minutes * 60_000
    sealed = person.refresh_token and app.vault.seal(person.refresh_token)
    change.put(CONFIRMATION, SITE, name, Confirmation(asked_at + life_ms, asked_at + life_ms // 3, sealed))
