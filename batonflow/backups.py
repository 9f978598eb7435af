"""What `backup`, `restore` and `copy` do. Each returns the lines to print."""

import contextlib
from pathlib import Path

from batonflow.checks import check_database_url
from batonflow.data_folder import (
    DATABASE_FILE,
    KEY_FILE,
    MOVED_FILE,
    TOKEN_FILE,
    check_not_moved,
    read_secret,
    write_synced,
)
from batonflow.schemas.errors import BadInput
from batonflow.storage.backup.archive import read_archive, write_archive
from batonflow.storage.backup.loading import load, postgres_target, sqlite_target
from batonflow.storage.backup.snapshots import postgres_snapshot, sqlite_snapshot
from batonflow.storage.databases.sqlite import locked
from batonflow.storage.vault import opens


async def back_up(file: Path, data: Path, database: str | None, secret_key: str | None, with_key: bool) -> list[str]:
    if file.exists():
        raise BadInput(f"{file} exists. Give the backup a new name")
    if not file.parent.is_dir():
        raise BadInput(f"there is no folder {file.parent}")
    if database:
        check_database_url(database)
    else:
        check_not_moved(data)
    kept_key = None if database or secret_key else read_secret(data / KEY_FILE)
    key, place = secret_key or kept_key, data / KEY_FILE if kept_key else "BATONFLOW_SECRET_KEY"
    if with_key and not key:
        raise BadInput("--with-key needs the key. Set BATONFLOW_SECRET_KEY to the one that the servers use")
    async with postgres_snapshot(database) if database else sqlite_snapshot(data / DATABASE_FILE) as snapshot:
        wrong_key = key and snapshot.data_key and not opens(snapshot.data_key, key)
        if with_key and wrong_key:
            raise BadInput(f"the key in {place} is not this database's. Give the one that the servers use")
        rows = await write_archive(file, snapshot, key if with_key else None)
    if with_key:
        advice = "It holds the secret key, so whoever has the file can read every secret."
    elif wrong_key:
        advice = f"It cannot be restored without the servers' secret key, which is NOT the one in {place}."
    else:
        advice = f"It cannot be restored without the secret key in {place}. Keep that too, in another place."
    return [f"Wrote {file}: {rows['run']:,} runs, {rows.total():,} rows.", advice]


async def restore(file: Path, data: Path, database: str | None, secret_key: str | None) -> list[str]:
    with read_archive(file) as (snapshot, carried_key), contextlib.ExitStack() as lock:
        if database:
            check_database_url(database)
        else:
            lock.enter_context(locked(data))
        key = secret_key or carried_key or (None if database else read_secret(data / KEY_FILE))
        # A key that the user gave stays theirs to give. One from the backup must be put where they can find it.
        key_file = data / KEY_FILE if carried_key and not secret_key else None
        if key_file and read_secret(key_file) not in (None, key):
            raise BadInput(f"{key_file} holds another key than the backup does. Give a new folder as --data")
        async with postgres_target(database) if database else sqlite_target(data / DATABASE_FILE) as target:
            rows = await load(snapshot, target, key)
            if key_file and key:
                data.mkdir(0o700, parents=True, exist_ok=True)
                write_synced(key_file, key)
    lines = [f"Restored {rows['run']:,} runs, {rows.total():,} rows."]
    if secret_key:
        lines.append("Start the server with the same BATONFLOW_SECRET_KEY.")
    elif key_file and database:
        lines.append(f"Set BATONFLOW_SECRET_KEY on every api and engine server to the text in {key_file}.")
    return [*lines, "Work done since the backup was taken will be done again. Stop the old servers for good first."]


async def copy_to_postgres(data: Path, database: str, secret_key: str | None) -> list[str]:
    check_database_url(database)
    key = secret_key or read_secret(data / KEY_FILE)
    if not (data / DATABASE_FILE).is_file():
        raise BadInput(f"there is no database in {data}. Give the embedded server's folder as --data")
    with locked(data):
        check_not_moved(data)
        async with sqlite_snapshot(data / DATABASE_FILE) as snapshot, postgres_target(database) as target:
            rows = await load(snapshot, target, key)
            # Before the commit: should this process die now, one copy too few is the safe mistake.
            write_synced(data / MOVED_FILE, "This folder's database was copied to PostgreSQL.")
    lines = [
        f"Copied {rows['run']:,} runs, {rows.total():,} rows. {data} will no longer serve on its own.",
        f"Start one server with --data {data} as well as --database and --nats: it has the unfinished runs' files.",
    ]
    for variable, name in (("BATONFLOW_SECRET_KEY", KEY_FILE), ("BATONFLOW_TOKEN", TOKEN_FILE)):
        if (data / name).exists():
            lines.append(f"Set {variable} on every api and engine server to the text in {data / name}.")
    return lines
