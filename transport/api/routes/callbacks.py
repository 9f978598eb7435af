"""Callbacks of asynchronous calls. The unguessable token is the credential."""

from engine.machine.tasks import CALLBACK_TOKEN
from schemas.errors import NotFound
from schemas.messages.runs import Callback
from schemas.requests import CallbackRequest, Done
from schemas.values import normalise
from transport.api.refused_outcomes import log_refused_callback
from transport.api.routing import Call, route

_LONGEST_MESSAGE = 8000


@route("POST", "/callbacks/{token}", None, on_bad_input=log_refused_callback)
async def call_back(call: Call, token: str, body: CallbackRequest) -> Done:
    """Finish an asynchronous node. The reply comes after the commit, and a repeat changes nothing."""
    parts = CALLBACK_TOKEN.fullmatch(token)
    if parts is None:
        raise NotFound("no call has this callback token")
    variables, message = normalise(body.variables or {}), (body.message or "")[:_LONGEST_MESSAGE]
    await call.services.router.ask(Callback(parts[1], token, body.success, variables, message))
    return Done()
