import asyncio

import aiohttp
import pytest

from batonflow.schemas.errors import Unauthorized
from batonflow.services.access.accounts import on_server_start
from batonflow.services.access.logins import SESSION_SECONDS, log_in
from batonflow.services.access.passwords import encode_password
from batonflow.services.access.principals import by_session
from tests.support.callers import PASSWORD, Caller, bearer, logged_in, new_user, with_token, within
from tests.support.diagrams import chain, element, task
from tests.support.stacks import cluster_only, embedded_only

pytestmark = pytest.mark.real_hashes


async def link_token(stack):
    line = await on_server_start(stack.server.app, stack.url)
    assert f"{stack.url}/#/setup?token=" in line
    return line.rpartition("=")[2]


async def test_the_link_creates_one_admin_once(stack):
    token, browser = await link_token(stack), Caller(stack)
    await browser.post("setup", {"token": "wrong", "name": "eve", "password": PASSWORD}, status=403)
    await browser.post("setup", {"token": token, "name": "ann", "password": "short"}, status=422)
    racing = [
        Caller(stack).post("setup", {"token": token, "name": name, "password": PASSWORD}, status=None) for name in "ab"
    ]
    assert [status for status, _ in await asyncio.gather(*racing)].count(200) == 1
    [user] = (await stack.get("users"))["items"]
    assert (await (await logged_in(stack, user["name"])).get("me"))["manages_tenants"]
    assert await on_server_start(stack.server.app, stack.url) is None
    await stack.call("DELETE", f"users/{user['name']}")
    await browser.post("setup", {"token": token, "name": "eve", "password": PASSWORD}, status=403)


@embedded_only
async def test_the_link_expires_and_a_new_one_logs_in(stack):
    old, browser = await link_token(stack), Caller(stack)
    stack.advance(25 * 3600)
    await browser.post("setup", {"token": old, "name": "张三", "password": PASSWORD}, status=403)
    await browser.enter("setup", {"token": await link_token(stack), "name": "张三", "password": PASSWORD})
    assert (await browser.get("me"))["name"] == "张三"


async def test_a_session_outlives_a_restart_and_ends_at_logout_or_expiry(stack):
    first, second = await new_user(stack, "ann", "viewer"), await logged_in(stack, "ann")
    cookie = first.last.cookies["batonflow_session"]
    assert cookie["httponly"] and cookie["samesite"] == "Strict" and not cookie["secure"]
    await stack.restart(crash=True)
    await first.post("logout")
    await first.get("me", status=401)
    await second.get("me")
    stack.advance(SESSION_SECONDS + 1)
    await second.get("me", status=401)


@embedded_only
async def test_a_change_by_cookie_needs_the_header_and_our_origin(stack):
    await stack.restart(public_url="https://jobs.example/base")
    browser, xml = await new_user(stack, "ann", "author"), chain(task("a"))
    await browser.publish(xml, headers={"Batonflow-CSRF": None}, status=403)
    for origin in ("null", "http://127.0.0.1:1", "http://jobs.example", "https://jobs.example.org", "https://jobs"):
        await browser.publish(xml, headers={"Origin": origin}, status=403)
        await browser.post("login", {"name": "ann", "password": PASSWORD}, headers={"Origin": origin}, status=403)
    await browser.get("jobs/job/flow", headers={"Batonflow-CSRF": None}, status=404)
    await browser.publish(xml, headers={"Origin": stack.url})
    await browser.enter("login", {"name": "ann", "password": PASSWORD}, headers={"Origin": "https://jobs.example"})
    assert browser.last.cookies["batonflow_session"]["secure"]


async def test_guesses_are_limited_across_servers_even_when_sent_at_once(stack):
    await new_user(stack, "ann", "viewer")
    servers = [stack.server, await stack.add_server(roles=("api",)) if stack.nats else stack.server]
    guesses = [
        Caller(stack).at(servers[n % 2]).post("login", {"name": "ann", "password": str(n)}, status=None)
        for n in range(16)
    ]
    assert sorted(status for status, _ in await asyncio.gather(*guesses)) == [401] * 10 + [429] * 6
    await Caller(stack).post("login", {"name": "ann", "password": PASSWORD}, status=429)
    await log_in(stack.server.app, "ann", encode_password("ann", PASSWORD), "another address")
    await new_user(stack, "bob", "viewer")
    stack.advance(301)
    await logged_in(stack, "ann")


@embedded_only
async def test_an_unknown_name_reads_like_a_wrong_password(stack):
    await new_user(stack, "ann", "viewer")
    replies = [await Caller(stack).post("login", {"name": n, "password": "x"}, status=401) for n in ("ann", "b\0")]
    assert replies[0] == replies[1]


