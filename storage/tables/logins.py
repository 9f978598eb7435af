"""Recent logins that failed or are being checked, and the links that create the first admin."""

from batonflow.storage.databases.database import Row, Session

_COUNT_LOGINS = """
    SELECT count(*) FILTER (WHERE name = $1 AND address = $2), count(*) FILTER (WHERE name = $1),
        count(*) FILTER (WHERE address = $2)
    FROM login_attempt WHERE made_at > $3
"""
_LOCK_LOGINS = "UPDATE setting SET value = value WHERE name = 'login_lock'"
_DELETE_OLD_LOGINS = "DELETE FROM login_attempt WHERE made_at <= $1"
_ADD_LOGIN = "INSERT INTO login_attempt VALUES ($1, $2, $3)"
_FORGET_LOGINS = "DELETE FROM login_attempt WHERE name = $1 AND address = $2"
_DELETE_EXPIRED_LINKS = "DELETE FROM setup_link WHERE expires_at <= $1"
_ADD_LINK = "INSERT INTO setup_link VALUES ($1, $2)"
_FIND_LINK = "SELECT 1 FROM setup_link WHERE digest = $1 AND expires_at > $2"
_DELETE_LINKS = "DELETE FROM setup_link"


async def count_logins(session: Session, name: str, address: str, since: int) -> Row:
    """How many were made with both this name and this address, with the name, and with the address."""
    return (await session.fetch(_COUNT_LOGINS, name, address, since))[0]


async def lock_logins(transaction: Session) -> None:
    await transaction.fetch(_LOCK_LOGINS)


async def add_login(session: Session, name: str, address: str, now: int, keep_since: int) -> None:
    await session.fetch(_DELETE_OLD_LOGINS, keep_since)
    await session.fetch(_ADD_LOGIN, name, address, now)


async def forget_logins(session: Session, name: str, address: str) -> None:
    await session.fetch(_FORGET_LOGINS, name, address)


async def add_setup_link(session: Session, digest: str, now: int, expires_at: int) -> None:
    await session.fetch(_DELETE_EXPIRED_LINKS, now)
    await session.fetch(_ADD_LINK, digest, expires_at)


async def has_setup_link(session: Session, digest: str, now: int) -> bool:
    return bool(await session.fetch(_FIND_LINK, digest, now))


async def delete_setup_links(session: Session) -> None:
    await session.fetch(_DELETE_LINKS)
