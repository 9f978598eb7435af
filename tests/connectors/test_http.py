import asyncio
import gzip
import hashlib
import hmac
import json
import socket
import time
from decimal import Decimal
from urllib.parse import parse_qs

import pytest
from aiohttp import web

from batonflow.connectors import load_connector
from batonflow.connectors.base import ConnectorSettings, OutcomeLost, TaskFailed
from batonflow.connectors.web import KEEP_ALIVE_SECONDS
from batonflow.engine.inputs import compile_inputs
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_RESULT_BYTES
from batonflow.schemas.nodes.http import METHODS, HttpInputs
from tests.support.tasks import logged, make_task
from tests.support.web import closed_port

HOSTILE = "a b \"c\"; 'd' & e=f?#%41 + ../<i>${x}\n清算 héhé"


@pytest.fixture
async def http(tmp_path):
    connector = load_connector("http", ConnectorSettings(tmp_path))
    yield connector
    await connector.close()


@pytest.fixture
def call(http, service, tmp_path):
    async def run(url="/", assignment=None, **inputs):
        run.task = make_task(
            HttpInputs(url=url, **inputs), tmp_path, **{"addresses": [service.url], **(assignment or {})}
        )
        return await http.run(run.task)

    return run


async def hang_up(request):
    request.transport.close()
    return web.Response()


@pytest.mark.parametrize("method", METHODS)
async def test_each_method_goes_out_with_its_idempotency_key(call, service, method):
    result = await call("fees/SH", method=method.lower())
    [request] = service.requests
    assert (request.method, request.path, request.headers["Idempotency-Key"]) == (method, "/fees/SH", "key-1")
    assert (result["status"], result["body"]) == (200, {})
    assert not call.task.in_doubt
    assert logged(call.task) == ""


@pytest.mark.parametrize(
    ("inputs", "sent"),
    [
        ({"method": "POST"}, b'{"amount":1234567891011.1213141}'),
        ({"method": "PUT"}, b'{"amount":1234567891011.1213141}'),
        ({"method": "PATCH"}, b""),
        ({}, b""),
        ({"body": None}, b"null"),
        ({"body": {}}, b"{}"),
        ({"body": 'a"b'}, b'a"b'),
        ({"body": 'a"b', "headers": {"content-type": "application/json; charset=UTF-8"}}, b'"a\\"b"'),
        ({"body": "清算", "headers": {"Content-Type": "text/xml; charset=GBK"}}, "清算".encode("gbk")),
        ({"body": "whole", "headers": {"Content-Length": 1}}, b"whole"),
    ],
)
async def test_what_is_sent_as_the_body(call, service, inputs, sent):
    await call(assignment={"variables": {"amount": Decimal("1234567891011.1213141")}}, **inputs)
    assert service.requests[0].body == sent


async def test_h5_values_arrive_unchanged_in_json_forms_and_queries(call, service):
    await call(body={"v": HOSTILE}, query={"v": HOSTILE})
    await call(body={"v": HOSTILE, "n": [1, 2]}, headers={"Content-Type": "application/x-www-form-urlencoded"})
    as_json, as_form = service.requests
    assert json.loads(as_json.body.decode()) == {"v": HOSTILE}
    assert as_json.query["v"] == HOSTILE
    assert parse_qs(as_form.body.decode()) == {"v": [HOSTILE], "n": ["1", "2"]}


async def test_a_multipart_form(call, service):
    await call(body={"v": "清算"}, headers={"Content-Type": "multipart/form-data"})
    [request] = service.requests
    boundary = request.headers["Content-Type"].partition("boundary=")[2]
    assert request.body.decode().endswith(f'name="v"\r\n\r\n清算\r\n--{boundary}--\r\n')


async def test_queries_and_headers_take_values_of_every_type(call, service):
    await call("/?a=1", query={"b": True, "c": None, "d": [1, Decimal("2.50")]}, headers={"X-Count": 7})
    assert service.requests[0].raw_path == "/?a=1&b=true&c=&d=1&d=2.50"
    assert service.requests[0].headers["X-Count"] == "7"


async def test_escapes_in_a_url_are_sent_as_written(call, service):
    await call("/a/%2E%2E/b%2Fc/清 5%?sig=a%3Ab#part")
    assert service.requests[0].raw_path == "/a/%2E%2E/b%2Fc/%E6%B8%85%205%25?sig=a%3Ab"


@pytest.mark.parametrize("headers", [{"X-A": "1\r\nX-B: 2"}, {"X-A": "1\n"}, {"X-A": "\0"}, {"X-A: 1\r\nX-B": "2"}])
async def test_a_header_cannot_add_lines(call, service, headers):
    with pytest.raises(TaskFailed, match="header"):
        await call(headers=headers)
    assert not service.requests


