"""The rows of a select on another connection."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.load.batches import CHUNK_SIZE, Array, Batch, holds_any, texts
from batonflow.connectors.load.layout import Layout, Source
from batonflow.connectors.load.sources.archives import naming
from batonflow.connectors.load.sources.delimited import parse_chunk
from batonflow.connectors.load.targets.base import plain_text
from batonflow.connectors.sql.execution import Execution
from batonflow.connectors.sql.pool import Pool
from batonflow.connectors.sql.results import Rows
from batonflow.connectors.sql.session import Row
from batonflow.engine.sql.dialects import POSTGRESQL
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.load import LoadInputs
from batonflow.schemas.nodes.sql import SqlInputs
from batonflow.schemas.sentences import say

# PostgreSQL's types whose text in a COPY is what a SQL node would give, but for a boolean's.
_COPIED = "int2 int4 int8 numeric text varchar bpchar name date time timestamp timestamptz bool uuid json jsonb"
_COPY_TEXT = arrow_csv.ParseOptions(delimiter="\t", quote_char=False, ignore_empty_lines=False)
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


class Query(Execution):
    """A read-only SQL node, which hands its rows to the load's thread as they come."""

    def __init__(self, task: Task[LoadInputs], pool: Pool) -> None:
        inputs = SqlInputs(connection=task.inputs.source, sql=task.inputs.query)
        if not inputs.sql or not inputs.safe_to_repeat():
            raise BadInput(say("`query` must be a select"))
        # A task of its own, so that the end of this transaction says nothing of the load's.
        super().__init__(Task(task.assignment, inputs, task.settings), pool)
        self._parts: asyncio.Queue[Any] = asyncio.Queue(2)  # the columns' names, then the rows, then None or an error
        self._flags: list[int] = []

    @contextlib.asynccontextmanager
    async def opened(self, layout: Layout) -> AsyncIterator[Source]:
        loop = asyncio.get_running_loop()
        running = asyncio.create_task(self.run())

        async def next_part() -> Any:
            taking = asyncio.ensure_future(self._parts.get())
            await asyncio.wait([taking, running], return_when=asyncio.FIRST_COMPLETED)
            if not taking.done() and self._parts.empty():
                taking.cancel()
                return running.result()
            return await taking

        try:
            names, name = await next_part(), f'the query on "{self._inputs.connection}"'
            with naming(name):
                fields = layout.fields(names, len(names))
            batches = self._batches(next_part, loop, len(names))
            yield Source(name, fields, batches, names, "row", typed=True, has_flags=True, point=".")
        finally:
            running.cancel()
            await asyncio.wait([running])
            with contextlib.suppress(asyncio.CancelledError, TaskFailed):
                running.result()

    async def _run_once(self, session: Any, statement: Any, is_last: bool) -> None:
        if is_last and self._dialect is POSTGRESQL:
            _, arguments = await self._bound(session, statement)
            types = session.result_types()
            if types and {kind for _, kind in types} <= set(_COPIED.split()):
                self._flags = [at for at, (_, kind) in enumerate(types) if kind == "bool"]
                await self._parts.put([name for name, _ in types])
                return await self._copy(session, await session.with_literals(statement, arguments))
        await super()._run_once(session, statement, is_last)
        return None

    async def _copy(self, session: Any, sql: str) -> None:
        held = bytearray()

        async def take(data: bytes) -> None:
            held.extend(data)
            if len(held) >= CHUNK_SIZE and (end := held.rfind(b"\n") + 1):
                whole = bytes(held[:end])
                del held[:end]
                await self._parts.put(whole)

        await session.copy_out(f"copy ({sql}\n) to stdout (encoding 'utf8')", take)
        if held:
            await self._parts.put(bytes(held))

    async def _deliver(self, rows: Rows) -> None:
        await self._parts.put(rows.columns)
        while batch := await rows.next_batch():
            await self._parts.put(batch)

    def _batches(
        self, next_part: Callable[[], Coroutine[Any, Any, Any]], loop: asyncio.AbstractEventLoop, width: int
    ) -> Iterator[Batch]:
        done = 0
        while part := asyncio.run_coroutine_threadsafe(next_part(), loop).result():
            columns = self._copied(part, width) if isinstance(part, bytes) else _fetched(part)
            yield Batch(columns, pa.arange(done + 1, (done := done + len(columns[0])) + 1))

    def _copied(self, data: bytes, width: int) -> list[Array]:
        if data.startswith(b"\xef\xbb\xbf"):  # a row of nulls first, so that it is not taken for a byte order mark
            return [cells[1:] for cells in self._copied(b"\t".join([b"\\N"] * width) + b"\n" + data, width)]
        columns = parse_chunk(data, width, _COPY_TEXT, "\\N", quoted_null=False)
        for at, cells in enumerate(columns):
            if at in self._flags:
                columns[at] = pc.if_else(pc.equal(cells, "t"), "true", "false")
            elif holds_any(cells, b"\\"):
                columns[at] = texts([cell and re.sub(r"\\(.)", _unescape, cell) for cell in cells.to_pylist()])
        return columns


def _unescape(found: re.Match[str]) -> str:
    return _ESCAPED.get(found[1], found[1])


def _fetched(rows: Sequence[Row]) -> list[Array]:
    return [texts([None if cell is None else plain_text(cell) for cell in cells]) for cells in zip(*rows, strict=True)]
