"""What an embedded server asks of SQLite before it opens its database."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from batonflow.schemas.errors import BadInput

_HAS_DATA_KEY = "SELECT 1 FROM setting WHERE name = 'data_key'"


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """SQLite's own lock works on every platform, and ends with the process."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = sqlite3.connect(folder / "lock", timeout=0, isolation_level=None)
    except (OSError, sqlite3.Error) as error:
        raise BadInput(f"cannot use {folder} as the data folder: {error}") from None
    with contextlib.closing(lock):
        try:
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise BadInput(f"another server is using {folder}. Stop it, or choose another --data") from None
        yield


def has_data_key(database_file: Path) -> bool:
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(database_file)) as database:
        return bool(database.execute(_HAS_DATA_KEY).fetchone())
    return False
