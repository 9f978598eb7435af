import asyncio
import contextlib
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

from batonflow.connectors.base import ConnectorSettings, OutcomeLost, Task, TaskFailed
from batonflow.connectors.endpoints import Endpoint, Turns
from batonflow.connectors.http_connections import authorization, locate_under, try_connection
from batonflow.connectors.http_downloads import Download
from batonflow.connectors.http_uploads import Upload, multipart, whole_file
from batonflow.connectors.oauth import Tokens
from batonflow.connectors.replies import HttpResponse
from batonflow.connectors.web import WebConnector, locate, route_of, shown
from batonflow.engine.charsets import charset_to_write
from batonflow.engine.expressions import compile_condition
from batonflow.schemas.connections import WEB_SCHEMES, Connection
from batonflow.schemas.errors import BadInput, Refusal
from batonflow.schemas.nodes.http import HttpInputs
from batonflow.schemas.tasks import WHOLE_RESULT
from batonflow.schemas.values import as_text, decode_json, encode_json

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")  # a wrong one would make the body a second request
_IRREGULAR_SPELLINGS = {"Etag": "ETag", "Www-Authenticate": "WWW-Authenticate", "Content-Md5": "Content-MD5"}

_compiled_condition = functools.lru_cache(1024)(compile_condition)


class HttpConnector(WebConnector):
    """The http node: builds a request from the inputs, and judges the reply."""

    def __init__(self, settings: ConnectorSettings) -> None:
        super().__init__(settings)
        self._tokens = Tokens(self.client, settings.ask_engine)
        self._turns = Turns()

    async def run(self, task: Task[HttpInputs]) -> dict[str, Any]:
        if task.inputs.save_to is None:
            return await _judged(task, await self._call(task, None))
        path = task.folder() / task.inputs.save_to
        await task.will_write(path)
        with Download(task, path) as download:
            reply = await self._call(task, download)
            if not reply.ok:
                return await _judged(task, reply, {"file": None, "size": None})
            result = await _judged_download(task, reply, download)
            download.publish()
            return result

    async def test(self, connection: Connection) -> str:
        return await try_connection(Endpoint.of(connection, WEB_SCHEMES), self.client, self.settings.ask_engine)

    async def _call(self, task: Task[HttpInputs], download: Download | None) -> HttpResponse:
        inputs, assignment = task.inputs, task.assignment
        query = urlencode(list(_fields(inputs.query)), quote_via=quote) if inputs.query else ""
        headers = _request_headers(task)
        receive = download.receive if download else None
        if inputs.connection is msgspec.UNSET:
            urls = locate(inputs.url, assignment.addresses, query)
            body = await _signed_body(task, headers)
            return await self.client.send(task, inputs.method, urls, headers, body, receive=receive)

        endpoint = Endpoint.of(assignment.connection, WEB_SCHEMES, inputs.connection)
        self.settings.check_connection(endpoint.connection, task.tenant)
        urls, route = locate_under(endpoint, inputs.url, query), await route_of(endpoint)
        async with self._turns.at(endpoint.connection):
            body = await _signed_body(task, headers)
            if "Authorization" not in headers and (login := await authorization(endpoint, self._tokens)):
                headers["Authorization"] = login
                task.hide(login.partition(" ")[2])
            reply = await self.client.send(task, inputs.method, urls, headers, body, route=route, receive=receive)
        if reply.status == 401:
            self._tokens.forget(endpoint)
        return reply


async def _judged(task: Task[HttpInputs], reply: HttpResponse, saved: dict[str, Any] | None = None) -> dict[str, Any]:
    inputs = task.inputs
    if not reply.ok and not inputs.success:
        raise _failure(task, reply)
    _refuse_unasked_part(task, reply, len(reply.content))
    result = _result(task, reply) | (saved or {})
    if inputs.success or not inputs.awaits_callback():
        _read_body(task, reply, result)
    if inputs.success:
        _apply_success_rule(task, reply, result)
    if "warning" in result and not inputs.awaits_callback():
        await task.log(f"{result['warning']}\n")
    return result


