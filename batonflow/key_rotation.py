"""Changing the secret key, straight in the database, while servers keep running."""

import asyncio
import contextlib
import os
import secrets
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from batonflow.checks import check_database_url
from batonflow.connectors.durable_files import replace_durably
from batonflow.data_folder import DATABASE_FILE, KEY_FILE, check_not_moved, read_secret
from batonflow.schemas.errors import BadInput
from batonflow.schemas.names import DEFAULT_TENANT
from batonflow.services.clock import Clock
from batonflow.services.definitions.resealing import reseal_definitions
from batonflow.storage import audit
from batonflow.storage.databases.database import Database, Session
from batonflow.storage.databases.postgres import Postgres
from batonflow.storage.databases.schema import require_current_schema
from batonflow.storage.databases.sqlite import Sqlite
from batonflow.storage.vault import FOLLOW_SECONDS, Vault, accept_only

_CATCH_UP_SECONDS = FOLLOW_SECONDS + 1


async def rotate_key(data: Path, url: str | None, current: str | None, new: str | None, finish: bool) -> str:
    """Return what to tell the user, once the running servers have had time to follow."""
    async with opened_database(data, url) as database:
        if url is None and current is None and (kept := read_secret(data / KEY_FILE)):
            if new == kept:
                raise BadInput(f"BATONFLOW_NEW_SECRET_KEY is the key in {data / KEY_FILE}. Unset it, or give a new one")
            current = new or secrets.token_urlsafe(32)
            await _rotate_key_file(database, data / KEY_FILE, kept, current)
            done = f"The new key is in {data / KEY_FILE}, and the old one is no longer accepted. Back the file up."
        elif current is None:
            raise BadInput("set BATONFLOW_SECRET_KEY to the key that the servers use")
        elif finish:
            if new not in (None, current):
                raise BadInput("--finish keeps only BATONFLOW_SECRET_KEY. Set that to the new key")
            await _accept(database, "other keys dropped", current)
            done = "Only the key in BATONFLOW_SECRET_KEY is accepted now."
        else:
            if new in (None, current):
                raise BadInput("set BATONFLOW_NEW_SECRET_KEY to a new key, or give --finish once the servers have it")
            await _accept(database, "new key added", current, new)
            return (
                "Both keys are accepted now. Set BATONFLOW_SECRET_KEY to the new key here and on every server, "
                "restart each, then run: batonflow rotate-key --finish"
            )
        await asyncio.sleep(_CATCH_UP_SECONDS)  # until the servers have the new data key, and seal with it
        count = await reseal_definitions(database, await Vault.open(database, current))
    return f"{done} The secrets of {count} definition(s) were encrypted again."


@contextlib.asynccontextmanager
async def opened_database(data: Path, url: str | None) -> AsyncIterator[Database]:
    if url:
        check_database_url(url)
    elif (data / DATABASE_FILE).exists():
        check_not_moved(data)
    else:
        raise BadInput(f"there is no database in {data}. Give the server's --data, or --database for a cluster")
    database: Database = await Postgres.open(url) if url else Sqlite(data / DATABASE_FILE)
    try:
        await require_current_schema(database)
        yield database
    finally:
        await database.close()


async def _accept(database: Database, change: str, current: str, new: str | None = None) -> None:
    async with database.transaction() as transaction:
        await accept_only(transaction, current, new)
        await _record(transaction, change)


async def _rotate_key_file(database: Database, path: Path, current: str, new: str) -> None:
    """Wherever this is cut short, the database accepts the key that the file holds."""
    await accept_only(database, current, new)
    async with database.transaction() as transaction:
        await accept_only(transaction, new)
        await _record(transaction, "replaced")
        _replace_durably(path.resolve(), new)


def _replace_durably(path: Path, key: str) -> None:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        file.write(key + "\n")
        file.flush()
        if os.name == "posix":  # root may be rotating the key of a server that runs as another user
            os.fchown(file.fileno(), path.stat().st_uid, -1)
        os.fsync(file.fileno())
    path.chmod(0o600)  # which the new file takes over
    replace_durably(Path(file.name), path)


async def _record(session: Session, change: str) -> None:
    await audit.record(session, audit.Intent(DEFAULT_TENANT, "rotate_key", Clock().now()), [f"secret key: {change}"])
