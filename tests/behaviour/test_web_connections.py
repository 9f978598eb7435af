"""HTTP connections, files and Retry-After, through a whole server."""

import asyncio
import time
from urllib.parse import parse_qsl

from aiohttp import web

from tests.support.diagrams import chain, task
from tests.support.stacks import embedded_only
from tests.support.web import Service, give_tokens


async def test_a_file_is_fetched_and_sent_on_with_a_token_that_never_shows(stack, service):
    async def echo(request):
        return web.Response(text=request.headers["Authorization"] if request.method == "POST" else "a,b")

    service.handler = echo
    async with Service() as issuer:
        secrets = {"password": "hush-1", "refresh_token": "hush-2"}
        await stack.put("connections/bank", {"url": f"{service.url}/v2", **secrets, **give_tokens(issuer)})
        fetch = task("fetch", "http", {"connection": "bank", "url": "/day", "save_to": "in/day.csv"})
        inputs = {"connection": "bank", "url": "/post", "body_file": "in/*.csv"}
        run = await stack.play(chain(fetch, task("send", "http", inputs, {"echo": "${result.body}"})))
        assert (run["status"], run["variables"]) == ("succeeded", {"echo": "Bearer ******"})
        assert (service.requests[1].path, service.requests[1].body) == ("/v2/post", b"a,b")
        assert b"hush-1" in issuer.requests[0].body and b"hush-2" in issuer.requests[0].body
        assert (await stack.post("connections/bank/test"))["ok"]
        service.answer(status=401)
        assert not (await stack.post("connections/bank/test"))["ok"]
    assert "hush" not in str([await stack.get(path) for path in ("audit", "connections", "connections/bank", "export")])


async def test_a_refresh_token_that_works_once_is_shared_and_outlives_a_restart(stack, service):
    async with Service() as issuer:
        connection = {"url": service.url, "refresh_token": "first", **give_tokens(issuer, life_s=0)}
        flow = chain(task("call", "http", {"connection": "bank", "url": "/"}))
        await stack.put("connections/bank", connection)
        assert (await stack.play(flow))["status"] == "succeeded"
        await stack.restart()
        await stack.put("connections/bank", connection)
        assert all(each["ok"] for each in await asyncio.gather(*(stack.post("connections/bank/test") for _ in "abc")))
        assert (await stack.play(flow))["status"] == "succeeded"
        await stack.put("connections/bank", connection | {"refresh_token": "second"})
        assert (await stack.play(flow))["status"] == "succeeded"
    sent = [dict(parse_qsl(request.body.decode()))["refresh_token"] for request in issuer.requests]
    assert sent == ["first", *(f"refresh-token-{number}" for number in range(1, 5)), "second"]


async def test_a_retry_waits_as_long_as_the_service_asks(stack, service):
    times = []

    async def busy_at_first(request):
        times.append(time.time())
        return web.Response(status=429, headers={"Retry-After": "1"}) if len(times) == 1 else web.Response()

    service.handler = busy_at_first
    run = await stack.play(chain(task("call", "http", {"url": service.url}, retries=1, retryDelay="PT0.01S")))
    assert run["status"] == "succeeded" and times[1] - times[0] > 0.9


@embedded_only
async def test_options_that_would_leak_or_be_ignored_are_refused(stack):
    bank = {"url": "https://bank.example", "token_url": "https://id.example", "client_id": "batch"}
    await stack.put("connections/bank", bank | {"password": "hush-1"})
    for cause, change in [
        ("password again", {"token_url": "https://other.example"}),
        ("password again", {"proxy": "http://other.example:3128"}),
        ("https://", {"token_url": "http://id.example"}),
        ("client_id", {"client_id": None}),
        ("proxy_password", {"proxy": "http://ann:hush-2@proxy.example:3128"}),
        ("private key", {"client_certificate": "-----BEGIN PRIVATE KEY-----hush-3"}),
        ("only for", {"pinned_certificate": "ab" * 32}),
        ("only for", {"url": "sftp://bank.example"}),
        ("fingerprint", {"url": "smtp://a@bank.example", "pinned_certificate": "abc"}),
    ]:
        refusal = str(await stack.put("connections/bank", bank | change, status=422))
        assert cause in refusal and "hush" not in refusal
    assert "hush" not in str(await stack.get("audit"))
