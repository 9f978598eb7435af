"""API tokens."""

import secrets
from typing import TypeVar

import msgspec

from batonflow.engine.message_fields import message_name
from batonflow.engine.names import check_name
from batonflow.engine.timestamps import DAY_MS, iso
from batonflow.schemas.access import INCLUDES, NewToken, TokenRequest, TokenView
from batonflow.schemas.definitions import NamesQuery
from batonflow.schemas.errors import BadInput, Conflict, Forbidden, NotFound
from batonflow.schemas.requests import Done, Page
from batonflow.schemas.sentences import at_field, say
from batonflow.services.access import rights
from batonflow.services.access.principals import TOKEN_PREFIX
from batonflow.services.access.records import NARROWED, TOKEN, Token, digest_of
from batonflow.services.context import Context, Principal
from batonflow.services.paging import page_of
from batonflow.storage import audit
from batonflow.storage.catalog.catalog import Change, Definitions
from batonflow.storage.catalog.kinds import JOB
from batonflow.storage.catalog.tenants import SITE

Name = TypeVar("Name", bound=str)
_MOST_TOKENS = 1000  # for each user of a tenant


def _listed(names: frozenset[Name] | None) -> list[Name] | None:
    return None if names is None else sorted(names)


def _narrowed(token: Token, body: TokenRequest) -> Token:
    """One that names messages and no actions only sends those."""
    jobs = body.jobs and frozenset(check_name(job.strip(), "job") for job in body.jobs)
    messages = body.messages and frozenset(map(message_name, body.messages))
    actions = body.actions or (["message"] if messages else None)
    digest = NARROWED + token.digest if jobs or actions else token.digest
    return msgspec.structs.replace(
        token, digest=digest, jobs=jobs, actions=actions and frozenset(actions), messages=messages
    )


def _view(id: str, token: Token) -> TokenView:
    expiry = None if token.expires_at is None else iso(token.expires_at)
    return TokenView(
        id,
        token.name,
        token.role,
        token.user,
        iso(token.created_at),
        expiry,
        _listed(token.jobs),
        _listed(token.actions),
        _listed(token.messages),
    )


def _tokens_managed_by(who: Principal, definitions: Definitions) -> dict[str, Token]:
    """A weak token does not manage its user's stronger ones, but a user who has logged in manages them all."""

    def manages(token: Token) -> bool:
        own = who.account is not None and token.user == who.account
        return who.role == "admin" or (own and (who.session is not None or rights.anywhere(who, token.role)))

    tokens = definitions.readable_by_name(TOKEN, SITE)
    return {id: token for id, token in tokens.items() if token.tenant == who.tenant and manages(token)}


async def list_tokens(ctx: Context, query: NamesQuery) -> Page[TokenView]:
    """One's own tokens or, for an admin, all of the tenant's."""
    tokens = _tokens_managed_by(ctx.who, ctx.app.catalog)
    return page_of(sorted(tokens), query, lambda id: _view(id, tokens[id]))


async def create_token(ctx: Context, body: TokenRequest) -> NewToken:
    """Make a token, with the caller's role or one that it includes. Only this reply shows it."""
    who, now, name = ctx.who, ctx.app.clock.now(), body.name.strip()
    role = body.role or next(each for each in INCLUDES["admin"] if rights.anywhere(who, each))
    if not name or not name.isprintable():
        raise BadInput(say("a token needs a name, on one line, that says what it is for"))
    if not rights.anywhere(who, role):
        raise Forbidden(
            say("you have the role {role}, so you cannot make a token with the role {role2}", role=who.role, role2=role)
        )
    if who.account is None and who.role != "admin":
        raise Forbidden(say("a token that belongs to no user needs the role admin to make another"))
    expiry = min(filter(None, [who.expires_at, body.days and now + body.days * DAY_MS]), default=None)
    id = secrets.token_hex(8)
    secret = f"{TOKEN_PREFIX}{id}_{secrets.token_urlsafe(32)}"
    token = _narrowed(Token(digest_of(secret), name, who.tenant, role, who.account, now, expiry), body)
    for job in sorted(token.jobs or ()):
        if not (ctx.app.catalog.get_if_readable(JOB, who.tenant, job) and rights.on_job(ctx, "viewer", job)):
            raise BadInput(at_field("jobs", say("there is no {kind} named {name}", kind=say("job"), name=job)))
    async with ctx.app.catalog.change() as change:
        held = change.by_name(TOKEN, SITE).values()
        if sum((other.tenant, other.user) == (token.tenant, token.user) for other in held) >= _MOST_TOKENS:
            raise Conflict(say("you have {most} tokens, which is the limit. Revoke some", most=_MOST_TOKENS))
        change.put(TOKEN, SITE, id, token)
        audit.note(f"name: {name}, role: {role}")
        for field in ("jobs", "actions", "messages"):
            if names := getattr(token, field):
                audit.note(f"{field}: {', '.join(sorted(names))}")
    return NewToken(**msgspec.structs.asdict(_view(id, token)), token=secret)


def delete_tokens_of(change: Change, user: str) -> None:
    for id, token in change.by_name(TOKEN, SITE).items():
        if token.user == user:
            change.delete(TOKEN, SITE, id)


async def revoke_token(ctx: Context, id: str) -> Done:
    """Revoke a token, on every server."""
    async with ctx.app.catalog.change() as change:
        if id not in _tokens_managed_by(ctx.who, change):
            raise NotFound(say("you have no token with this id"))
        change.delete(TOKEN, SITE, id)
    return Done()
