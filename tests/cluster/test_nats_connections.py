import asyncio
import base64
import binascii
import contextlib
import os
import re
from pathlib import Path

import nats
import nkeys
import pytest
import trustme
import uvloop

from batonflow.schemas.errors import BadInput, Unavailable
from batonflow.schemas.settings import Settings
from batonflow.transport.nats.bus import NatsBus
from batonflow.transport.nats.client import RawClient
from batonflow.transport.nats.streams import NATS_ERRORS
from tests.support.servers import HOST, Nats, free_port
from tests.support.stacks import eventually, serving

DOCS = Path(__file__).parents[2] / "docs" / "nats.md"


async def connects(url, **settings):
    bus = await NatsBus.open(Settings(data=Path(), nats=url, startup_wait=0, **settings))
    connected = bus.connected
    await bus.close()
    return connected


async def test_the_documented_permissions_confine_a_publisher(tmp_path, postgres_url):
    example = re.search(r"```conf\n(.*?)```", DOCS.read_text(), re.DOTALL)[1]
    errors, heard = [], []

    async def note(error):
        errors.append(str(error).lower())

    async def hear(message):
        heard.append(message.subject)

    with Nats(f'BATONFLOW_PASSWORD: "p@ss/word"\nTRADING_PASSWORD: "other"\n{example}') as server:
        url = f"nats://batonflow:p%40ss%2Fword@{HOST}:{server.port}"
        async with serving(tmp_path, postgres_url, url) as stack:
            client = await nats.connect(
                server.url, user="trading", password="other", inbox_prefix="_TRADING", error_cb=note
            )
            unreadable = ["batonflow.sys.>", "batonflow.events.other.>", "batonflow.in.>", "_INBOX.>", ">"]
            unwritable = [
                "batonflow.in.other.start.job",
                "batonflow.sys.presence",
                "batonflow.events.default.job.failed",
                "$JS.API.STREAM.DELETE.BATONFLOW_IN",
            ]
            for subject in ("batonflow.events.default.>", *unreadable):
                await client.subscribe(subject, cb=hear)
            for subject in unwritable:
                await client.publish(subject, b"{}")
            stored = await client.jetstream().publish("batonflow.in.default.start.job", b"{}")
            await eventually(lambda: len(heard) >= 2 and len(errors) == len(unreadable + unwritable))
            await client.close()
            assert stored.seq == 1 and len((await stack.get("runs"))["items"]) == 1
        assert heard == ["batonflow.events.default.job.running", "batonflow.events.default.job.succeeded"]
        for subject, error in zip(unreadable + unwritable, errors, strict=True):
            assert "permissions violation" in error and f'"{subject.lower()}"' in error
        with pytest.raises(BadInput, match="Authorization Violation") as refused:
            await connects(f"nats://batonflow:wrong@{HOST}:{server.port}")
        assert "wrong" not in str(refused.value)


async def test_a_wrong_password_is_never_reported_as_a_reset_connection():
    errors = []

    async def note(error):
        errors.append(str(error))

    with Nats("authorization { user: batonflow, password: right }") as server, pytest.raises(NATS_ERRORS):
        url = f"nats://batonflow:wrong@{HOST}:{server.port}"
        await RawClient().connect(url, max_reconnect_attempts=200, reconnect_time_wait=0.005, error_cb=note)
    assert set(errors) == {"nats: 'Authorization Violation'"}


async def test_the_documented_extra_permissions_allow_a_durable_consumer(tmp_path, postgres_url):
    docs = DOCS.read_text()
    extra = "".join(f', "{subject}"' for subject in re.findall(r"`(\$JS\.[\w.]+\.NAME[.>]*)`", docs))
    example = re.search(r"```conf\n(.*?)```", docs, re.DOTALL)[1].replace('in.default.>"', f'in.default.>"{extra}')
    with Nats(f'BATONFLOW_PASSWORD: "one"\nTRADING_PASSWORD: "two"\n{example}') as server:
        async with serving(tmp_path, postgres_url, f"nats://batonflow:one@{HOST}:{server.port}") as stack:
            admin = stack.server.router.bus.client.jetstream()
            await admin.add_consumer(
                "BATONFLOW_EVENTS", durable_name="NAME", filter_subject="batonflow.events.default.>"
            )
            run = await stack.start()
            client = await nats.connect(server.url, user="trading", password="two", inbox_prefix="_TRADING")
            [event] = await (await client.jetstream().pull_subscribe_bind("NAME", "BATONFLOW_EVENTS")).fetch(1)
            await event.ack_sync()
            await client.close()
            assert run["id"].encode() in event.data


