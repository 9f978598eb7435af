"""The HTTP node: stored connections and Retry-After."""

import asyncio
import base64
import contextlib
import socket
import ssl
from urllib.parse import parse_qsl

import pytest
import trustme

from batonflow.connectors.base import OutcomeLost, TaskFailed
from batonflow.engine.inputs import compile_inputs
from batonflow.schemas.connections import Connection
from batonflow.schemas.nodes.http import HttpInputs
from tests.connectors import test_http
from tests.support.certificates import authority_pem, server_context
from tests.support.tasks import make_task
from tests.support.web import Service, closed_port, give_tokens

http, call = test_http.http, test_http.call


@pytest.fixture
def through(call):
    async def run(fields, url="/", **inputs):
        return await call(url, {"connection": Connection(**fields)}, connection="bank", **inputs)

    return run


def logins(service):
    return [request.headers.get("Authorization") for request in service.requests]


async def test_the_login_goes_only_to_the_connections_server(through, http, service, tmp_path):
    bank = {"url": service.url.replace("//", "//ann%40x@") + "/v2/", "password": "密:码"}
    await through(bank, "fees", query={"a": 1})
    await through(bank, f"{service.url}/page/2", headers={"authorization": "Own 1"})
    await through({"url": service.url, "password": "api-key"})
    await through({"url": service.url})
    with closed_port() as elsewhere, pytest.raises(TaskFailed, match="another server"):
        await through(bank, elsewhere)
    inputs = compile_inputs(HttpInputs, {"url": "/", "connection": "${name}"})({"name": None})
    with pytest.raises(TaskFailed, match="does not exist"):
        await http.run(make_task(inputs, tmp_path, addresses=[service.url]))
    assert [request.raw_path for request in service.requests] == ["/v2/fees?a=1", "/page/2", "/", "/"]
    basic = "Basic " + base64.b64encode("ann@x:密:码".encode()).decode()
    assert logins(service) == [basic, "Own 1", "Bearer api-key", None]


async def test_a_private_authority_and_a_client_certificate(through, http):
    clients, context = trustme.CA(), server_context()
    clients.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    ours, other = clients.issue_cert("batch.example"), clients.issue_cert("other.example")
    async with Service(context) as service:
        trusting = {"url": service.url, "ca_certificate": authority_pem()}
        bank = trusting | {
            "client_certificate": ours.cert_chain_pems[0].bytes().decode(),
            "private_key": ours.private_key_pem.bytes().decode(),
        }
        assert (await through(bank))["status"] == 200
        assert "with TLS" in await http.test(Connection(**bank))
        with pytest.raises((TaskFailed, OutcomeLost), match="`client_certificate`"):  # not by the open session
            await through(trusting)
        for cause, change in {
            "not trusted": {"ca_certificate": None},
            "needs its `private_key`": {"private_key": None},
            "not the PEM certificate of": {"private_key": other.private_key_pem.bytes().decode()},
        }.items():
            with pytest.raises(TaskFailed, match=cause):
                await through(bank | change)
        assert [request.method for request in service.requests] == ["GET", "HEAD"]


@contextlib.asynccontextmanager
async def tunnel_to(port, heads):
    async def copy(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)

    async def serve(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        if base64.b64encode(b"ann:p@ss/1") not in heads[-1]:
            writer.write(b"HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    with contextlib.closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        yield f"http://ann@127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def test_a_proxy_gets_its_own_login_and_not_the_services(through, http, service):
    heads = []
    async with Service(server_context()) as far, tunnel_to(far.url.rpartition(":")[2], heads) as proxy:
        bank = {"url": far.url, "password": "api-key", "ca_certificate": authority_pem(), "proxy": proxy}
        with pytest.raises(TaskFailed, match=r"nothing was sent.*proxy answered 407"):
            await through(bank | {"proxy_password": "wrong"}, method="POST")
        await through(bank | {"proxy_password": "p@ss/1"})
        await http.close()
    assert heads[1].startswith(b"CONNECT") and b"api-key" not in heads[1]
    assert logins(far) == ["Bearer api-key"] and "Proxy-Authorization" not in far.requests[0].headers
    with closed_port() as closed:
        await through({"url": closed, "proxy": service.url}, "/fees")
        assert service.requests[0].raw_path == f"{closed}/fees"
        with pytest.raises(TaskFailed, match="proxy cannot be reached"):
            await through({"url": service.url, "proxy": closed})


async def test_a_token_is_shared_until_it_is_refused(through, call, service):
    async with Service() as issuer:
        bank = {"url": service.url, "password": "client-secret", "scope": "pay", **give_tokens(issuer)}
        await asyncio.gather(*(through(bank) for _ in range(3)))
        service.answer(status=401, text="access-token-1 is revoked")
        with pytest.raises(TaskFailed, match=r"401: \*+ is revoked"):
            await through(bank)
        issuer.answer(status=400, text='{"error": "invalid_client", "error_description": "not client-secret"}')
        with pytest.raises(TaskFailed, match=r"invalid_client not \*+$"):
            await through(bank, method="POST")
        assert not call.task.in_doubt
    assert logins(service) == ["Bearer access-token-1"] * 4
    form = {"grant_type": "client_credentials", "client_id": "batch", "client_secret": "client-secret", "scope": "pay"}
    assert dict(parse_qsl(issuer.requests[0].body.decode())) == form


@pytest.mark.parametrize(
    ("asked", "seconds"),
    [("120", 120), ("Tue, 30 Sep 2025 10:01:30 GMT", 90), ("Tue, 30 Sep 2025 09:00:00 GMT", 0), ("9" * 500, 86_400)]
    + [(nonsense, 0) for nonsense in ("soon", "-5", "", "1.2.3", "Tue, 30 Sep 99999 10:01:30 GMT")],
    ids=lambda value: str(value)[:30],
)
async def test_retry_after_is_read_by_the_servers_clock(call, service, asked, seconds):
    service.answer(status=429, headers={"Retry-After": asked, "Date": "Tue, 30 Sep 2025 10:00:00 GMT"})
    with pytest.raises(TaskFailed) as raised:
        await call()
    assert (raised.value.code, raised.value.retry_after_ms) == ("http_429", seconds * 1000)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3], ids=["1.2", "1.3"])
@pytest.mark.parametrize("has_one", [False, True], ids=["missing", "not trusted"])
async def test_a_refused_client_certificate_fails_with_nothing_sent(through, version, has_one):
    context = server_context()
    trustme.CA().configure_trust(context)
    context.verify_mode, context.maximum_version = ssl.CERT_REQUIRED, version
    ours = trustme.CA().issue_cert("batch.example")
    login = {
        "client_certificate": ours.cert_chain_pems[0].bytes().decode(),
        "private_key": ours.private_key_pem.bytes().decode(),
    }

    def refuse(listener):
        """With an alert, which asyncio's own server does not send."""
        with listener.accept()[0] as link, contextlib.suppress(OSError):
            link.settimeout(10)
            with contextlib.suppress(ssl.SSLError):
                context.wrap_socket(link.dup(), server_side=True)
            while link.recv(65536):
                pass

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        serving = asyncio.create_task(asyncio.to_thread(refuse, listener))
        bank = {"url": f"https://127.0.0.1:{listener.getsockname()[1]}", "ca_certificate": authority_pem()}
        with pytest.raises(TaskFailed, match=r"nothing was sent.*`client_certificate`"):
            await through(bank | (login if has_one else {}), method="POST")
        await serving
