"""Connections to our PostgreSQL database, and what their errors mean."""

import asyncio
import contextlib
import time
import weakref
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from typing import Any

import asyncpg

from batonflow.connectors.postgres_url import is_pooled, postgres_url
from batonflow.schemas.errors import BadInput
from batonflow.storage.databases.database import Row, StoreDown, StoreRefused

_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, OSError)
_ABOUT_VALUES = ("22", "23", "54", "P0")  # bad data, a constraint, a limit on size, and a trigger's own error
_CONNECT_SECONDS = 10
_CANCEL_SECONDS = 1
_IDLE_SECONDS = 20
_CACHED_STATEMENTS = 512
# A plan made while a table is still empty is kept until its first ANALYZE, and would scan it as it fills.
_PREFER_INDEXES = "SET enable_seqscan = off; SET jit = off"
_BEGIN = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'"
# asyncpg would look these up on each new connection, with a query that costs more than connecting does.
_ARRAY_TYPES = [
    defaultdict(lambda: None, oid=oid, name=name, ns="pg_catalog", elemtype=item_oid, elemdelim=",")
    for oid, name, item_oid in ((1007, "_int4", 23), (1016, "_int8", 20))
]


def check_encoding(link: Any) -> None:
    """Any other encoding refuses some text, and SQL_ASCII takes all of it unchecked."""
    settings = link.get_settings()
    if settings.server_encoding not in ("UTF8", "SQL_ASCII"):
        raise BadInput(
            f"the database's encoding is {settings.server_encoding}, which cannot hold all text. "
            "Create one with `createdb --encoding UTF8 --template template0`"
        )
    if settings.get_text_codec().name != "utf-8":
        raise BadInput("the database's URL must leave client_encoding as UTF8")


class Links:
    """Opens the connections of all of a server's pools."""

    def __init__(self, url: str) -> None:
        self._url = postgres_url(url)
        self._open: weakref.WeakSet[Any] = weakref.WeakSet()

    async def connect(self, patience_seconds: float) -> Any:
        link = await self._url.connect(_CONNECT_SECONDS, "read-write", command_timeout=patience_seconds)
        self._open.add(link)
        try:
            check_encoding(link)
            link.get_settings().register_data_types(_ARRAY_TYPES)
            if not await is_pooled(link):  # or else settings and statements would end up in others' sessions
                await link.execute(_PREFER_INDEXES)
                link._stmt_cache.set_max_size(_CACHED_STATEMENTS)
                link._stmt_cache_enabled = True
        except BaseException:
            link.terminate()
            raise
        return link

    def hang_up(self) -> None:
        for link in list(self._open):
            link.terminate()


class Pool:
    """With `watches_link`, its statements are quick ones, so one that times out ends every pool's connections."""

    def __init__(self, links: Links, pool: "asyncpg.Pool[Any]", patience_seconds: float, watches_link: bool) -> None:
        self.pool = pool
        self._links = links
        self._patience_seconds = patience_seconds
        self._watches_link = watches_link
        self._spare: Any = None  # the last one used: asyncpg's acquire and release cost as much as a small query
        self._spare_since_s = 0.0
        self._waiting = 0

    @classmethod
    async def open(
        cls, links: Links, least: int, most: int, patience_seconds: float, watches_link: bool = False
    ) -> "Pool":
        try:
            pool = await asyncpg.create_pool(
                connect=lambda *_, **__: links.connect(patience_seconds),
                min_size=least,
                max_size=most,
                max_queries=10**12,
                max_inactive_connection_lifetime=_IDLE_SECONDS,
                reset=_nothing_to_reset,
            )
        except (*_ERRORS, ValueError) as error:
            raise StoreDown(f"cannot connect to PostgreSQL: {str(error) or 'it does not answer'}") from error
        return cls(links, pool, patience_seconds, watches_link)

    async def fetch(self, sql: str, *arguments: Any) -> Sequence[Row]:
        try:
            connection = await self._take()
            try:
                rows: Sequence[Row] = await connection.fetch(sql, *arguments)
            except BaseException as error:
                if self._watches_link and isinstance(error, TimeoutError):
                    self._links.hang_up()
                await self._release_after(error, connection)
                raise
            if self._spare or self._waiting:
                await self.pool.release(connection)
            else:
                self._spare, self._spare_since_s = connection, time.monotonic()
        except _ERRORS as error:
            raise _ours(error) from error
        return rows

    @contextlib.asynccontextmanager
    async def transaction(self) -> AsyncIterator[Any]:
        try:
            connection = await self._take()
            try:
                await connection.execute(_BEGIN)
                yield connection
                await connection.execute("COMMIT")
            except BaseException as error:
                await _roll_back(connection)
                await self._release_after(error, connection)
                raise
            await self.pool.release(connection)
        except _ERRORS as error:
            raise _ours(error) from error

    async def _take(self) -> Any:
        spare, self._spare = self._spare, None
        if spare:
            with contextlib.suppress(*_ERRORS):
                if time.monotonic() - self._spare_since_s < _IDLE_SECONDS and not spare.is_closed():
                    return spare
            _discard(spare)  # a firewall may have forgotten it
        self._waiting += 1
        try:
            return await self.pool.acquire(timeout=self._patience_seconds)
        finally:
            self._waiting -= 1

    async def _release_after(self, error: BaseException, connection: Any) -> None:
        """It hangs up unless the server confirms at once that the statement has stopped."""
        if isinstance(error, asyncpg.ReadOnlySQLTransactionError):  # another host may be the primary now
            _discard(connection)
        with contextlib.suppress(*_ERRORS):
            await self.pool.release(connection, timeout=_CANCEL_SECONDS)


async def _nothing_to_reset(connection: Any) -> None:
    """We keep no session state, so a release needs no round trip."""


async def _roll_back(connection: Any) -> None:
    """Hanging up does it too, and waits for no silent server."""
    try:
        async with asyncio.timeout(_CANCEL_SECONDS):
            await connection.execute("ROLLBACK")
    except BaseException as error:
        _discard(connection)
        if not isinstance(error, _ERRORS):
            raise


def _discard(connection: Any) -> None:
    with contextlib.suppress(*_ERRORS):  # one that has closed is back in the pool already
        connection.terminate()


def _ours(error: Exception) -> StoreDown:
    if getattr(error, "sqlstate", "").startswith(_ABOUT_VALUES):
        return StoreRefused(f"PostgreSQL refuses a value: {error.args[0]}")  # its detail would quote the row
    return StoreDown("PostgreSQL does not answer" if isinstance(error, TimeoutError) else f"PostgreSQL: {error!r}")
