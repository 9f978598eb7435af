"""The real http, bean and chat connectors, with a client that sends nothing and answers from a stub."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, cast

from msgspec.structs import replace
from multidict import CIMultiDict
from yarl import URL

from batonflow.connectors import load_connector
from batonflow.connectors.replies import FROM_A_PROXY, HttpResponse
from batonflow.connectors.web import WebClient, WebConnector
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import as_text, decode_json, encode_json
from batonflow.testing.attempts import Attempt
from batonflow.testing.stubs import BadStub

_ERROR_CODES = {"http": "unreachable", "bean": "bean_failed", "chat": "chat_refused"}
_LEAVING_DOUBT = {f"http_{status}": status for status in FROM_A_PROXY}  # so the connector must judge them
_ANY_REPLY = "${true || result.status == 206}"  # only a rule that names 206 takes a partial reply


class _StubClient(WebClient):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__()
        self._attempt = attempt

    async def send(
        self, sender: Any, method: str, urls: Sequence[URL], headers: Mapping[str, str], body: Any, **options: Any
    ) -> HttpResponse:
        attempt, assignment = self._attempt, self._attempt.task.assignment
        sent = body.decode(errors="replace") if isinstance(body, bytes) else None
        with contextlib.suppress(BadInput):
            sent = sent and decode_json(sent)
        if assignment.node_type == "chat":
            message: Any = sent
            attempt.inputs["text"] = (
                message.get("text") or message["markdown"].get("text") or message["markdown"]["content"]
            )
        else:
            attempt.inputs["url"] = str(urls[0])
        if assignment.node_type == "http":
            attempt.inputs |= {"headers": dict(headers), "body": sent}
        if method != "GET" and (status := _LEAVING_DOUBT.get(attempt.stub.code or "")):
            return HttpResponse(status, CIMultiDict(), (attempt.stub.error or "").encode(), urls[0])
        if not assignment.callback_token or attempt.stub.code:  # otherwise its outcome comes with the callback
            await attempt.reach_outside(_ERROR_CODES[assignment.node_type])
        reply = attempt.result(status=200, headers={}, body=None)
        content = {"http": reply["body"], "chat": {"ok": True, "errcode": 0}}.get(
            assignment.node_type, {"success": True, "paramMap": attempt.stub.variables}
        )
        given = CIMultiDict({name: as_text(value) for name, value in reply["headers"].items()})
        if content is None or isinstance(content, str):
            given.setdefault("Content-Type", "text/plain; charset=utf-8")
            return HttpResponse(reply["status"], given, (content or "").encode(), urls[0])
        given.setdefault("Content-Type", "application/json")
        return HttpResponse(reply["status"], given, encode_json(content), urls[0])


async def call(attempt: Attempt) -> Any:
    task, inputs, assignment = attempt.task, attempt.task.inputs, attempt.task.assignment
    connector = cast(WebConnector, load_connector(assignment.node_type, task.settings))
    connector.client = _StubClient(attempt)
    if assignment.node_type != "http":
        return await connector.run(task)
    if attempt.stub.variables and not assignment.callback_token:
        raise BadStub("only a callback sets `variables`, and this call is not async. Give `result: {body: ...}`")
    if connection := assignment.connection:  # no token is fetched, and no certificate read
        assignment.connection = type(connection)(url=connection.url)
    for pattern in filter(None, (inputs.body_file, *(inputs.files or ()))):
        attempt.files.find(task, pattern)
    if inputs.sends_files():
        body = inputs.body if isinstance(inputs.body, dict) else ""
        task.inputs = replace(inputs, body_file=None, files=None, body=body)
    if attempt.stub.meets_rule and not inputs.success:
        raise BadStub("it has `meets_rule`, but the node has no success rule")
    task.inputs = replace(task.inputs, save_to=None, success=_ANY_REPLY if attempt.stub.meets_rule else inputs.success)
    result = await connector.run(task)
    if inputs.save_to is None:
        return result
    if not 200 <= result["status"] < 300:
        return result | {"file": None, "size": None}
    text = as_text(result.pop("body", ""))
    attempt.files.write(task, {inputs.save_to: text})
    return result | {"file": inputs.save_to, "size": len(text.encode())}
