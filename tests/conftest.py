import functools
import gc
import os
import shutil
import ssl
from pathlib import Path

import pytest
from argon2 import PasswordHasher
from hypothesis import HealthCheck, settings

from batonflow.actors.partitions.outbox import Outbox
from batonflow.data_folder import DATABASE_FILE
from batonflow.schemas.messages.alerts import RaiseAlert
from batonflow.services.access import passwords
from batonflow.storage import vault
from tests.support import templates
from tests.support.mariadb import MariaDB
from tests.support.servers import Nats, Postgres, Server
from tests.support.stacks import Stack
from tests.support.web import Service

# The same examples on every run, and no failure that depends on how busy the machine is.
settings.register_profile("repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("repeatable")

Server.for_tests = True
gc.set_threshold(50_000, 20, 20)  # as in a server
vault._derive = functools.lru_cache(vault._derive)  # scrypt, of the same key and salt in every copy of a template
_QUICK_HASHER = PasswordHasher(time_cost=1, memory_cost=64, parallelism=1)


def pytest_configure():
    """Each server would read the bundle of authorities twice as it starts. Its folder has the same, read on demand."""
    trusted = ssl.get_default_verify_paths()
    if trusted.cafile and trusted.capath and Path(trusted.cafile).resolve().parent == Path(trusted.capath).resolve():
        os.environ[trusted.openssl_cafile_env] = os.devnull


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through every module and test


@pytest.fixture(autouse=True)
def quick_hashes(request):
    """Passwords are hashed at their real cost only in tests that are marked `real_hashes`, and in other processes."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("real_hashes"):
            patch.setattr(passwords, "_hasher", lambda: _QUICK_HASHER)
        yield


@pytest.fixture(scope="session")
def postgres():
    """Shared by every test in this process. A test that stops or kills PostgreSQL starts a `Postgres` of its own."""
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(scope="session")
def mariadb():
    """Shared by every test in this process."""
    with MariaDB() as server:
        yield server


@pytest.fixture
def nats_server():
    with Nats() as server:
        yield server


@pytest.fixture
def nats_url(nats_server):
    return nats_server.url


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    return templates.sqlite_template(tmp_path_factory.mktemp("template") / DATABASE_FILE)


@pytest.fixture(scope="session")
def postgres_template(postgres):
    return templates.postgres_template(postgres)


@pytest.fixture
def cluster_urls(postgres, postgres_template, nats_url):
    url = postgres.create_database(copy_of=postgres_template)
    yield url, nats_url
    postgres.drop_database(url)


@pytest.fixture
def new_stack(request, tmp_path):
    """Makes a stack that is yet to be started, whose database is a copy of a template."""

    def make(is_cluster):
        if is_cluster:
            return Stack(tmp_path, *request.getfixturevalue("cluster_urls"))
        (tmp_path / "data").mkdir(0o700)
        shutil.copy(request.getfixturevalue("sqlite_template"), tmp_path / "data")
        return Stack(tmp_path)

    return make


@pytest.fixture(params=["embedded", "cluster"])
async def stack(request, new_stack):
    """A running server with every role, once on each stack."""
    stack = new_stack(request.param == "cluster")
    await stack.restart(timezone="UTC")  # the database keeps it for later servers
    yield stack
    await stack.close()


@pytest.fixture
async def service():
    async with Service() as service:
        yield service


@pytest.fixture
def enqueued_alerts(monkeypatch):
    """Every alert that an actor puts in the outbox, as its message."""
    alerts, enqueue = [], Outbox.enqueue

    def note(outbox, partition, message):
        if isinstance(message, RaiseAlert):
            alerts.append(message)
        return enqueue(outbox, partition, message)

    monkeypatch.setattr(Outbox, "enqueue", note)
    return alerts
