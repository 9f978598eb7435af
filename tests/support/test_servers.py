"""The fault tests are only as good as these helpers: a kill must kill, and a wipe must wipe."""

import asyncio
import sys

import asyncpg
import nats
import psutil
import pytest

from tests.support.programs import require
from tests.support.servers import Nats, Postgres, Process, accepts_connections


async def test_the_database_fixture_is_empty_and_usable(postgres_url):
    connection = await asyncpg.connect(postgres_url)
    assert await connection.fetchval("select count(*) from pg_stat_user_tables") == 0
    await connection.close()


def test_postgres_keeps_commits_across_a_kill():
    with Postgres() as server:
        url = server.create_database()
        server.sql("create table kept as select '结算' as word", url)
        server.kill()
        assert not accepts_connections(server.port)
        server.start()
        assert server.sql("select word from kept", url) == "结算"
    assert not server.folder.exists()


async def test_nats_keeps_streams_across_a_restart_until_wiped():
    async def streams(add=None):
        async with await nats.connect(server.url) as client:
            assert client.max_payload == 4096
            if add:
                await client.jetstream().add_stream(name=add)
            return [stream.config.name for stream in await client.jetstream().streams_info()]

    with Nats("max_payload: 4096") as server:
        await streams(add="kept")
        await asyncio.to_thread(server.restart)
        assert await streams() == ["kept"]
        server.wipe()
        server.start()
        assert await streams() == []


def test_a_server_that_cannot_start_shows_its_log():
    with pytest.raises(RuntimeError, match="no_such_setting"), Nats("no_such_setting: 1"):
        pass


def test_a_paused_process_can_be_stopped(tmp_path):
    with Process([sys.executable, "-c", "import time; time.sleep(60)"], tmp_path / "log") as process:
        process.pause()
        process.wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
        assert process.stop() == -15


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_missing_program_names_its_package(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome, match="Debian package: its-package"):
        require("no-such-program", "its-package")
