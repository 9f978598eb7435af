"""Calling a web service through a stored connection: where its login may go, and how it is sent."""

import asyncio
import base64
import re
from urllib.parse import urlsplit

from yarl import URL

from batonflow.connectors.base import AskEngine
from batonflow.connectors.endpoints import Endpoint
from batonflow.connectors.oauth import Tokens
from batonflow.connectors.web import Aside, WebClient, locate, route_of, shown
from batonflow.schemas.sentences import say

_NOT_REACHED = (502, 503, 504)
_NOT_LET_IN = (401, 403, 407)


def locate_under(endpoint: Endpoint, url: str, query: str = "") -> list[URL]:
    """An absolute URL, such as the link to a next page, must stay on the server whose login this is."""
    parts = urlsplit(endpoint.connection.url.strip())
    base = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    [home], [target] = locate(base), locate(url, [base.rstrip("/") if url else base], query)
    if (target.scheme, target.host, target.port, target.user) != (home.scheme, home.host, home.port, None):
        raise endpoint.failure(f"{shown(target)} is on another server, or has a login of its own", "bad_input")
    return [target]


async def authorization(endpoint: Endpoint, tokens: Tokens) -> str:
    """The value of the Authorization header. Empty if the connection has no login."""
    if endpoint.connection.token_url:
        return f"Bearer {await tokens.get(endpoint)}"
    if endpoint.user:
        return "Basic " + base64.b64encode(f"{endpoint.user}:{endpoint.password}".encode()).decode()
    token = endpoint.password.strip()
    if not re.fullmatch(r"[ -~]*", token):
        raise endpoint.failure(
            say("with no user its password is a bearer token, which must be ASCII"), "bad_connection"
        )
    return f"Bearer {token}" if token else ""


async def try_connection(endpoint: Endpoint, client: WebClient, ask_engine: AskEngine | None) -> str:
    """A base URL is seldom a page itself, so a status such as 404 passes."""
    login = await authorization(endpoint, Tokens(client, ask_engine))  # new, so that the secret is really tried
    headers = {"Authorization": login} if login else {}
    route = await route_of(endpoint)
    try:
        async with asyncio.timeout(endpoint.connection.timeout):
            reply = await client.send(Aside(), "HEAD", locate_under(endpoint, ""), headers, None, route=route)
    except TimeoutError as error:
        raise endpoint.failure(endpoint.explain(error), "connection_failed") from None
    answer = say("HEAD {url} answered {status}", url=shown(reply.url), status=reply.status)
    if reply.status in (*_NOT_LET_IN, *_NOT_REACHED):
        code = "login_failed" if reply.status in _NOT_LET_IN else "connection_failed"
        raise endpoint.failure(answer, code)
    if endpoint.scheme == "https":
        return say("Connected with TLS, and {answer}", answer=answer)
    return say("Connected without TLS, and {answer}", answer=answer)
