"""OAuth 2 access tokens: fetched with a connection's settings, and kept until they are about to expire."""

import asyncio
import contextlib
import re
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from batonflow.connectors.base import AskEngine, OutcomeLost, TaskFailed
from batonflow.connectors.endpoints import Endpoint
from batonflow.connectors.refresh_tokens import RefreshToken
from batonflow.connectors.replies import HttpResponse
from batonflow.connectors.web import Aside, WebClient, locate, route_of, shown
from batonflow.schemas.connections import MAIL_SCHEMES, Connection
from batonflow.schemas.errors import BadInput, Refusal
from batonflow.schemas.sentences import say
from batonflow.schemas.values import decode_json

_MARGIN_SECONDS = 60
_UNSTATED_LIFE_SECONDS = 300
_FORM = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
_TOKEN = re.compile(r"[!-~]+")
_MICROSOFT_HOSTS, _MICROSOFT_SCOPE = ("office365.com", "outlook.com"), "https://outlook.office365.com/.default"


@dataclass
class _Grant:
    access_token: str = ""
    good_until_s: float = 0.0
    renewal: asyncio.Task[None] | None = None  # which many tasks share


class Tokens:
    """By a connection's content, so that an edit takes effect at once and tenants share nothing by name."""

    def __init__(self, client: WebClient, ask_engine: AskEngine | None) -> None:
        self._ask_engine = ask_engine
        self._refresh_tokens: dict[Connection, RefreshToken] = {}
        self._client = client
        self._grants: defaultdict[Connection, _Grant] = defaultdict(_Grant)

    async def get(self, endpoint: Endpoint) -> str:
        grant = self._grants[endpoint.connection]
        if time.time() >= grant.good_until_s:
            if not grant.renewal or grant.renewal.done():
                grant.renewal = asyncio.create_task(self._renew_in_turn(endpoint, grant))
                grant.renewal.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.shield(grant.renewal)  # or a task that is stopped would lose the new refresh token
        return grant.access_token

    def forget(self, endpoint: Endpoint) -> None:
        """The next `get` asks for a new token."""
        if grant := self._grants.get(endpoint.connection):
            grant.good_until_s = 0.0

    async def _renew_in_turn(self, endpoint: Endpoint, grant: _Grant) -> None:
        connection, ask = endpoint.connection, self._ask_engine
        newest = self._refresh_tokens.setdefault(connection, RefreshToken(connection.refresh_token or ""))
        try:
            async with newest.taken(connection, ask) if ask and newest.value else contextlib.nullcontext():
                await self._renew(endpoint, grant, newest)
        except Refusal as refusal:
            raise _no_token(endpoint, refusal) from None

    async def _renew(self, endpoint: Endpoint, grant: _Grant, newest: RefreshToken) -> None:
        asked_at_s, refresh_token = time.time(), newest.value
        reply = await self._ask(endpoint, refresh_token)
        answer = _fields_of(reply)
        token = answer.get("access_token")
        if not (reply.ok and isinstance(token, str) and _TOKEN.fullmatch(token)):
            # Only these two fields are quoted, as any other may hold a token.
            said = " ".join(str(answer[name]) for name in ("error", "error_description") if name in answer)
            said = endpoint.masked(said.replace(refresh_token, "") if refresh_token else said)[:1000]
            cause = say(
                "{url} answered {status} and gave no access token. {said}",
                url=shown(reply.url),
                status=reply.status,
                said=said,
            )
            failure = endpoint.failure(cause, "login_failed")
            failure.retry_after_ms = reply.retry_after_ms()
            raise failure
        life_s: float = _UNSTATED_LIFE_SECONDS
        with contextlib.suppress(KeyError, TypeError, ValueError):
            life_s = float(answer["expires_in"])
        grant.access_token, grant.good_until_s = token, asked_at_s + life_s - min(_MARGIN_SECONDS, life_s / 2)
        if refresh_token:
            newest.value = str(answer.get("refresh_token") or refresh_token)

    async def _ask(self, endpoint: Endpoint, refresh_token: str) -> HttpResponse:
        connection = endpoint.connection
        is_microsoft = endpoint.scheme in MAIL_SCHEMES and endpoint.host.endswith(_MICROSOFT_HOSTS)
        form = {
            "grant_type": "refresh_token" if refresh_token else "client_credentials",
            "refresh_token": refresh_token,
            "client_id": connection.client_id,
            "client_secret": endpoint.password,
            "scope": connection.scope or (_MICROSOFT_SCOPE if is_microsoft and not refresh_token else ""),
        }
        body = urlencode({name: value for name, value in form.items() if value}).encode()
        route = await route_of(endpoint, also_system=True)
        try:
            async with asyncio.timeout(connection.timeout):
                urls = locate(connection.token_url or "")
                return await self._client.send(Aside(), "POST", urls, _FORM, body, route=route)
        except (TaskFailed, OutcomeLost, TimeoutError) as error:  # the node's own work has not begun
            raise _no_token(endpoint, error) from None


def _no_token(endpoint: Endpoint, error: Exception) -> TaskFailed:
    return endpoint.failure(say("cannot get an access token: {cause}", cause=endpoint.explain(error)), "login_failed")


def _fields_of(reply: HttpResponse) -> dict[str, Any]:
    try:
        value = decode_json(reply.text())
    except BadInput:
        return {}
    return value if isinstance(value, dict) else {}
