"""The values that all servers of one database share."""

from batonflow.storage.databases.database import Session

_READ = "SELECT value FROM setting WHERE name = $1"
_ADD = "INSERT INTO setting VALUES ($1, $2) ON CONFLICT DO NOTHING"
_WRITE = "INSERT INTO setting VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value"

_REPLACE = "UPDATE setting SET value = $3 WHERE name = $1 AND value = $2 RETURNING 1"


async def read_setting(session: Session, name: str) -> str | None:
    rows = await session.fetch(_READ, name)
    return rows[0][0] if rows else None


async def write_setting(session: Session, name: str, value: str) -> None:
    await session.fetch(_WRITE, name, value)


async def fixed_setting(session: Session, name: str, first_value: str) -> str:
    """The stored value, which is `first_value` only if none was ever stored."""
    await session.fetch(_ADD, name, first_value)
    return str(await read_setting(session, name))


async def replace_setting(session: Session, name: str, old: str, new: str) -> bool:
    """False, with nothing changed, if its value is no longer `old`."""
    return bool(await session.fetch(_REPLACE, name, old, new))
