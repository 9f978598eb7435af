import asyncio
import itertools
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from batonflow.connectors.base import OutcomeLost, Task, TaskFailed
from batonflow.connectors.sql.arguments import converted, parameter_types
from batonflow.connectors.sql.export import Export
from batonflow.connectors.sql.pool import Pool, cause_of
from batonflow.connectors.sql.results import Rows, collect
from batonflow.connectors.sql.session import WRITES_HINT, Mode, Session
from batonflow.engine.sql.binding import batch_values, list_sizes, look_up, render, with_names
from batonflow.engine.sql.statements import Statement, split_statements
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_LOG_BYTES
from batonflow.schemas.nodes.sql import SqlInputs

BATCH_ROWS = 2000
_WRITE_VERBS = ("insert", "update", "delete", "merge", "replace")
CALLING_VERBS = ("call", "do", "exec", "execute", "begin", "declare")


class Execution:
    """One attempt at a SQL node: its statements, its commit, and what is known when something breaks."""

    def __init__(self, task: Task[Any], pool: Pool, inputs: SqlInputs | None = None) -> None:
        """`inputs` are those of the SQL that another type of node runs, which may be none."""
        statements_optional = inputs is not None
        inputs, assignment = inputs or task.inputs, task.assignment
        self._task = task
        self._inputs = inputs
        self._pool = pool
        self._dialect = pool.sessions.dialect
        self._mode: Mode = "read" if inputs.safe_to_repeat() else "autocommit" if inputs.autocommit else "write"
        plain = {**(assignment.variables or {}), "run": assignment.run, **(inputs.params or {})}
        self._scope = assignment.secrets | plain if assignment.secrets else plain
        is_empty = statements_optional and not inputs.sql
        found = () if is_empty else split_statements(inputs.sql, self._dialect, inputs.autocommit)
        self._statements = [with_names(statement, plain, self._dialect) for statement in found]
        self._check()
        self._export = (
            Export(task.folder() / inputs.file, inputs, task.check_path, task.settings.private_folder())
            if inputs.file is not None
            else None
        )
        self._notices = Notices(task.log)
        self._current: Statement | None = None
        self._written = 0
        self._wrote = False  # a statement that changes rows has finished
        self._partly_committed = False
        self._called = False  # a procedure may do what no rollback undoes, such as send a mail

    def _check(self) -> None:
        if self._inputs.rows is not None and self._inputs.file is not None:
            raise BadInput("`rows` and `file` cannot be used together")
        for statement in self._statements:
            if self._mode == "read" and not statement.is_query:
                raise BadInput(f"the statement at line {statement.line} is not a plain select. {WRITES_HINT}")
        if self._inputs.rows is not None and self._statements[-1].copy_data is not None:
            raise BadInput("COPY takes the lines that follow it. To load `rows`, write an insert")
        # A missing value is found before anything runs, since some statements cannot be rolled back.
        for statement in self._statements[: None if self._inputs.rows is None else -1]:
            self._values(statement)

    @property
    def ends_with_query(self) -> bool:
        return bool(self._statements) and self._statements[-1].is_query

    def bound_values(self) -> tuple[dict[str, Any], list[dict[str, Any]] | None]:
        """By name, what the statements would bind: those that run once, and the last one for each of `rows`."""
        once, batch = self._statements, None
        if self._inputs.rows is not None:
            *once, last = once
            paths = [parameter.path for parameter in last.parameters]
            batch = [dict(zip(paths, row, strict=True)) for row in batch_values(last, self._inputs.rows, self._scope)]
        return {each.path: look_up(each.path, self._scope) for one in once for each in one.parameters}, batch

    async def run(self) -> Any:
        try:
            session = await self._pool.begin(self._mode, self._task.assignment.run.get("timezone") or "UTC")
        except Exception as error:
            raise TaskFailed(self._message(error), "connection_failed") from None
        except asyncio.CancelledError:
            self._task.rolled_back = True  # no statement was sent
            raise
        session.on_notice = self._notices.add
        healthy = False
        try:
            await session.check_files()
            result = await self._work(session)
            healthy = True
            return result
        except BaseException as error:
            healthy = await self._stop(session)
            self._partly_committed |= session.kept_work
            self._task.in_doubt |= session.kept_work
            await self._notices.flush()
            if isinstance(error, Exception):
                raise self._failure(error) from None
            self._task.in_doubt |= not healthy
            self._task.rolled_back = self._mode == "write" and not (self._task.in_doubt or self._called)
            raise
        finally:
            self._pool.release(session, healthy=healthy)
            if self._export:
                self._export.close()

    async def _run_statements(self, session: Session) -> Any:
        result = None
        for number, statement in enumerate(self._statements, 1):
            self._current = statement
            self._called |= statement.verb in CALLING_VERBS or (statement.is_query and self._inputs.writes)
            self._called |= statement.verb == "copy" and statement.copy_data is None  # to a file or a program
            if statement.may_commit or self._mode == "autocommit":
                self._task.in_doubt = True
                self._partly_committed |= self._wrote
            is_last = number == len(self._statements)
            if is_last and self._inputs.rows is not None:
                result = await self._run_batch(session, statement, self._inputs.rows)
            else:
                result = await self._run_once(session, statement, is_last)
            self._wrote |= self._written > 0 or statement.verb in CALLING_VERBS
        self._current = None
        return result

    async def _work(self, session: Session) -> Any:
        result = await self._run_statements(session)
        await self._notices.flush()
        if self._mode == "read":
            await session.abort()
        else:
            self._task.in_doubt = True
            await session.commit()
            self._partly_committed = True
        await self._notices.flush()  # those of deferred triggers
        # Nothing is awaited from here on, so a commit that is known is also reported.
        if self._export:
            self._export.publish()
        self._task.in_doubt = False
        return result

    def _values(self, statement: Statement) -> list[Any]:
        return [look_up(parameter.path, self._scope) for parameter in statement.parameters]

    async def _bound(self, session: Session, statement: Statement) -> tuple[str, list[Any]]:
        """Prepare the statement, and give its text and arguments for the driver."""
        values = self._values(statement)
        sql = render(statement, list_sizes(statement, values, self._dialect), self._dialect)
        types = await parameter_types(session, statement, sql, [values])
        return sql, converted(session, statement, types, values)

    async def _run_once(self, session: Session, statement: Statement, is_last: bool) -> Any:
        columns, count = await session.execute(statement, *await self._bound(session, statement))
        if columns is None:
            self._written += count
            if is_last and self._export:
                raise BadInput("`file` is set, but the last statement returns no rows")
            if is_last and self._inputs.set_variables and not statement.is_query:
                self._partly_committed |= self._task.in_doubt
                raise BadInput("`set_variables` is set, but the last statement returns no columns")
            return self._written
        if not is_last:
            while columns is not None:
                skipped = await Rows(session, columns).drain()
                self._written += skipped if statement.verb in _WRITE_VERBS else 0
                columns = await session.next_result()
            return None
        try:
            return await self._last_result(session, statement, columns)
        except BadInput:  # the statement ran, and only its rows are unusable
            self._partly_committed |= self._task.in_doubt
            raise

    async def _last_result(self, session: Session, statement: Statement, columns: list[str]) -> Any:
        """A procedure may return several sets of rows, and which is the last is known only once it has been read."""
        while True:
            rows = Rows(session, columns, self._inputs.limit)
            result = unusable = None
            try:
                result = await self._deliver(rows)
            except BadInput as error:
                if statement.is_query:
                    raise
                unusable = error
            if self._mode == "read" and not rows.exhausted:
                return result
            await rows.drain()  # `limit` cuts the result, never the work
            if (following := await session.next_result()) is None:
                if unusable:
                    raise unusable
                return result
            columns = following
            if self._export:
                await self._export.discard()

    async def _deliver(self, rows: Rows) -> Any:
        if self._export:
            await self._export.write(rows)
            return rows.count
        maps = await collect(rows, self._inputs.shape)
        if self._inputs.shape == "rows":
            return maps
        if self._inputs.set_variables:
            self._task.outputs = maps[0] if maps else dict.fromkeys(rows.columns)
        if not maps:
            return None
        return maps[0] if self._inputs.shape == "row" else maps[0][rows.columns[0]]

    async def _run_batch(self, session: Session, statement: Statement, rows: Sequence[Any]) -> int:
        number = 0
        every = batch_values(statement, rows, self._scope)
        for sizes, alike in itertools.groupby(every, lambda values: list_sizes(statement, values, self._dialect)):
            sql = render(statement, sizes, self._dialect)
            while batch := list(itertools.islice(alike, BATCH_ROWS)):
                types = await parameter_types(session, statement, sql, batch)
                arguments = []
                for values in batch:
                    number += 1
                    try:
                        arguments.append(converted(session, statement, types, values))
                    except BadInput as error:
                        raise BadInput(f"in row {number} of `rows`, {error}") from None
                self._partly_committed |= self._task.in_doubt  # each row may commit by itself
                self._written += await session.execute_many(statement, sql, arguments)
        return self._written

    async def _stop(self, session: Session) -> bool:
        """Whether the database confirmed that the work has stopped."""
        self._task.outputs = None
        try:
            async with asyncio.timeout(self._pool.connection.timeout):
                await session.abort()
        except Exception:
            return False
        else:
            return True
        finally:
            if self._export:
                await self._export.discard()

    def _failure(self, error: Exception) -> Exception:
        message = self._message(error)
        if self._partly_committed:
            return OutcomeLost(f"{message}. Earlier work may have been committed, so check it before a retry")
        if self._task.in_doubt and not (isinstance(error, BadInput) or self._pool.sessions.refused(error)):
            return OutcomeLost(f"{message}. It is not known whether the work was committed")
        self._task.in_doubt = False
        return TaskFailed(message, "sql_failed")

    def _message(self, error: Exception) -> str:
        place = f", statement at line {self._current.line}" if self._current and len(self._statements) > 1 else ""
        return f'connection "{self._inputs.connection}"{place}: {cause_of(error, self._pool.connection)}'


class Notices:
    """Carry a database's notices and warnings to the node's log while its statement is still running."""

    def __init__(self, log: Callable[[str], Awaitable[None]]) -> None:
        self._log = log
        self._loop = asyncio.get_running_loop()
        self._lines: deque[str] = deque()
        self._size = 0
        self._writing: asyncio.Task[None] | None = None

    def add(self, text: str) -> None:
        """May be called from a driver's thread."""
        if self._size <= MAX_LOG_BYTES:  # the log keeps no more
            self._size += len(text) + 1
            self._lines.append(text + "\n")
            self._loop.call_soon_threadsafe(self._start)

    async def flush(self) -> None:
        """Waits only if there is something to write."""
        self._start()
        if self._writing:
            await asyncio.shield(self._writing)

    def _start(self) -> None:
        if self._lines and self._writing is None:
            self._writing = self._loop.create_task(self._write())

    async def _write(self) -> None:
        try:
            while self._lines:
                await self._log(self._lines.popleft())
        finally:
            self._writing = None
