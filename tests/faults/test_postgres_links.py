"""The ways in which sites reach PostgreSQL, for our own database and for the SQL node."""

import asyncio
import shutil
import socket

import pytest

from batonflow.connectors.postgres_url import PostgresUrl
from batonflow.schemas.errors import BadInput
from batonflow.storage.databases import postgres as store
from batonflow.storage.databases.database import StoreDown
from tests.support.certificates import authority_pem, write_server_pem
from tests.support.databases import Database
from tests.support.diagrams import chain, task
from tests.support.postgres_links import PgBouncer, Relay, by_way_of
from tests.support.servers import Postgres, free_port
from tests.support.stacks import embedded_only, eventually, serving

OPTIONS = "connect_timeout=1&keepalives=1&keepalives_idle=7&channel_binding=prefer&gssencmode=disable"


@pytest.fixture(scope="module")
def standby():
    with Postgres() as primary:
        copy = primary.standby()
    with copy:
        yield copy


@pytest.fixture
async def silent(postgres):
    async with Relay(postgres.port) as relay:
        relay.carrying.clear()
        yield relay


async def test_the_store_and_a_node_get_past_dead_hosts_and_a_standby(tmp_path, postgres, nats_url, silent, standby):
    postgres.sql("create database elsewhere")
    ports = (silent.port, free_port(), standby.port, postgres.port)
    books = {"url": f"{by_way_of(postgres.url, *ports)}?{OPTIONS}"}
    node = task("q", "sql", {"connection": "books", "sql": "select inet_server_port()", "shape": "value", "into": "at"})
    store_url = f"{by_way_of('/elsewhere', silent.port, postgres.port)}?{OPTIONS}"

    async with serving(tmp_path, store_url, nats_url) as stack:
        await stack.put("connections/books", books)
        run = await stack.play(chain(node))

    assert run["variables"] == {"at": postgres.port}


async def test_the_error_names_each_host_and_its_cause(postgres, silent, standby):
    with pytest.raises(StoreDown) as failure:
        await store.Postgres.open(f"{by_way_of(postgres.url, silent.port, standby.port)}?connect_timeout=1")

    assert f"{silent.port}: it did not answer within 1 seconds" in str(failure.value)
    assert f"{standby.port}: it is not a read-write server" in str(failure.value)


async def test_a_url_may_list_hosts_as_options_and_ask_for_a_standby(postgres, standby):
    hosts = f"host=127.0.0.1,127.0.0.1&port={postgres.port},{standby.port}"
    url = PostgresUrl(f"postgresql://postgres@/postgres?{hosts}&target_session_attrs=prefer-standby&{OPTIONS}")

    link = await url.connect(10, "primary")

    assert await link.fetchval("select inet_server_port()") == standby.port
    assert link._transport.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 7
    await link.close()


@pytest.mark.parametrize(
    "option",
    [
        "gssencmode=require",
        "require_auth=md5",
        "connect_timeout=x",
        "channel_binding=require&sslmode=disable",
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused_by_name(option):
    with pytest.raises(BadInput, match=option.partition("=")[0]):
        PostgresUrl(f"postgresql://db/books?{option}")


async def test_required_channel_binding_takes_only_a_trusted_certificate(tmp_path):
    server = Postgres(ssl="on", ssl_cert_file="../pem", ssl_key_file="../pem")
    write_server_pem(server.folder / "pem")
    (server.folder / "pem").chmod(0o600)
    shutil.chown(server.folder / "pem", server.folder.owner())
    (tmp_path / "authority").write_text(authority_pem())
    with server:
        url = f"{server.url}?sslmode=require&channel_binding=require"
        with pytest.raises(StoreDown, match="needs a certificate that is trusted"):
            await store.Postgres.open(url)

        database = await store.Postgres.open(f"{url}&sslrootcert={tmp_path / 'authority'}")
        assert (await database.fetch("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"))[0][0]
        await database.close()


@embedded_only
async def test_a_stored_password_does_not_go_to_a_host_that_is_added(stack):
    await stack.put("connections/books", {"url": "postgresql://me@127.0.0.1:1,127.0.0.1:2/books", "password": "secret"})

    status, _ = await stack.put("connections/books", {"url": "postgresql://me@127.0.0.1:1,127.0.0.1:3/b"}, status=None)

    assert status == 422


async def test_two_servers_work_behind_pgbouncer(tmp_path, postgres, postgres_url, nats_url):
    with PgBouncer(postgres) as pooler:
        url = by_way_of(postgres_url, pooler.port)
        async with serving(tmp_path, url, nats_url) as stack:
            await stack.add_server()
            await stack.publish(chain(task("a"), task("b"), task("c")))
            runs = await asyncio.gather(*(stack.start(wait=30) for _ in range(40)))

            assert {run["status"] for run in runs} == {"succeeded"}
            assert stack.server.engine.last_error is None
        assert {postgres.sql("show enable_seqscan", url) for _ in range(4)} == {"on"}


async def test_a_node_behind_pgbouncer_leaves_nothing_in_the_session(tmp_path, postgres, postgres_url):
    with PgBouncer(postgres, sessions=1) as pooler:
        url = by_way_of(postgres_url, pooler.port)
        db = Database(url, tmp_path)
        await db.run("create type mood as enum ('ok'); create table t (id int, how mood)")
        await db.run("insert into t values (:id, :how)", rows=[{"id": 1, "how": "ok"}, {"id": 2, "how": "ok"}])
        assert await db.value("select current_setting('TimeZone')", zone="Asia/Shanghai") == "Asia/Shanghai"
        assert await db.value("select count(*) from t where how = :how", {"how": "ok"}) == 2
        await db.fails("division by zero", "delete from t; select 1 / 0")

        await db.run("set search_path = nowhere; create temp table kept (n int)")
        left = postgres.sql("select to_regclass('kept'), count(*) from t", url)  # before the node's own reset is sent

        assert left == "|2"
        await db.connector.close()


async def test_an_engine_on_a_silent_link_stops_advertising_and_comes_back(tmp_path, postgres, postgres_url, nats_url):
    async with Relay(postgres.port) as link, serving(tmp_path, postgres_url, nats_url, partitions=4) as stack:
        cut_off = await stack.add_server(database=by_way_of(postgres_url, link.port))
        await eventually(lambda: len(cut_off.router.me.partitions) == 2)

        link.carrying.clear()
        await eventually(lambda: len(stack.server.router.me.partitions) == 4 and not stack.server.router.peers.owners)

        assert "another server has taken over" in str(await eventually(lambda: cut_off.engine.last_error))
        link.carrying.set()
        await eventually(lambda: len(cut_off.router.me.partitions) == 2)


async def test_a_lone_server_leaves_a_silent_host_for_the_next(tmp_path, postgres, postgres_url, nats_url, monkeypatch):
    monkeypatch.setattr(store, "SILENCE_SECONDS", 2)
    async with Relay(postgres.port) as link:
        url = f"{by_way_of(postgres_url, link.port, postgres.port)}?connect_timeout=1"
        async with serving(tmp_path, url, nats_url) as stack:
            link.carrying.clear()

            async with asyncio.timeout(40):  # each connection alone would wait for a minute
                assert (await stack.start(wait=30))["status"] == "succeeded"
