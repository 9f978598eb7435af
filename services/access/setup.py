"""The one-time link that creates the first admin."""

import secrets

from batonflow.schemas.errors import Forbidden
from batonflow.services.access.records import SITE, USER, digest_of
from batonflow.services.app import App
from batonflow.storage.databases.database import Session

_LINK_LIFE_MS = 24 * 3_600_000


async def on_server_start(app: App, url: str) -> str | None:
    """The line to print, while there is no user. The link works on every server."""
    if "api" not in app.settings.roles or app.catalog.names(USER, SITE):
        return None
    token, now = secrets.token_urlsafe(24), app.clock.now()
    await app.database.fetch("DELETE FROM setup_link WHERE expires_at <= $1", now)
    await app.database.fetch("INSERT INTO setup_link VALUES ($1, $2)", digest_of(token), now + _LINK_LIFE_MS)
    return f"Create the first admin at {url.rstrip('/')}/#/setup?token={token}"


async def check_link(session: Session, token: str, now: int) -> None:
    if not await session.fetch("SELECT 1 FROM setup_link WHERE digest = $1 AND expires_at > $2", digest_of(token), now):
        raise Forbidden(
            "this link is wrong, used or over a day old. If there is no user yet, restart the server for a new one"
        )


async def end_links(session: Session) -> None:
    await session.fetch("DELETE FROM setup_link")
