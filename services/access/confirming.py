"""Keeps asking the directories about their users, so that someone who is removed there loses access here."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from batonflow.schemas.errors import Forbidden, Unavailable
from batonflow.services.access.logins import end_other_sessions
from batonflow.services.access.records import CONFIRMATION, USER, Confirmation, User
from batonflow.services.access.sign_in import follow
from batonflow.services.access.tokens import delete_tokens_of
from batonflow.services.app import App
from batonflow.services.directory import Interrupted, NotVouchedFor, Person, Removed
from batonflow.storage import audit
from batonflow.storage.catalog.catalog import Change, Definitions
from batonflow.storage.catalog.tenants import SITE
from batonflow.storage.databases.database import StoreDown

log = logging.getLogger(__name__)

_LOOK_MS = 10_000
_ANSWER_SECONDS = 30
_CLAIM_MS = 60_000  # well over the wait for an answer. If none came, the question is then asked again
_MOST_AT_ONCE = 50

Answer = Person | Removed | NotVouchedFor | Unavailable


class _Claim(NamedTuple):
    name: str
    user: User
    confirmation: Confirmation


async def keep_confirming(app: App) -> None:
    wake = asyncio.Event()
    while True:
        with contextlib.suppress(StoreDown):
            while _due(app, app.catalog):
                await _confirm_some(app)
        await app.clock.sleep_until(app.clock.now() + _LOOK_MS, wake)


def _due(app: App, catalog: Definitions) -> list[_Claim]:
    now = app.clock.now()
    due = []
    for name in catalog.names(CONFIRMATION, SITE):
        confirmation, user = (
            catalog.get_if_readable(CONFIRMATION, SITE, name),
            catalog.get_if_readable(USER, SITE, name),
        )
        if confirmation and user and confirmation.ask_at <= now and app.directories.of(user.source):
            due.append(_Claim(name, user, confirmation))
    return sorted(due, key=lambda claim: claim.confirmation.ask_at)


async def _claim(app: App) -> list[_Claim]:
    """Only one server asks about a user, since a refresh token may work only once."""
    claims = []
    async with app.catalog.change() as change:
        for name, user, confirmation in _due(app, change)[:_MOST_AT_ONCE]:
            claims.append(_Claim(name, user, replace(confirmation, ask_at=app.clock.now() + _CLAIM_MS)))
            change.put(CONFIRMATION, SITE, name, claims[-1].confirmation)
    return claims


async def _confirm_some(app: App) -> None:
    claims, asked_at = await _claim(app), app.clock.now()
    answers = await asyncio.gather(*(_ask(app, claim) for claim in claims))
    for cause in {str(answer) for answer in answers if isinstance(answer, Unavailable)}:
        log.warning("users of the directory cannot be confirmed: %s", cause)
    by_tenant = defaultdict(list)
    for claim, answer in zip(claims, answers, strict=True):
        by_tenant[claim.user.tenant].append((claim, answer))
    for tenant, answered in by_tenant.items():
        with audit.acting(audit.Intent(tenant, "follow_directory", app.clock.now())):
            async with app.catalog.change() as change:
                for claim, answer in answered:
                    # A sign-in or a deletion meanwhile is the later word.
                    if change.get(CONFIRMATION, SITE, claim.name) == claim.confirmation:
                        _apply(app, change, claim, answer, asked_at)


async def _ask(app: App, claim: _Claim) -> Answer:
    directory, sealed = app.directories.of(claim.user.source), claim.confirmation.refresh_token
    assert directory
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            return await directory.confirm(claim.user.subject, sealed and app.vault.unseal(sealed))
    except (Removed, NotVouchedFor, Unavailable) as answer:
        return answer
    except TimeoutError:
        return Unavailable(f"no answer in {_ANSWER_SECONDS} seconds")
    except Exception as error:  # an odd answer about one person must not stop the server and its runs
        log.exception("asking the directory about %s failed", claim.name)
        return Unavailable(type(error).__name__)


def _apply(app: App, change: Change, claim: _Claim, answer: Answer, asked_at: int) -> None:
    name = claim.name
    match answer:
        case Person():
            try:
                follow(app, change, name, claim.user.source, answer, asked_at)
            except Forbidden:
                _shut_out(change, name, "no group gives a role")
        case Removed():
            _shut_out(change, name, "removed or disabled in the directory")
            delete_tokens_of(change, name)
        case NotVouchedFor():
            _shut_out(change, name, str(answer))
        case Interrupted():
            sealed = app.vault.seal(answer.refresh_token)
            change.put(CONFIRMATION, SITE, name, replace(claim.confirmation, refresh_token=sealed))


def _shut_out(change: Change, name: str, cause: str) -> None:
    """The user stays, so that its name does not pass to someone else."""
    change.put(USER, SITE, name, replace(change.need(USER, SITE, name), role="none", grants=(), groups=()))
    change.delete(CONFIRMATION, SITE, name)
    end_other_sessions(change, name, None)
    audit.note(f"user {name}: {cause}")
