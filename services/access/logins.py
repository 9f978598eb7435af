"""Checking a password, within limits that all servers share, and the sessions that follow."""

import secrets
from urllib.parse import quote

from batonflow.schemas.errors import Overloaded, Unauthorized
from batonflow.schemas.sentences import say
from batonflow.services.access import passwords
from batonflow.services.access.principals import active_user, of_user
from batonflow.services.access.records import SESSIONS, User, digest_of
from batonflow.services.app import App
from batonflow.services.context import Principal
from batonflow.storage import audit
from batonflow.storage.catalog.catalog import Change
from batonflow.storage.catalog.tenants import SITE
from batonflow.storage.databases.database import Session
from batonflow.storage.tables import logins as stored

SESSION_SECONDS = 12 * 3600
WRONG_LOGIN = say("the name or password is wrong, or the user is disabled")
_MOST_SESSIONS = 200  # for each user; the oldest ends first

_WINDOW_MINUTES = 5
# The tightest limit needs both to match, so that guessing from one address does not lock the user out.
_MOST_FOR_NAME_AND_ADDRESS, _MOST_FOR_NAME, _MOST_FOR_ADDRESS = 10, 50, 100


async def count_login(app: App, name: str, address: str) -> None:
    """Counted before the password is checked, so that guesses sent at once cannot pass the limit together."""
    now = app.clock.now()
    since = now - _WINDOW_MINUTES * 60_000
    limits = (_MOST_FOR_NAME_AND_ADDRESS, _MOST_FOR_NAME, _MOST_FOR_ADDRESS)

    async def check(session: Session) -> None:
        counts = await stored.count_logins(session, name, address, since)
        if any(count >= limit for count, limit in zip(counts, limits, strict=True)):
            raise Overloaded(
                say(
                    "too many logins have failed. Try again in {window_minutes} minutes", window_minutes=_WINDOW_MINUTES
                )
            )

    await check(app.database)  # a flood is turned away without taking the lock that commits need
    async with app.database.transaction() as transaction:
        await stored.lock_logins(transaction)
        await check(transaction)
        await stored.add_login(transaction, name, address, now, since)


async def check_password(app: App, name: str, encoded: str, address: str) -> User | None:
    """The user, if it is active and this is its encoded password."""
    await count_login(app, digest_of(name), address)
    user = active_user(app.catalog, name)
    if not await passwords.matches(user.password_hash if user and user.source == "local" else None, encoded):
        return None
    await stored.forget_logins(app.database, digest_of(name), address)
    return user


async def log_in(
    app: App, name: str, encoded: str, address: str, seconds: int = SESSION_SECONDS
) -> tuple[Principal, str]:
    """Return the caller and a session's secret, which `by_session` accepts on every server."""
    checked = await check_password(app, name, encoded, address)
    if checked is None:
        raise Unauthorized(WRONG_LOGIN)
    async with app.catalog.change() as change:
        user = active_user(change, name)
        if user is None or user.password_hash != checked.password_hash:
            raise Unauthorized(WRONG_LOGIN)
        return open_session(change, name, user, app.clock.now(), seconds)


def open_session(change: Change, name: str, user: User, now: int, seconds: int) -> tuple[Principal, str]:
    secret = f"{quote(name)}.{secrets.token_urlsafe(32)}"
    live = [session for session in (change.get(SESSIONS, SITE, name) or {}).items() if session[1] > now]
    change.put(SESSIONS, SITE, name, dict([*live, (digest_of(secret), now + seconds * 1000)][-_MOST_SESSIONS:]))
    who = of_user(name, user, digest_of(secret))
    audit.identify(who.user, who.tenant, who.via)
    return who, secret


def end_other_sessions(change: Change, name: str, kept: str | None) -> None:
    """They are kept as expired until the next login, so that a disabled user can be told why."""
    sessions = change.get(SESSIONS, SITE, name) or {}
    change.put(SESSIONS, SITE, name, {digest: expiry if digest == kept else 0 for digest, expiry in sessions.items()})


def end_session(change: Change, name: str, session: str) -> None:
    sessions = change.get(SESSIONS, SITE, name) or {}
    change.put(SESSIONS, SITE, name, {digest: expiry for digest, expiry in sessions.items() if digest != session})