@pytest.mark.parametrize(
    ("content", "content_type", "body"),
    [
        (b'{"n":1909198862420847982.10}', "application/json", {"n": Decimal("1909198862420847982.10")}),
        (b'\xef\xbb\xbf{"n":1}', "text/html", {"n": 1}),
        (b"000001", "text/plain", "000001"),
        (b"7", "application/json", 7),
        (b"{broken", "application/json", "{broken"),
        ('{"n":"清算镕"}'.encode("gbk"), "application/json;charset=gb2312", {"n": "清算镕"}),
        (b"ok", "text/plain; charset=no-such", "ok"),
    ],
)
async def test_h5_how_a_reply_is_read(call, service, content, content_type, body):
    service.answer(body=content, headers={"Content-Type": content_type})
    assert (await call())["body"] == body


async def test_reply_headers_have_their_usual_spelling(call, service):
    service.answer(headers=[("x-batch-id", "7"), ("etag", "e"), ("Via", "a"), ("Via", "b"), ("X-Long", "x" * 20_000)])
    headers = (await call())["headers"]
    assert [headers[name] for name in ("X-Batch-Id", "x-batch-id", "ETag", "Via")] == ["7", "7", "e", "a, b"]


async def test_h4_an_error_status_fails_showing_status_and_body(call, service):
    service.answer(status=500, body=b"ledger closed \xc7\xe5")
    with pytest.raises(TaskFailed, match="/post answered 500: ledger closed") as failure:
        await call(service.url.replace("//", "//user:hunter2@") + "/post?key=hunter2")
    assert failure.value.code == "http_500"
    assert "hunter2" not in str(failure.value)
    assert not call.task.in_doubt


async def test_a_secret_is_not_cut_in_half_by_the_excerpt(call, service):
    service.answer(status=400, text="x" * 1995 + "hunter2hunter2" + "y" * 50)
    with pytest.raises(TaskFailed) as failure:
        await call(assignment={"masked": ["hunter2hunter2"]})
    assert "hunt" not in str(failure.value)


async def test_h4_a_success_rule_replaces_the_status_check(call, service):
    rule, assignment = "${result.body.code == wanted}", {"variables": {"wanted": 200}}
    service.answer(text='{"code":500}')
    with pytest.raises(TaskFailed, match=r'does not meet the success rule .*"code":500'):
        await call(success=rule, assignment=assignment)
    service.answer(status=409, text='{"code":200}')
    assert (await call(success=rule, assignment=assignment))["status"] == 409
    service.answer(status=502, text="Bad gateway")
    with pytest.raises(TaskFailed, match=r"answered 502.*Bad gateway"):
        await call(success=rule, assignment=assignment)


@pytest.mark.parametrize("reused", [False, True])
@pytest.mark.parametrize("method", METHODS)
async def test_h3_a_request_with_no_reply_is_lost_and_never_sent_again(call, service, method, reused):
    if reused:
        await call("/warm")
    service.handler = hang_up
    with pytest.raises(OutcomeLost, match="closed the connection"):
        await call("/post", method=method, assignment={"addresses": [service.url, service.url]})
    assert [request.path for request in service.requests].count("/post") == 1
    assert len({request.peer for request in service.requests}) == 1
    assert call.task.in_doubt


async def test_a_connection_that_the_server_closed_while_idle_is_replaced(call, service):
    await call()
    service.requests[0].transport.close()
    await asyncio.sleep(0.05)
    assert (await call(method="POST"))["status"] == 200
    assert len(service.requests) == 2


async def test_an_idle_connection_is_dropped_before_a_server_would(call, service):
    await call()
    await asyncio.sleep(KEEP_ALIVE_SECONDS + 0.1)
    await call()
    assert service.requests[0].peer != service.requests[1].peer


