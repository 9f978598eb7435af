"""Ends a stopped script's statements. PostgreSQL goes on with one whose client has gone, and then commits it."""

import asyncio
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

from batonflow.connectors.postgres_url import PostgresUrl

_PATIENCE_SECONDS = 5
# An idle session can commit nothing, and a pooler may be about to give it to someone else.
_END = """
    select count(pg_terminate_backend(pid)) from pg_stat_activity
    where strpos(application_name, $1) > 0 and state is distinct from 'idle' and pid <> pg_backend_pid()
"""


async def end_statements(databases: Mapping[str, str], marker: str) -> str:
    """Says why one may still be running. Empty once every database has confirmed that none is."""
    doubts = await asyncio.gather(*(_end_on(name, url, marker) for name, url in databases.items()))
    return "; ".join(filter(None, doubts))


async def _end_on(name: str, url: str, marker: str) -> str:
    parts = urlsplit(url)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            link = await PostgresUrl(url).connect(
                _PATIENCE_SECONDS,
                "any",
                # Never None, or asyncpg would offer this host's own PGPASSWORD or ~/.pgpass.
                password=unquote(parts.password or "") or dict(parse_qsl(parts.query)).get("password", ""),
                server_settings={"application_name": "batonflow"},
            )
            try:
                while await link.fetchval(_END, marker):
                    await asyncio.sleep(0.02)
            finally:
                link.terminate()
    except Exception as error:
        cause = str(error) or f"no answer within {_PATIENCE_SECONDS} seconds"
        return f"connection {name} did not confirm that the script's statements have stopped: {cause}"
    return ""
