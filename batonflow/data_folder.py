"""An embedded server's folder: its files, and the token and key that it generates."""

import dataclasses
import os
import secrets
from pathlib import Path

from batonflow.schemas.errors import BadInput
from batonflow.schemas.settings import Settings

DATABASE_FILE = "batonflow.db"
TOKEN_FILE = "token"
KEY_FILE = "secret-key"
MOVED_FILE = "moved"  # left by `batonflow copy`
EMBEDDED_HOST = "local"


def check_not_moved(folder: Path) -> None:
    if (folder / MOVED_FILE).exists():
        raise BadInput(
            f"{folder} was copied to PostgreSQL, and serving both would run jobs twice. "
            f"Give --database and --nats, or delete {folder / MOVED_FILE} if that copy is not in use"
        )


def with_generated_secrets(settings: Settings) -> Settings:
    from batonflow.storage.databases.sqlite import has_data_key  # client commands import this module too

    (settings.data / DATABASE_FILE).touch(0o600)
    token = settings.token or _kept_secret(settings.data / TOKEN_FILE)
    key = settings.secret_key or read_secret(settings.data / KEY_FILE)
    if key is None and not has_data_key(settings.data / DATABASE_FILE):  # else a new one would be wrong, and look right
        key = _kept_secret(settings.data / KEY_FILE)
    return dataclasses.replace(settings, token=token, secret_key=key)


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