@embedded_only
async def test_one_stored_hash_serves_the_encoded_password(stack):
    encoded, app = "rYrVq4DbaP5YsMbx+LD09NApXlRbizE2VdblZMXHs8c=", stack.server.app
    assert encode_password("billing", "s3cret") == encoded
    await new_user(stack, "billing", "operator")
    _, secret = await log_in(app, "billing", encode_password("billing", PASSWORD), "here")
    assert by_session(app, secret).role == "operator"
    with pytest.raises(Unauthorized):
        await log_in(app, "billing", encoded, "here")
    [(stored,)] = await app.database.fetch("SELECT body FROM definition WHERE kind = 'user'")
    assert b"$argon2id$" in stored and encode_password("billing", PASSWORD).encode() not in stored


async def test_a_new_password_ends_the_other_sessions(stack):
    here, elsewhere = await new_user(stack, "ann", "viewer"), await logged_in(stack, "ann")
    await here.post("me/password", {"current": "wrong", "new": "a new password"}, status=422)
    await here.post("me/password", {"current": PASSWORD, "new": "a new password"})
    await here.get("me")
    await elsewhere.get("me", status=401)
    await Caller(stack).post("login", {"name": "ann", "password": PASSWORD}, status=401)
    await logged_in(stack, "ann", "a new password")
    await stack.put("users/ann", {"password": "reset by an admin"})
    await here.get("me", status=401)


async def test_a_token_is_shown_once_and_is_never_above_its_maker(stack):
    ann, bob = await new_user(stack, "ann", "author"), await new_user(stack, "bob", "author")
    await ann.post("tokens", {"name": "ci", "role": "admin"}, status=403)
    made = await ann.post("tokens", {"name": "ci"})
    token, weak = bearer(stack, made["token"]), await with_token(ann, role="viewer", days=1)
    stored = await stack.server.app.database.fetch("SELECT body FROM definition")
    assert made["token"][-20:] not in str([stored, await ann.get("tokens"), await stack.get("audit")])
    await bearer(stack, made["token"][:-1]).get("me", status=401)
    await weak.post("tokens", {"name": "up", "role": "author"}, status=403)
    offspring = await with_token(weak, days=30)
    for other in (bob, weak):
        assert made["id"] not in str(await other.get("tokens"))
        await other.call("DELETE", f"tokens/{made['id']}", status=404)
    await stack.put("users/ann", {"role": "operator"})
    assert (await token.get("me"))["role"] == "operator"
    stack.advance(86_401)
    await weak.get("me", status=401)
    await offspring.get("me", status=401)
    await stack.call("DELETE", "users/ann")
    await new_user(stack, "ann", "admin")
    await token.get("me", status=401)


@cluster_only
async def test_revoking_and_disabling_reach_another_server_at_once(stack):
    other = await stack.add_server(roles=("api",))
    await bearer(stack, stack.token).at(other).get("users")
    browser = await new_user(stack, "ann", "operator", "east")
    made = await browser.post("tokens", {"name": "ci"})
    session, token = browser.at(other), bearer(stack, made["token"]).at(other)
    for path, headers in (("tenants/east", None), ("users/ann", within("east"))):
        await session.get("me")
        await token.get("me")
        await stack.put(path, {"enabled": False}, headers=headers)
        await session.get("me", status=401)
        await token.get("me", status=401)
        await Caller(stack).at(other).post("login", {"name": "ann", "password": PASSWORD}, status=401)
        await stack.put(path, {"enabled": True}, headers=headers)
    await session.get("me", status=401)
    await stack.call("DELETE", f"tokens/{made['id']}", headers=within("east"))
    await token.get("me", status=401)


@embedded_only
async def test_an_admin_cannot_lock_themselves_out(stack):
    ann = await new_user(stack, "ann", "admin")
    await ann.put("users/ann", {"role": "viewer"}, status=409)
    await ann.put("users/ann", {"enabled": False}, status=409)
    await ann.call("DELETE", "users/ann", status=409)
    await ann.put("tenants/default", {"enabled": False}, status=409)
    await ann.put("users/bob", {"role": "viewer"}, status=422)


@embedded_only
async def test_disabling_a_user_ends_the_stream_that_they_are_reading(stack):
    ann = await new_user(stack, "ann", "viewer")
    await stack.publish(chain(element("userTask", "approve")))
    run = await stack.reaches(await stack.start(), "approve", "waiting")
    async with stack.session.get(f"{stack.url}/api/v1/runs/{run['id']}/events", headers=ann.headers) as stream:
        assert await stream.content.readline() == b"event: run\n"
        await stack.put("users/ann", {"enabled": False})
        with pytest.raises(aiohttp.ClientPayloadError):
            await stream.read()
