"""Numbered migrations."""

import re
from collections.abc import Awaitable, Callable
from importlib import resources

from batonflow.schemas.errors import BadInput
from batonflow.storage.databases.database import Database, Session

SQLITE_TYPES = {"bytes": "BLOB", "key": "TEXT", "clustered": " WITHOUT ROWID", "unlogged": ""}
POSTGRES_TYPES = {"bytes": "BYTEA", "key": 'TEXT COLLATE "C"', "clustered": "", "unlogged": "UNLOGGED "}
_COMMENT = re.compile(r"--.*")

CREATE_MIGRATION_TABLE = "CREATE TABLE IF NOT EXISTS migration (number INTEGER PRIMARY KEY)"
APPLIED_MIGRATIONS = "SELECT number FROM migration"
_RECORD_MIGRATION = "INSERT INTO migration VALUES ($1)"


def read_migrations() -> dict[int, str]:
    files = (resources.files("batonflow.storage") / "migrations").iterdir()
    scripts = [file for file in files if file.name.endswith(".sql")]
    migrations = {int(file.name[:4]): file.read_text("utf-8") for file in scripts}
    assert len(migrations) == len(scripts), "two migrations have the same number"
    return migrations


def statements_of(migration: str, column_types: dict[str, str]) -> list[str]:
    return list(filter(str.strip, _COMMENT.sub("", migration).format(**column_types).split(";")))


async def migrate(database: Database, before_upgrade: Callable[[Session], Awaitable[None]] | None = None) -> None:
    """`before_upgrade` is called if the database has an older schema, and may refuse by raising."""
    migrations = read_migrations()
    async with database.migrating() as transaction:
        await transaction.fetch(CREATE_MIGRATION_TABLE)
        applied = {row[0] for row in await transaction.fetch(APPLIED_MIGRATIONS)}
        if applied - migrations.keys():
            raise BadInput("this database was written by a newer Batonflow. Upgrade this server")
        missing = sorted(migrations.keys() - applied)
        if before_upgrade and applied and missing:
            await before_upgrade(transaction)
        for number in missing:
            for statement in statements_of(migrations[number], database.column_types):
                await transaction.fetch(statement)
            await transaction.fetch(_RECORD_MIGRATION, number)


async def require_current_schema(database: Database) -> None:
    """For a command that writes with no server in between. It upgrades nothing, as older servers may be running."""
    async with database.migrating() as transaction:  # which also defines now_ms(): a restored database lacks it
        await transaction.fetch(CREATE_MIGRATION_TABLE)
        if {row[0] for row in await transaction.fetch(APPLIED_MIGRATIONS)} != read_migrations().keys():
            raise BadInput(
                "this database is empty, or belongs to another version of Batonflow. "
                "Use that version's command, or start a server of this version on it first"
            )
