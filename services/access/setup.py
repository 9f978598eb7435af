"""The one-time link that creates the first admin."""

import secrets

from batonflow.services.access.records import USER, digest_of
from batonflow.services.app import App
from batonflow.storage.catalog.tenants import SITE
from batonflow.storage.tables.logins import add_setup_link

_LINK_LIFE_MS = 24 * 3_600_000


async def on_server_start(app: App, url: str) -> str | None:
    """The message to print, while there is no user. The link works on every server."""
    if "api" not in app.settings.roles or app.catalog.names(USER, SITE):
        return None
    token, now = secrets.token_urlsafe(24), app.clock.now()
    await add_setup_link(app.database, digest_of(token), now, now + _LINK_LIFE_MS)
    return f"Create the first admin at {url.rstrip('/')}/#/setup?token={token}"
