"""An embedded server's folder: its lock, and the token and key that it generates."""

import contextlib
import dataclasses
import os
import secrets
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from batonflow.schemas.errors import BadInput
from batonflow.schemas.settings import Settings

DATABASE_FILE = "batonflow.db"
TOKEN_FILE = "token"
KEY_FILE = "secret-key"
MOVED_FILE = "moved"  # left by `batonflow copy`
EMBEDDED_HOST = "local"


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


def check_not_moved(folder: Path) -> None:
    if (folder / MOVED_FILE).exists():
        raise BadInput(
            f"{folder} was copied to PostgreSQL, and serving both would run jobs twice. "
            f"Give --database and --nats, or delete {folder / MOVED_FILE} if that copy is not in use"
        )


def with_generated_secrets(settings: Settings) -> Settings:
    (settings.data / DATABASE_FILE).touch(0o600)
    token = settings.token or _kept_secret(settings.data / TOKEN_FILE)
    key = settings.secret_key or read_secret(settings.data / KEY_FILE)
    if key is None and not _has_key(settings.data / DATABASE_FILE):  # else a new one would be wrong, and look right
        key = _kept_secret(settings.data / KEY_FILE)
    return dataclasses.replace(settings, token=token, secret_key=key)


def _has_key(database_file: Path) -> bool:
    with contextlib.suppress(sqlite3.Error), contextlib.closing(sqlite3.connect(database_file)) as database:
        return bool(database.execute("SELECT 1 FROM setting WHERE name = 'data_key'").fetchone())
    return False


def read_secret(path: Path) -> str | None:
    return (path.read_text("utf-8-sig").strip() or None) if path.exists() else None


def write_synced(path: Path, text: str) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w", encoding="utf-8") as file:
        file.write(text + "\n")
        file.flush()
        os.fsync(file.fileno())


def _kept_secret(path: Path) -> str:
    if not (secret := read_secret(path)):
        write_synced(path, secret := secrets.token_urlsafe(32))
    return secret