async def _judged_download(task: Task[HttpInputs], reply: HttpResponse, download: Download) -> dict[str, Any]:
    """A service may send its error in place of the file, so the body is read back for whatever asks for it."""
    inputs = task.inputs
    _refuse_unasked_part(task, reply, download.size)
    result = _result(task, reply) | {"file": inputs.save_to, "size": download.size}
    seen, is_output = dict(result), "body" in task.assignment.result_reads
    if is_output or "body" in inputs.success:
        try:
            reply = msgspec.structs.replace(reply, content=await download.content())
            reply.text(inputs.encoding)
        except BadInput as error:
            seen, reply = _WithoutBody(result, error), msgspec.structs.replace(reply, content=b"")
        else:
            _read_body(task, reply, seen)
    if inputs.success:
        _apply_success_rule(task, reply, seen)
    return dict(seen) if is_output else result


def _refuse_unasked_part(task: Task[HttpInputs], reply: HttpResponse, size: int) -> None:
    """Some services give a page of a list the status 206, so a rule that names it asks for a part too."""
    inputs = task.inputs
    if reply.is_partial(size) and "range" not in map(str.lower, inputs.headers) and "206" not in inputs.success:
        why = ", which is only a part of the body. If a part will do, send a Range header or name 206 in `success`"
        raise _failure(task, reply, why, judged=False)


class _WithoutBody(dict[str, Any]):
    """A result whose body cannot be read. As null, it would meet a rule such as `result.body.error == null`."""

    def __init__(self, result: dict[str, Any], cause: BadInput) -> None:
        super().__init__(result)
        self._cause = cause

    def get(self, key: str, default: Any = None) -> Any:
        if key == "body":
            raise self._cause
        return super().get(key, default)


def _result(task: Task[HttpInputs], reply: HttpResponse) -> dict[str, Any]:
    return {"status": reply.status, "headers": _result_headers(reply, task.inputs.encoding)}


async def _signed_body(task: Task[HttpInputs], headers: CIMultiDict[str]) -> bytes | Upload | None:
    inputs, key = task.inputs, task.assignment.signing_key
    body: bytes | Upload | None
    if inputs.body_file is not None:
        body = await asyncio.to_thread(whole_file, task)
        headers.setdefault("Content-Type", body.content_type)
    elif inputs.files is not None:
        fields = {} if inputs.body is msgspec.UNSET else inputs.body
        if not isinstance(fields, dict):
            raise TaskFailed("with `files`, the body must be a JSON object of the form's other fields", "bad_input")
        body = await asyncio.to_thread(multipart, task, _fields(fields))
        headers["Content-Type"] = body.content_type
    else:
        value = (task.assignment.variables or {}) if inputs.sends_variables() else inputs.body
        body = None if value is msgspec.UNSET else await _encode_body(value, headers)
    if key:
        headers["Batonflow-Signature"] = await signature(key, body or b"")
    return body


async def signature(key: str, body: bytes | Upload) -> str:
    seconds = int(time.time())
    digest = hmac.new(key.encode(), b"%d." % seconds, "sha256")
    if isinstance(body, bytes):
        digest.update(body)
    else:
        async for chunk in body.chunks():
            digest.update(chunk)
    return f"t={seconds},v1={digest.hexdigest()}"


def callback_base(task: Task[Any]) -> str:
    if not task.assignment.callback_base:
        raise TaskFailed(
            "an async call needs an address to call back to. Start the server with --public-url", "bad_input"
        )
    return task.assignment.callback_base


def _request_headers(task: Task[HttpInputs]) -> CIMultiDict[str]:
    assignment = task.assignment
    headers = CIMultiDict({"Idempotency-Key": assignment.key})
    for name, value in task.inputs.headers.items():
        text = as_text(value)
        if not _HEADER_NAME.fullmatch(name):
            raise TaskFailed(f"{name!r} cannot be the name of a header", "bad_input")
        if _CONTROL_CHARACTER.search(text):
            raise TaskFailed(f"the header {name} holds a line break or another control character", "bad_input")
        if name.lower() not in _FRAMING_HEADERS:
            headers[name] = text
    if task.inputs.save_to is not None:
        headers.setdefault("Accept-Encoding", "identity")
    if task.inputs.awaits_callback():
        headers["Batonflow-Callback"] = f"{callback_base(task)}/callbacks/{assignment.callback_token}"
    return headers


