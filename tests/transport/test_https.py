"""HTTPS, and the address of a caller behind a proxy."""

import asyncio
import contextlib
import ssl
from ipaddress import IPv4Address

import aiohttp
import pytest
from batonflow_sdk import AsyncClient, BatonflowError
from cryptography.hazmat.primitives import serialization
from hypothesis import given, strategies

from batonflow.protecting import protection_of
from batonflow.schemas.errors import BadInput
from batonflow.schemas.settings import Settings
from batonflow.transport.http import connections
from batonflow.transport.http.proxies import TrustedProxies
from batonflow.transport.http.tls import Certificate
from tests.support.callers import PASSWORD, Caller, new_user
from tests.support.certificates import client_context, write_authority, write_pair
from tests.support.diagrams import chain, task
from tests.support.proxy import Nginx
from tests.support.servers import HOST
from tests.support.stacks import TOKEN, embedded_only, eventually


@pytest.fixture
async def secure(stack, tmp_path):
    certificate, key = write_pair(tmp_path / "tls")
    await stack.restart(tls_certificate=certificate, tls_key=key)
    await stack.session.close()
    stack.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=client_context()))
    return stack


def port_of(stack):
    return int(stack.url.rpartition(":")[2])


async def served_certificate(stack):
    _, writer = await asyncio.open_connection(HOST, port_of(stack), ssl=client_context())
    certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
    writer.transport.abort()
    return ssl.DER_cert_to_PEM_cert(certificate)


@embedded_only
async def test_the_port_speaks_only_tls_and_its_cookie_is_secure(secure):
    ann = await new_user(secure, "ann", "viewer")
    assert secure.url.startswith("https://") and ann.last.cookies["batonflow_session"]["secure"]
    with pytest.raises(aiohttp.ClientError):
        await secure.session.get(f"http://{HOST}:{port_of(secure)}/healthz")
    await ann.get("me")


@embedded_only
async def test_a_renewal_holds_at_once_and_half_of_one_changes_nothing(secure, tmp_path, caplog):
    certificate, key = write_pair(tmp_path / "tls")
    renewed = certificate.read_text()
    assert await served_certificate(secure) == renewed

    next_certificate, next_key = write_pair(tmp_path / "next")
    certificate.write_text(next_certificate.read_text())
    assert await served_certificate(secure) == renewed
    assert "is not that of the certificate" in caplog.text
    key.unlink()
    assert await served_certificate(secure) == renewed
    key.write_text(next_key.read_text())
    assert await served_certificate(secure) == next_certificate.read_text()


@pytest.mark.parametrize("linked", [False, True])
def test_a_key_that_shares_its_folder_is_refused_unless_the_folder_is_hidden(tmp_path, monkeypatch, linked):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    certificate, key = write_pair(shared := tmp_path / "etc")
    (shared / "notes.txt").touch()
    if linked:
        (tmp_path / "live").mkdir()
        (key := tmp_path / "live/server.key").symlink_to(shared / "server.key")
    files, work = {"tls_certificate": certificate, "tls_key": key, "data": tmp_path / "data"}, tmp_path / "work"
    with pytest.raises(BadInput, match=f"also holds notes.txt.*--hide {shared}"):
        protection_of(Settings(**files), work)
    protection = protection_of(Settings(**files, hide=(shared,)), work)
    assert all(protection.forbids(folder / "renewed.key", work, "default") for folder in (shared, key.parent))


def test_unusable_files_are_refused_with_their_cause(tmp_path):
    (certificate, key), (_, other_key) = write_pair(tmp_path / "one"), write_pair(tmp_path / "two")
    locked, passphrase = tmp_path / "locked.key", serialization.BestAvailableEncryption(b"secret")
    opened = serialization.load_pem_private_key(key.read_bytes(), None)
    locked.write_bytes(opened.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, passphrase))
    causes = {other_key: "is not that of", locked: "passphrase", tmp_path / "none": "No such file", None: "PEM text"}
    for file, cause in causes.items():
        with pytest.raises(BadInput, match=cause):
            Certificate(certificate, file)


@embedded_only
async def test_unfinished_handshakes_make_room_for_new_ones(secure, monkeypatch):
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 20)
    silent = [await asyncio.open_connection(HOST, port_of(secure)) for _ in range(15)]
    await secure.get("me")
    await eventually(lambda: all(reader.at_eof() for reader, _ in silent[:10]))
    for _, writer in silent:
        writer.transport.abort()


@embedded_only
async def test_the_sdk_trusts_a_private_authority_only_when_told_to(secure, tmp_path, monkeypatch):
    await secure.publish(chain(task("a")))
    client = AsyncClient(secure.url, TOKEN, patience=0)
    with pytest.raises(BatonflowError, match="BATONFLOW_CA"):
        await client.start("job")
    monkeypatch.setenv("BATONFLOW_CA", str(write_authority(tmp_path)))
    assert (await client.wait((await client.start("job")).id)).status == "succeeded"


@pytest.mark.parametrize(
    ("peer", "headers", "caller"),
    [
        ("192.0.2.9", ["198.51.100.1"], "192.0.2.9"),
        ("10.0.0.1", [], "10.0.0.1"),
        ("10.0.0.1", ["203.0.113.7, 198.51.100.1", "10.0.0.2"], "198.51.100.1"),
        ("::ffff:10.0.0.1", ["198.51.100.1:50123"], "198.51.100.1"),
        ("10.0.0.1", ["[2001:DB8::1]:443"], "2001:db8::1"),
        ("10.0.0.1", ["198.51.100.1, unknown"], "10.0.0.1"),
    ],
)
def test_the_caller_is_the_last_address_that_is_no_proxy(peer, headers, caller):
    assert TrustedProxies(["10.0.0.0/24"]).caller(peer, headers) == caller


@given(strategies.text(), strategies.ip_addresses(v=4).filter(lambda address: address != IPv4Address("10.0.0.1")))
def test_nothing_that_a_caller_sends_changes_his_address(claimed, address):
    assert TrustedProxies(["10.0.0.1"]).caller("10.0.0.1", [f"{claimed}, {address}"]) == str(address)


@embedded_only
@pytest.mark.parametrize(("trusted", "seen"), [((HOST,), "127.0.0.3"), ((), HOST)])
async def test_login_limits_and_the_audit_log_see_through_a_trusted_proxy(stack, trusted, seen):
    async with contextlib.AsyncExitStack() as opened:
        proxy = opened.enter_context(Nginx(servers=1))
        await stack.restart(listen=proxy.backends[0], trusted_proxies=trusted)
        await stack.put("users/ann", {"password": PASSWORD})
        guesser, ann = (Caller(stack, {"X-Forwarded-For": "198.51.100.1"}, proxy.url) for _ in range(2))
        for caller, address in ((guesser, "127.0.0.2"), (ann, "127.0.0.3")):
            connector = aiohttp.TCPConnector(local_addr=(address, 0))
            caller.session = await opened.enter_async_context(aiohttp.ClientSession(connector=connector))

        await ann.post("login", {"name": "ann", "password": PASSWORD})
        assert (await stack.get("audit", action="log_in"))["items"][0]["address"] == seen
        for status in [401] * 10 + [429]:
            await guesser.post("login", {"name": "ann", "password": "a guess"}, status=status)
        await ann.post("login", {"name": "ann", "password": PASSWORD}, status=200 if trusted else 429)
