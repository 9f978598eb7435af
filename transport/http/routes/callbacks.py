"""Callbacks of asynchronous calls. The unguessable token is the credential."""

from batonflow.engine.machine.tasks import CALLBACK_TOKEN
from batonflow.schemas.errors import NotFound
from batonflow.schemas.messages.runs import Callback
from batonflow.schemas.requests import CallbackRequest, Done
from batonflow.schemas.values import normalise
from batonflow.transport.http.refused_outcomes import log_refused_callback
from batonflow.transport.http.routing import Call, route

_LONGEST_MESSAGE = 8000


@route("POST", "/callbacks/{token}", None, on_bad_input=log_refused_callback)
async def call_back(call: Call, token: str, body: CallbackRequest) -> Done:
    """Finish an asynchronous node. The reply comes after the commit, and a repeat changes nothing."""
    parts = CALLBACK_TOKEN.fullmatch(token)
    if parts is None:
        raise NotFound("no call has this callback token")
    variables, message = normalise(body.variables or {}), (body.message or "")[:_LONGEST_MESSAGE]
    await call.app.router.ask(Callback(parts[1], token, body.success, variables, message))
    return Done()