def _fields(values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """A query's or form's pairs, in which a list repeats its name."""
    for name, value in values.items():
        for item in value if isinstance(value, list) else [value]:
            yield name, as_text(item)


async def _encode_body(value: Any, headers: CIMultiDict[str]) -> bytes:
    default_type = (
        f"text/plain; charset={charset_to_write('', value)}" if isinstance(value, str) else "application/json"
    )
    content_type = headers.setdefault("Content-Type", default_type)
    if content_type == "application/json":
        return encode_json(value)
    media_type = content_type.partition(";")[0].strip().lower()
    if isinstance(value, dict) and media_type == "multipart/form-data":
        form = aiohttp.FormData(list(_fields(value)), default_to_multipart=True)()
        headers["Content-Type"] = form.content_type
        return await form.as_bytes()
    charset = charset_to_write(content_type, value if isinstance(value, str) else "")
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


def _result_headers(reply: HttpResponse, encoding: str) -> dict[str, str]:
    """Each header under its usual spelling, and under the server's if that differs."""
    headers: dict[str, str] = {}
    for name, value in reply.headers.items():
        if not value.isascii():
            value = _header_text(value.encode(errors="surrogateescape"), encoding)
        for spelling in _spellings(name):
            headers[spelling] = f"{headers[spelling]}, {value}" if spelling in headers else value
    return headers


def _header_text(value: bytes, encoding: str) -> str:
    for charset in filter(None, ("utf-8", encoding)):
        with contextlib.suppress(UnicodeError):
            return value.decode(charset)
    return value.decode("latin-1")  # which is HTTP's own, and keeps every byte


def _read_body(task: Task[HttpInputs], reply: HttpResponse, result: dict[str, Any]) -> None:
    """JSON as its value, even where the service mislabels an object or list; anything else as text."""
    try:
        text = result["body"] = reply.text(task.inputs.encoding)
    except BadInput as error:
        if "body" in task.inputs.success or {"body", WHOLE_RESULT}.intersection(task.assignment.result_reads):
            raise _failure(task, reply, f", but {error}", judged=False) from None
        return
    if ("json" in reply.headers.get("Content-Type", "").lower() and text) or text.lstrip().startswith(("{", "[")):
        try:
            result["body"] = decode_json(text)
        except BadInput as error:
            start = reply.quoted(task.assignment.masked, task.inputs.encoding, length=300)
            result["warning"] = f"the reply's body is kept as text, since {error}: {start}"


def _apply_success_rule(task: Task[HttpInputs], reply: HttpResponse, result: dict[str, Any]) -> None:
    rule = task.inputs.success
    scope = {**(task.assignment.variables or {}), "run": task.assignment.run, "result": result}
    try:
        met = _compiled_condition(rule)(scope)
    except Refusal as error:
        cause = "; ".join(filter(None, (str(error), result.get("warning"))))
        raise _failure(
            task, reply, f", and the success rule {rule} cannot be applied ({cause})", judged=False
        ) from None
    if not met:
        raise _failure(task, reply, f", which does not meet the success rule {rule}")


def _failure(
    task: Task[HttpInputs], reply: HttpResponse, why: str = "", *, judged: bool = True
) -> TaskFailed | OutcomeLost:
    """A 2xx that could not be `judged` may stand for work that was done, so that call is not made again."""
    if 300 <= reply.status < 400 and "Location" in reply.headers:
        why += f" (a redirect to {reply.headers['Location'].partition('?')[0]}; redirects are not followed)"
    body = reply.quoted(task.assignment.masked, task.inputs.encoding)
    message = f"{task.inputs.method} {shown(reply.url)} answered {reply.status}{why}"
    only_reads = task.inputs.method == "GET"
    code = f"http_{reply.status}" if not reply.ok else "http_rejected" if judged or only_reads else "bad_output"
    return reply.failure(f"{message}: {body}" if body else message, code, changes_nothing=only_reads)
