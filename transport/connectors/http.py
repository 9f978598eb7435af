"""The http node: builds a request from the inputs, and judges the reply."""

import functools
import hmac
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
from multidict import CIMultiDict

from engine.expressions import compile_condition
from schemas.errors import Refusal
from schemas.nodes.http import HttpInputs
from schemas.values import as_text, encode_json
from transport.connectors.base import Task, TaskFailed
from transport.connectors.excerpt import excerpt
from transport.connectors.web import Reply, WebConnector, charset_of, locate, shown

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")  # a wrong one would make the body a second request
_IRREGULAR_SPELLINGS = {"Etag": "ETag", "Www-Authenticate": "WWW-Authenticate", "Content-Md5": "Content-MD5"}

_compiled_condition = functools.lru_cache(1024)(compile_condition)


class HttpConnector(WebConnector):
    async def run(self, task: Task[HttpInputs]) -> dict[str, Any]:
        inputs, grant = task.inputs, task.grant
        query = urlencode(list(_fields(inputs.query)), quote_via=quote) if inputs.query else ""
        urls = locate(inputs.url, grant.addresses, query)
        headers = _request_headers(task)
        value = (grant.variables or {}) if inputs.sends_variables() else inputs.body
        body = None if value is msgspec.UNSET else await _encode_body(value, headers)
        if grant.signing_key:
            headers["Batonflow-Signature"] = signature(grant.signing_key, int(time.time()), body or b"")

        reply = await self.client.send(task, inputs.method, urls, headers, body)

        result = {"status": reply.status, "headers": _result_headers(reply), "body": reply.body()}
        if inputs.success:
            _apply_success_rule(task, reply, result)
        elif not 200 <= reply.status < 300:
            raise _failure(task, reply, "", f"http_{reply.status}")
        return result


def signature(key: str, seconds: int, body: bytes) -> str:
    return f"t={seconds},v1={hmac.digest(key.encode(), b'%d.%b' % (seconds, body), 'sha256').hex()}"


def _request_headers(task: Task[HttpInputs]) -> CIMultiDict[str]:
    grant = task.grant
    headers = CIMultiDict({"Idempotency-Key": grant.key})
    for name, value in task.inputs.headers.items():
        text = as_text(value)
        if not _HEADER_NAME.fullmatch(name):
            raise TaskFailed(f"{name!r} cannot be the name of a header", "bad_input")
        if _CONTROL_CHARACTER.search(text):
            raise TaskFailed(f"the header {name} holds a line break or another control character", "bad_input")
        if name.lower() not in _FRAMING_HEADERS:
            headers[name] = text
    if task.inputs.awaits_callback():
        if not grant.callback_base:
            raise TaskFailed(
                "an async call needs an address to call back to. Start the server with --public-url", "bad_input"
            )
        headers["Batonflow-Callback"] = f"{grant.callback_base}/callbacks/{grant.callback_token}"
    return headers


def _fields(values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """A query's or form's pairs, in which a list repeats its name."""
    for name, value in values.items():
        for item in value if isinstance(value, list) else [value]:
            yield name, as_text(item)


async def _encode_body(value: Any, headers: CIMultiDict[str]) -> bytes:
    default_type = "text/plain; charset=utf-8" if isinstance(value, str) else "application/json"
    content_type = headers.setdefault("Content-Type", default_type)
    if content_type == "application/json":
        return encode_json(value)
    media_type = content_type.partition(";")[0].strip().lower()
    if isinstance(value, dict) and media_type == "multipart/form-data":
        form = aiohttp.FormData(list(_fields(value)), default_to_multipart=True)()
        headers["Content-Type"] = form.content_type
        return await form.as_bytes()
    charset = charset_of(content_type)
    try:
        if isinstance(value, dict) and media_type == "application/x-www-form-urlencoded":
            return urlencode(list(_fields(value)), encoding=charset, errors="strict").encode()
        text = encode_json(value).decode() if media_type.endswith(("/json", "+json")) else as_text(value)
        return text.encode(charset)
    except (LookupError, ValueError):
        raise TaskFailed(f"the body cannot be written in the charset {charset}", "bad_input") from None


@functools.lru_cache(1024)
def _spellings(name: str) -> tuple[str, ...]:
    usual = _IRREGULAR_SPELLINGS.get(name.title(), name.title())
    return (usual,) if usual == name else (usual, str(name))


def _result_headers(reply: Reply) -> dict[str, str]:
    """Each header under its usual spelling, and under the server's if that differs."""
    headers: dict[str, str] = {}
    for name, value in reply.headers.items():
        for spelling in _spellings(name):
            headers[spelling] = f"{headers[spelling]}, {value}" if spelling in headers else value
    return headers


def _apply_success_rule(task: Task[HttpInputs], reply: Reply, result: dict[str, Any]) -> None:
    rule = task.inputs.success
    scope = {**(task.grant.variables or {}), "run": task.grant.run, "result": result}
    code = "http_rejected" if 200 <= reply.status < 300 else f"http_{reply.status}"
    try:
        met = _compiled_condition(rule)(scope)
    except Refusal as error:
        raise _failure(task, reply, f", and the success rule {rule} cannot be applied ({error})", code) from None
    if not met:
        raise _failure(task, reply, f", which does not meet the success rule {rule}", code)


def _failure(task: Task[HttpInputs], reply: Reply, why: str, code: str) -> TaskFailed:
    if 300 <= reply.status < 400 and "Location" in reply.headers:
        why += f" (a redirect to {reply.headers['Location'].partition('?')[0]}; redirects are not followed)"
    body = excerpt(reply.text(), task.grant.masked)
    message = f"{task.inputs.method} {shown(reply.url)} answered {reply.status}{why}"
    return TaskFailed(f"{message}: {body}" if body else message, code)


connector = HttpConnector