@pytest.mark.parametrize("raw", [b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", b"not http\r\n\r\n"])
async def test_a_broken_reply_is_a_lost_outcome(call, service, raw):
    async def answer(request):
        request.transport.write(raw)
        return await hang_up(request)

    service.handler = answer
    with pytest.raises(OutcomeLost):
        await call()
    assert len(service.requests) == 1


async def test_h3_only_cancellation_ends_a_slow_call(call, service, monkeypatch):
    service.handler = lambda request: asyncio.Future()
    running = asyncio.create_task(call(method="POST"))
    await service.received(1)
    loop = asyncio.get_running_loop()
    with monkeypatch.context() as patch:
        patch.setattr(loop, "time", lambda: time.monotonic() + 86_400)
        await asyncio.sleep(0.05)
    assert not running.done()
    running.cancel()
    await asyncio.wait([running])
    assert running.cancelled()
    assert call.task.in_doubt


async def test_a_call_cancelled_before_it_connects_is_not_in_doubt(call):
    with socket.create_server(("127.0.0.1", 0)) as silent:  # never answers the TLS handshake
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(call(f"https://127.0.0.1:{silent.getsockname()[1]}/"), 0.2)
        assert not call.task.in_doubt


async def test_more_than_a_hundred_calls_are_open_at_once(call, service):
    async def answer_when_all_are_in(request):
        await service.received(120)
        return web.Response()

    service.handler = answer_when_all_are_in
    results = await asyncio.gather(*(call() for _ in range(120)))
    assert {result["status"] for result in results} == {200}


async def test_a_redirect_is_not_followed(call, service):
    service.answer(status=302, headers={"Location": "/elsewhere"})
    with pytest.raises(TaskFailed, match=r"302 \(a redirect to /elsewhere"):
        await call(method="POST")
    assert len(service.requests) == 1


async def test_cookies_do_not_pass_from_call_to_call(call, service):
    service.answer(headers={"Set-Cookie": "session=1"})
    by_name = service.url.replace("127.0.0.1", "localhost")  # aiohttp keeps no cookies for IP addresses anyway
    await call(by_name)
    await call(by_name)
    assert "Cookie" not in service.requests[1].headers


@pytest.mark.parametrize("compressed", [False, True])
async def test_a_reply_past_the_limit_is_refused(call, service, compressed):
    content = bytes(MAX_RESULT_BYTES + 1)
    service.answer(
        body=gzip.compress(content, 1) if compressed else content,
        headers={"Content-Encoding": "gzip"} if compressed else {},
    )
    with pytest.raises(TaskFailed, match="more than 16 MiB"):
        await call()
    assert not call.task.in_doubt


async def test_the_next_address_is_tried_only_when_nothing_was_sent(call, service):
    with closed_port() as down:
        await call("/fees", assignment={"addresses": [down, f"{service.url}/app"]})
        assert service.requests[0].path == "/app/fees"
        with pytest.raises(TaskFailed, match=r"nothing was sent.*connection refused"):
            await call(assignment={"addresses": [down]})
    assert not call.task.in_doubt
    service.answer(status=503)
    with pytest.raises(TaskFailed, match="503"):
        await call(assignment={"addresses": [service.url, service.url]})
    assert len(service.requests) == 2


@pytest.mark.parametrize(
    ("url", "cause"),
    [("/fees", "project has no address"), ("file:///x", "must start with http"), ("http://127.0.0.1:x/", "port")],
)
async def test_an_unusable_url_is_explained(call, url, cause):
    with pytest.raises(TaskFailed, match=cause):
        await call(url, assignment={"addresses": None})


async def test_an_async_call_says_where_to_call_back(call, service):
    await call(mode="async", assignment={"callback_base": "http://127.0.0.1:5210", "callback_token": "t0"})
    assert service.requests[0].headers["Batonflow-Callback"] == "http://127.0.0.1:5210/callbacks/t0"
    with pytest.raises(TaskFailed, match="--public-url"):
        await call(mode="async", assignment={"callback_token": "t0"})
    assert len(service.requests) == 1


async def test_a_signature_covers_the_time_and_the_body(call, service):
    await call(body={"v": "清算"}, assignment={"signing_key": "k"})
    [request] = service.requests
    fields = dict(part.split("=") for part in request.headers["Batonflow-Signature"].split(","))
    assert abs(int(fields["t"]) - time.time()) < 60
    assert fields["v1"] == hmac.new(b"k", f"{fields['t']}.".encode() + request.body, hashlib.sha256).hexdigest()


def test_mistakes_are_found_on_publishing():
    assert "not one of GET" in next(HttpInputs.check({"method": "FETCH"}))
    assert "not known" in next(HttpInputs.check({"encoding": "chinese-simplified"}))
    assert not list(HttpInputs.check({"method": "${verb}", "encoding": "${charset}"}))


def test_a_broken_success_rule_is_refused_on_publishing():
    with pytest.raises(BadInput, match="success"):
        compile_inputs(HttpInputs, {"url": "/", "success": "${result.status ==}"})


async def test_inputs_as_written_reach_the_service(http, service, tmp_path):
    written = {"url": "/fees/${v}", "method": "put", "body": '{"v": "${v}"}', "headers": '{"X-N": ${n}}'}
    inputs = compile_inputs(HttpInputs, written)({"v": HOSTILE, "n": 1})
    await http.run(make_task(inputs, tmp_path, addresses=[service.url]))
    [request] = service.requests
    assert (request.method, request.path, request.headers["X-N"]) == ("PUT", f"/fees/{HOSTILE}", "1")
    assert json.loads(request.body) == {"v": HOSTILE}
