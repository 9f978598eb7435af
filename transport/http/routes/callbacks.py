"""Callbacks of asynchronous calls. The unguessable token is the credential."""

from batonflow.schemas.requests import CallbackRequest, Done
from batonflow.services import runs
from batonflow.transport.http.refused_outcomes import log_refused_callback
from batonflow.transport.http.routing import Call, route


@route("POST", "/callbacks/{token}", None, on_bad_input=log_refused_callback)
async def call_back(call: Call, token: str, body: CallbackRequest) -> Done:
    """Finish an asynchronous node. The reply comes after the commit, and a repeat changes nothing."""
    await runs.call_back(call.app, token, body)
    return Done()
