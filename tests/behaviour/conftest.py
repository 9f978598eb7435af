import asyncpg
import pytest


@pytest.fixture
async def books(stack, postgres):
    """A session of a new PostgreSQL database, which jobs know as the connection `books`."""
    url = postgres.create_database()
    await stack.put("connections/books", {"url": url})
    session = await asyncpg.connect(url)
    await session.execute("create table ready (day date, note text)")
    yield session
    await session.close()
