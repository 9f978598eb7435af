import asyncio
import functools
import pkgutil
from typing import Any
from urllib.parse import unquote

from batonflow.connectors.base import PathCheck, Task, TaskFailed
from batonflow.connectors.sql.session import Mode, Session
from batonflow.engine.masking import Mask
from batonflow.schemas.connections import SQL_SCHEMES, Connection
from batonflow.schemas.errors import BadInput

IDLE_SECONDS = 60  # short enough that a firewall has not forgotten the link
# By URL scheme. They are given as text so that a driver is imported only when it is used.
SESSIONS = {
    "mssql": "batonflow.connectors.sql.mssql:MssqlSession",
    "mysql": "batonflow.connectors.sql.mysql:MysqlSession",
    "oracle": "batonflow.connectors.sql.oracle:OracleSession",
    "postgresql": "batonflow.connectors.sql.postgresql:PostgresSession",
    "sqlite": "batonflow.connectors.sql.sqlite:SqliteSession",
}


def session_class(connection: Connection) -> type[Session]:
    scheme = connection.url.partition(":")[0].lower()
    if scheme not in SQL_SCHEMES:
        raise BadInput(f"it is not a database. Its URL must start with one of: {', '.join(SQL_SCHEMES)}")
    found: type[Session] = pkgutil.resolve_name(SESSIONS[scheme])
    return found


class Pool:
    """A bounded pool of sessions for one connection."""

    def __init__(self, connection: Connection, check_path: PathCheck) -> None:
        self.connection = connection
        self._check_path = check_path
        self.sessions = session_class(connection)
        self._places = asyncio.Semaphore(connection.pool_size)
        self._idle: dict[Session, asyncio.TimerHandle] = {}
        self._resets: set[asyncio.Task[None]] = set()

    async def begin(self, mode: Mode, zone: str = "UTC") -> Session:
        """A clean session with its transaction begun. Hand it back with `release`."""
        await self._places.acquire()
        try:
            while self._idle:
                session, expiry = self._idle.popitem()
                expiry.cancel()
                try:
                    return await self._begun(session, mode, zone)
                except Exception:  # the server has closed it since; none of the task's work was sent
                    continue
            async with asyncio.timeout(self.connection.timeout):
                session = await self.sessions.open(self.connection, self._check_path)
            return await self._begun(session, mode, zone)
        except BaseException:
            self._places.release()
            raise

    async def _begun(self, session: Session, mode: Mode, zone: str) -> Session:
        session.zone, session.kept_work = zone, False
        try:
            async with asyncio.timeout(self.connection.timeout + 1):  # after SQLite's own wait for a lock
                await session.begin(mode)
        except BaseException:
            session.close()
            raise
        return session

    def release(self, session: Session, *, healthy: bool) -> None:
        """Never waits, so that no cancellation can fall between a commit and the task's result."""
        session.on_notice = None
        if healthy and session.reusable:
            reset = asyncio.create_task(self._keep(session))
            self._resets.add(reset)
            reset.add_done_callback(self._resets.discard)
        else:
            session.close()
            self._places.release()

    async def _keep(self, session: Session) -> None:
        try:
            async with asyncio.timeout(self.connection.timeout):
                await session.reset()
        except Exception:
            session.close()
        else:
            self._idle[session] = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._expire, session)
        finally:
            self._places.release()

    def _expire(self, session: Session) -> None:
        self._idle.pop(session).cancel()
        session.close()

    async def close(self) -> None:
        await asyncio.gather(*self._resets)
        for session in list(self._idle):
            self._expire(session)


class Pools:
    """By tenant and by a connection's content, so an edited one takes effect at once."""

    def __init__(self) -> None:
        self._pools: dict[tuple[str, Connection], Pool] = {}

    def for_task(self, task: Task[Any], name: str, connection: Connection | None) -> Pool:
        if connection is None:
            raise TaskFailed(f'there is no connection named "{name}"', "connection_failed")
        task.settings.check_connection(connection, task.tenant)
        if (key := (task.tenant, connection)) not in self._pools:
            try:
                self._pools[key] = Pool(connection, functools.partial(task.settings.check_path, tenant=task.tenant))
            except BadInput as error:
                raise TaskFailed(f'connection "{name}": {error}', "sql_failed") from None
        return self._pools[key]

    async def close(self) -> None:
        while self._pools:
            await self._pools.popitem()[1].close()


def cause_of(error: Exception, connection: Connection) -> str:
    if isinstance(error, BadInput | TaskFailed):
        cause = str(error)
    elif isinstance(error, TimeoutError):
        cause = f"the database did not answer within {connection.timeout} seconds"
    else:
        cause = session_class(connection).explain(error)
    in_url = connection.url.partition("://")[2].rpartition("@")[0].partition(":")[2]
    return Mask([connection.password or "", in_url, unquote(in_url)]).text(cause, "***")
