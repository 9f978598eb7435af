"""One's own account: creating the first one from a one-time link, logging out, and changing the password."""

import secrets

import msgspec

from batonflow.engine.names import check_name
from batonflow.schemas.access import INCLUDES, MyRights, PasswordRequest, SetupRequest
from batonflow.schemas.errors import BadInput, Conflict, Forbidden
from batonflow.schemas.names import DEFAULT_TENANT, ROOT_PROJECT
from batonflow.schemas.sentences import say
from batonflow.services.access import logins, rights
from batonflow.services.access.passwords import encode_password, hash_password
from batonflow.services.access.records import USER, User, digest_of
from batonflow.services.app import App
from batonflow.services.context import Context, Principal
from batonflow.storage.catalog.catalog import Definitions
from batonflow.storage.catalog.kinds import JOB, PROJECT
from batonflow.storage.catalog.tenants import SITE
from batonflow.storage.tables.logins import add_setup_link, delete_setup_links, has_setup_link

_LINK_LIFE_MS = 24 * 3_600_000


def _is_set_up(catalog: Definitions) -> bool:
    """Someone from a directory may sign in before there is any admin."""
    users = (catalog.get_if_readable(USER, SITE, name) for name in catalog.names(USER, SITE))
    return any(user is None or user.source == "local" or user.role == "admin" for user in users)


def has_password(app: App, who: Principal) -> bool:
    user = app.catalog.get(USER, SITE, who.account or "")
    return user is not None and user.source == "local"


async def on_server_start(app: App, url: str) -> str | None:
    """The message to print, until the server is set up. The link works on every server."""
    if "api" not in app.settings.roles or _is_set_up(app.catalog):
        return None
    token, now = secrets.token_urlsafe(24), app.clock.now()
    await add_setup_link(app.database, digest_of(token), now, now + _LINK_LIFE_MS)
    return f"Create the first admin at {url.rstrip('/')}/#/setup?token={token}"


async def create_first_admin(app: App, body: SetupRequest) -> tuple[Principal, str]:
    """Return the admin and the secret of a new session."""
    name, now = check_name(body.name.strip(), "user"), app.clock.now()
    if not await has_setup_link(app.database, digest_of(body.token), now):
        raise Forbidden(
            say("this link is wrong, used or over a day old. If there is no user yet, restart the server for a new one")
        )
    user = User(DEFAULT_TENANT, await hash_password(name, body.password), "admin")
    async with app.catalog.change() as change:
        if _is_set_up(change) or name in change.names(USER, SITE):
            raise Conflict(say("there is already a user. Log in"))
        await delete_setup_links(change.transaction)
        change.put(USER, SITE, name, user)
        return logins.open_session(change, name, user, now, logins.SESSION_SECONDS)


async def read_my_rights(ctx: Context) -> MyRights:
    """The caller's roles in each project and for each job."""
    catalog, tenant, mine = ctx.app.catalog, ctx.who.tenant, MyRights({}, {})
    projects = sorted({ROOT_PROJECT, *catalog.names(PROJECT, tenant)})
    for role in INCLUDES["admin"]:
        for project in projects:
            if rights.in_project(ctx, role, project):
                mine.projects.setdefault(project, []).append(role)
        jobs = rights.jobs_with(ctx, role)
        for job in catalog.names(JOB, tenant) if jobs is None else sorted(jobs):
            mine.jobs.setdefault(job, []).append(role)
    return mine


async def log_out(ctx: Context) -> None:
    if ctx.who.session:
        async with ctx.app.catalog.change() as change:
            logins.end_session(change, ctx.who.user, ctx.who.session)


async def change_password(ctx: Context, body: PasswordRequest, address: str) -> None:
    name = ctx.who.account
    if name is None:
        raise BadInput(say("this token belongs to no user, so it has no password"))
    if not has_password(ctx.app, ctx.who):
        raise BadInput(say("your password is kept by the directory. Change it there"))
    current = encode_password(name, body.current)
    checked = await logins.check_password(ctx.app, name, current, address)
    if checked is None:
        raise BadInput(say("the current password is wrong"))
    hashed = await hash_password(name, body.new)
    async with ctx.app.catalog.change(reviewed=False) as change:  # one's own password is no one else's affair
        user = change.need(USER, SITE, name)
        if user.password_hash != checked.password_hash:
            raise Conflict(say("someone has just changed this password"))
        change.put(USER, SITE, name, msgspec.structs.replace(user, password_hash=hashed))
        logins.end_other_sessions(change, name, ctx.who.session)
