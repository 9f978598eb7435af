import asyncio
import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from batonflow.connectors.base import PathCheck
from batonflow.connectors.sql.session import Executed, Mode, Row, Session
from batonflow.engine.sql.statements import Statement
from batonflow.schemas.connections import Connection

Result = TypeVar("Result")


class ThreadedSession(Session):
    """Sessions over blocking DB-API drivers. Each has a thread of its own, so its calls keep their order."""

    def __init__(self, connection: Connection, check_path: PathCheck) -> None:
        self._check_path = check_path
        self._connection = connection
        self._thread = ThreadPoolExecutor(1, "sql")
        self._interrupting = threading.Lock()  # closing a link in the middle of that could crash a C driver
        self._link: Any = None
        self._cursor: Any = None
        self._mode: Mode = "read"

    @classmethod
    async def open(cls, connection: Connection, check_path: PathCheck) -> Self:
        session = cls(connection, check_path)
        try:
            await session._call(session._connect)
        except BaseException:
            session.close()
            raise
        return session

    @abstractmethod
    def _connect(self) -> None:
        """Set `_link`."""

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _interrupt(self) -> None:
        """Stop the running statement. Called from another thread."""

    async def _call(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.wrap_future(self._thread.submit(work, *arguments))

    async def begin(self, mode: Mode) -> None:
        self._mode = mode
        await self._call(self._begin)

    @abstractmethod
    def _execute(self, sql: str, arguments: list[Any]) -> Executed: ...

    @abstractmethod
    def _execute_many(self, sql: str, batch: list[list[Any]]) -> int: ...

    async def execute(self, statement: Statement, sql: str, arguments: list[Any]) -> Executed:
        return await self._call(self._execute, sql, arguments)

    async def execute_many(self, statement: Statement, sql: str, batch: list[list[Any]]) -> int:
        return await self._call(self._execute_many, sql, batch)

    async def fetch(self, count: int) -> Sequence[Row]:
        return list(await self._call(self._cursor.fetchmany, count))

    async def commit(self) -> None:
        await self._call(self._link.commit)

    async def abort(self) -> None:
        idle = asyncio.wrap_future(self._thread.submit(lambda: None))
        while not (await asyncio.wait([idle], timeout=0.02))[0]:
            await asyncio.to_thread(self._alone, self._interrupt)
        await self._call(self._rollback)

    def _rollback(self) -> None:
        self._link.rollback()

    def _alone(self, work: Callable[[], Any]) -> None:
        with self._interrupting:
            work()

    def close(self) -> None:
        self._thread.submit(self._alone, lambda: self._link and self._link.close())
        self._thread.shutdown(wait=False)
