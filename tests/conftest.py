import pytest
from hypothesis import HealthCheck, settings

from batonflow.actors.partitions.outbox import Outbox
from batonflow.schemas.messages.alerts import RaiseAlert
from tests.support.servers import Nats, Postgres
from tests.support.stacks import Stack
from tests.support.web import Service

# The same examples on every run, and no failure that depends on how busy the machine is.
settings.register_profile("repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("repeatable")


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


@pytest.fixture
def nats_server():
    with Nats() as server:
        yield server


@pytest.fixture
def nats_url(nats_server):
    return nats_server.url


@pytest.fixture(params=["embedded", "cluster"])
async def stack(request, tmp_path):
    """A running server with every role, once on each stack."""
    urls = ("postgres_url", "nats_url") if request.param == "cluster" else ()
    stack = Stack(tmp_path, *map(request.getfixturevalue, urls))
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
