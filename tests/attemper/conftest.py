import asyncpg
import pytest

from tests.support.attemper import JavaService
from tests.support.ftp_servers import Pyftpdlib
from tests.support.mail_server import MailServer


@pytest.fixture
async def java(stack):
    async with JavaService() as service:
        await stack.put("projects/root", {"addresses": [service.url]})
        yield service


@pytest.fixture
def files():
    with Pyftpdlib() as server:
        yield server


@pytest.fixture
def smtp():
    with MailServer(tls=None) as server:
        yield server


@pytest.fixture
async def database(stack, postgres):
    """Makes a PostgreSQL database and the connection of that name, and returns a session."""
    sessions = []

    async def create(name, statements):
        url = postgres.create_database()
        await stack.put(f"connections/{name}", {"url": url})
        sessions.append(await asyncpg.connect(url))
        await sessions[-1].execute(statements)
        return sessions[-1]

    yield create
    for session in sessions:
        await session.close()
