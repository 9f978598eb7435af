"""The mail node: XOAUTH2 and a pinned certificate."""

import hashlib
import ssl
from urllib.parse import parse_qsl

import pytest
import trustme

from batonflow.connectors.base import TaskFailed
from tests.connectors import test_mail
from tests.support.mail_server import USER, MailServer
from tests.support.web import give_tokens

node, server = test_mail.node, test_mail.server


async def test_a_token_is_kept_and_replaced_once_it_is_refused(node, server, service):
    connection = server.connection(**give_tokens(service))
    for token in ("access-token-1", "access-token-1", "access-token-2"):
        server.tokens = {token}
        await node.send(connection)
        server.drop_sessions()
    assert (len(server.received), len(service.requests), server.logins) == (3, 2, [])
    server.tokens = {"access-token-3"}
    assert await node.connector.test(connection) == f"Connected with TLS, and logged in as {USER}"
    server.tokens = set()
    with pytest.raises(TaskFailed, match=r"535 5.7.3 No good: \*+$") as raised:
        await node.send(connection)
    assert raised.value.code == "login_failed"


async def test_an_expired_token_is_renewed_with_the_newest_refresh_token(node, server, service):
    connection = server.connection(password=None, refresh_token="first", **give_tokens(service, life_s=0))
    server.tokens = {"access-token-1", "access-token-2"}
    for _ in range(2):
        await node.send(connection)
        server.drop_sessions()
    assert [dict(parse_qsl(request.body.decode())) for request in service.requests] == [
        {"grant_type": "refresh_token", "refresh_token": token, "client_id": "batch"}
        for token in ("first", "refresh-token-1")
    ]


async def test_neither_a_token_nor_a_pin_goes_without_tls(node, service):
    with MailServer(tls=None) as server:
        oauth = server.connection(password=None, refresh_token="first", **give_tokens(service))
        for connection in (oauth, server.connection(pinned_certificate="ab" * 32, allow_plaintext=True)):
            with pytest.raises(TaskFailed, match="offers no TLS"):
                await node.send(connection)
    assert not (service.requests or server.logins)


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
async def test_a_relay_with_another_name_is_reached_only_by_its_pin(node, tls, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (issued := authority.issue_cert("relay.example")).configure_cert(context)
    monkeypatch.setattr("tests.support.mail_server.server_context", lambda: context)
    pem = issued.cert_chain_pems[0].bytes().decode()
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem)).digest()
    with MailServer(tls) as server:
        with pytest.raises(TaskFailed, match="pinned_certificate"):
            await node.send(server.connection(ca_certificate=authority.cert_pem.bytes().decode()))
        with pytest.raises(TaskFailed, match=f"not the pinned one.*{digest.hex(':').upper()}"):
            await node.send(server.connection(pinned_certificate="ab" * 32))
        assert not server.logins
        for pin in (pem, f"{'ab' * 32}\n{digest.hex()}", f"sha256 Fingerprint={digest.hex(':').upper()}"):
            await node.send(server.connection(pinned_certificate=pin))
        assert len(server.received) == 3
