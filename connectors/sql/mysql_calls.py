from collections.abc import Awaitable, Callable

from batonflow.connectors.sql.session import Row
from batonflow.engine.sql.statements import Statement

_CALLING_VERBS = ("call", "execute", "begin", "if", "while")
_DEADLOCK = 1213
_COUNTERS = """
    show session status
    where variable_name in ('Com_commit', 'Com_rollback', 'Handler_write', 'Handler_update', 'Handler_delete')
"""


class CallWatch:
    """A MySQL procedure may commit and then fail. Only what it leaves in the session shows whether it did."""

    def __init__(self, query: Callable[[str], Awaitable[list[Row]]], refused: Callable[[Exception], bool]) -> None:
        self._query = query
        self._refused = refused
        self._before: dict[str, int] | None = None  # the session's counters, while a procedure runs

    async def start(self, statement: Statement) -> None:
        if statement.verb in _CALLING_VERBS:
            await self._query("savepoint batonflow_call")
            self._before = await self._counters()

    def end(self) -> None:
        self._before = None

    async def failed_after_commit(self, *, autocommit: bool) -> bool:
        before, self._before = self._before, None
        if before is None:
            return False
        deadlocked = any(code == _DEADLOCK for _, code, _ in await self._query("show errors"))
        grown = {name for name, count in (await self._counters()).items() if count > before[name]}
        if not grown - {"Com_commit", "Com_rollback"}:
            return False
        if autocommit or "Com_commit" in grown:
            return True
        try:
            await self._query("release savepoint batonflow_call")
        except Exception as error:
            if not self._refused(error):
                raise
            # The transaction has ended: by a rollback, or by the commit that DDL implies.
            return not (deadlocked or "Com_rollback" in grown)
        return False

    async def _counters(self) -> dict[str, int]:
        return {name: int(count) for name, count in await self._query(_COUNTERS)}
