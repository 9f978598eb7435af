"""The one-time link that creates the first admin."""

import secrets

from batonflow.schemas.errors import Forbidden
from batonflow.services.access.records import USER, digest_of
from batonflow.services.app import App
from batonflow.storage.catalog.tenants import SITE
from batonflow.storage.databases.database import Session
from batonflow.storage.tables.logins import add_setup_link, delete_setup_links, has_setup_link

_LINK_LIFE_MS = 24 * 3_600_000


async def on_server_start(app: App, url: str) -> str | None:
    """The message to print, while there is no user. The link works on every server."""
    if "api" not in app.settings.roles or app.catalog.names(USER, SITE):
        return None
    token, now = secrets.token_urlsafe(24), app.clock.now()
    await add_setup_link(app.database, digest_of(token), now, now + _LINK_LIFE_MS)
    return f"Create the first admin at {url.rstrip('/')}/#/setup?token={token}"


async def check_link(session: Session, token: str, now: int) -> None:
    if not await has_setup_link(session, digest_of(token), now):
        raise Forbidden(
            "this link is wrong, used or over a day old. If there is no user yet, restart the server for a new one"
        )


async def end_links(session: Session) -> None:
    await delete_setup_links(session)
