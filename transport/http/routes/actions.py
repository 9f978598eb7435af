"""Steering runs and their nodes, and callbacks, whose unguessable token is their credential."""

import msgspec

from batonflow.schemas.messages.runs import RunAction
from batonflow.schemas.requests import ActionRequest, CallbackRequest, Done, SignalRequest, WaitQuery
from batonflow.schemas.runs import NodeAction, RunView
from batonflow.services import runs
from batonflow.transport.http.refused_outcomes import log_refused_callback
from batonflow.transport.http.routing import Call, route

_STOP_SECONDS = 20


@route("POST", "/api/v1/runs/{id}/nodes/{node}/{action}", "operator", RunView, commits_audit_entry=True)
async def act_on_node(
    call: Call, id: str, node: str, action: NodeAction, body: ActionRequest, query: WaitQuery
) -> msgspec.Raw:
    """Approve, reject, complete, fire, retry, skip, hold or release a node. If it no longer applies: 409."""
    return await runs.take_action(call, id, action, node, body, query.wait)


@route("POST", "/api/v1/runs/{id}/{action}", "operator", RunView, commits_audit_entry=True)
async def act_on_run(call: Call, id: str, action: RunAction, body: ActionRequest, query: WaitQuery) -> msgspec.Raw:
    """Terminate a run, waiting a little for its work to stop, or resume it by retrying every failed node."""
    wait = query.wait or (_STOP_SECONDS if action == "terminate" else 0)
    return await runs.take_action(call, id, action, None, body, wait)


@route("POST", "/api/v1/runs/{id}/variables", "operator", RunView, commits_audit_entry=True)
async def correct_variables(call: Call, id: str, body: ActionRequest) -> msgspec.Raw:
    """Set variables on a run that is live or failed."""
    return await runs.take_action(call, id, "set_variables", None, body, 0)


@route("POST", "/api/v1/runs/{id}/signals/{node}", "operator", RunView, commits_audit_entry=True)
async def signal_node(call: Call, id: str, node: str, body: SignalRequest, query: WaitQuery) -> msgspec.Raw:
    """Complete a waiting node. If its token has not arrived, the run keeps the signal until it does."""
    return await runs.take_action(call, id, "signal", node, body, query.wait, body.key)


@route("POST", "/callbacks/{token}", None, on_bad_input=log_refused_callback, tag="callbacks")
async def call_back(call: Call, token: str, body: CallbackRequest) -> Done:
    """Finish an asynchronous node. The reply comes after the commit, and a repeat changes nothing."""
    await runs.call_back(call.app, token, body)
    return Done()