async def test_tls_with_a_private_authority_and_a_client_certificate(tmp_path, nats_server):
    authority, ca, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "both.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(pem)
    with Nats(f'tls {{ cert_file: "{pem}", key_file: "{pem}", ca_file: "{ca}", verify: true }}') as server:
        url = f"tls://{HOST}:{server.port}"
        assert await connects(url, nats_ca=ca, nats_certificate=pem, nats_key=pem)
        with pytest.raises(BadInput, match="certificate verify failed"):
            await connects(url)
    with pytest.raises(BadInput, match="secure connection"):
        await connects(nats_server.url, nats_ca=ca)
    with pytest.raises(BadInput, match="cannot read"):
        await connects(url, nats_ca=tmp_path / "missing")


async def test_an_nkey_seed(tmp_path):
    raw = bytes([0x95, 0x00]) + os.urandom(32)
    seed = base64.b32encode(raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")).rstrip(b"=")
    (tmp_path / "seed").write_bytes(seed + b"\r\n")
    public = nkeys.from_seed(bytearray(seed)).public_key.decode()
    with Nats(f"authorization {{ users = [{{ nkey: {public} }}] }}") as server:
        assert await connects(server.url, nats_credentials=tmp_path / "seed")


async def test_a_publish_to_a_stalled_server_can_be_cancelled(nats_server):
    bus = await NatsBus.open(Settings(data=Path(), nats=nats_server.url))
    nats_server.pause()
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.5):
            for _ in range(100):
                await bus.client.publish_many([(b"nobody", bytes(1_000_000))])
    nats_server.resume()
    await bus.close()


async def test_replicas_need_a_cluster(nats_url):
    with pytest.raises(BadInput, match="non-clustered"):
        await connects(nats_url, nats_replicas=3)
    with pytest.raises(Unavailable, match="cannot use NATS"):
        await connects(f"nats://{HOST}:{free_port()}")


async def test_streams_are_replicated_and_outlive_the_server_in_use(tmp_path, postgres_url):
    ports = [free_port() for _ in range(3)]
    routes = ", ".join(f'"nats://{HOST}:{port}"' for port in ports)
    with contextlib.ExitStack() as running:
        servers = [
            running.enter_context(
                Nats(f'server_name: n{port}\ncluster {{ name: c, listen: "{HOST}:{port}", routes: [{routes}] }}')
            )
            for port in ports
        ]
        async with serving(tmp_path, postgres_url, ", ".join(server.url for server in servers)) as stack:
            client = stack.server.router.bus.client
            assert [info.config.num_replicas for info in await client.jetstream().streams_info()] == [3] * 3
            next(server for server in servers if server.port == client.connected_url.port).kill()

            async def started():
                with contextlib.suppress(nats.errors.Error):
                    await client.jetstream().publish("batonflow.in.default.start.job", b'{"key": "k"}', timeout=1)
                await asyncio.sleep(0.2)
                return (await stack.get("runs"))["items"]

            assert len(await eventually(started, 60)) == 1


def test_a_write_to_a_connection_that_has_just_closed_does_not_crash_under_uvloop(nats_url):
    async def publish_through_a_break():
        client = RawClient()
        await client.connect(nats_url, reconnect_time_wait=0.01)
        # The state between the socket's closing and the client's noticing, with the flusher ended by its own write.
        client._flusher_task.cancel()
        client._reading_task.cancel()
        client._transport._io_writer.transport.abort()
        await asyncio.sleep(0.01)
        with pytest.raises(NATS_ERRORS):
            await client.publish("anything", b"")
        await client.close()

    uvloop.run(publish_through_a_break())
