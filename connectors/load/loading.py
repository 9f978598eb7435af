"""One attempt at a load. The SQL node's execution gives it a transaction, `before`, and the rules for failures."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.file_patterns import select_own
from batonflow.connectors.load.converting import Conversion, Converted
from batonflow.connectors.load.layout import Layout, Source
from batonflow.connectors.load.rejects import SUFFIX, Rejects
from batonflow.connectors.load.sifting import sift
from batonflow.connectors.load.sources import sources_in
from batonflow.connectors.load.sources.archives import naming
from batonflow.connectors.load.sources.query import Query
from batonflow.connectors.load.targets import target_for
from batonflow.connectors.load.targets.base import Piece, Target
from batonflow.connectors.load.totals import ControlTotals
from batonflow.connectors.sql.execution import CALLING_VERBS, Execution
from batonflow.connectors.sql.pool import Pool
from batonflow.connectors.sql.session import Session
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.load import LoadInputs
from batonflow.schemas.nodes.sql import SqlInputs
from batonflow.schemas.sentences import say

PROGRESS_SECONDS = 2.0
_SAVEPOINT = "batonflow_load"
_Ready = tuple[Converted, Any]  # with the rows in the form that the target sends


class Load(Execution):
    """A thread reads and checks each batch while the database takes the one before."""

    def __init__(self, task: Task[LoadInputs], pool: Pool, source: Pool | None) -> None:
        self._load = inputs = task.inputs
        super().__init__(task, pool, SqlInputs(connection=inputs.connection, sql=inputs.before, writes=True))
        for statement in self._statements:
            if statement.may_commit and self._dialect.ddl_commits and statement.verb not in CALLING_VERBS:
                raise BadInput(
                    say(
                        "this database commits at {verb}, so a failed load could not undo `before`. Use DELETE, "
                        "or run it in a SQL node",
                        verb=statement.verb.upper(),
                    )
                )
        if inputs.mode == "upsert" and not inputs.key_names():
            raise BadInput(say("the mode `upsert` needs `key`"))
        if source:
            Query(task, source)  # a wrong one is refused before anything runs
        self._source = source
        self._paths: list[str] = []
        self._rejects = Rejects(task)
        self._is_loading = False
        self._share_read: float | None = None

    async def _find_files(self) -> None:
        found = await asyncio.to_thread(select_own, self._task, self._load.file)
        self._paths = [file.path for file in found.files if found.single or not file.name.endswith(SUFFIX)]
        if not self._paths:
            raise TaskFailed(say("no file matches {file}", file=self._load.file), "file_not_found")

    async def _run_statements(self, session: Session) -> dict[str, int]:
        if not self._source:
            await self._find_files()
        await super()._run_statements(session)
        self._partly_committed |= self._task.in_doubt
        self._is_loading = True
        began_at_s = time.monotonic()
        target = target_for(session, self._load)
        layout = Layout(await target.describe(), self._load)
        if self._load.max_rejected and target.survives_refusals:
            await target.savepoint(_SAVEPOINT)
            try:
                totals = await self._send(layout, target, sifting=False)
            except Exception as error:
                await target.undo_refusal(error, _SAVEPOINT)
                self._notices.add("The database refused a row. Starting again, to find each such row")
                totals = await self._send(layout, target, sifting=True)
        else:
            totals = await self._send(layout, target, sifting=False)
        self._rejects.check_not_all(totals.rows)
        totals.check()
        stored = self._count_stored(totals.rows, target)
        aside = f", and set {self._rejects.count:,} aside in {self._rejects.name}" if self._rejects.count else ""
        seconds = time.monotonic() - began_at_s
        self._notices.add(f"Sent {totals.rows:,} rows to {self._load.table} in {seconds:.1f} s{aside}")
        return {"rows": stored, "rejected": self._rejects.count}

    def _count_stored(self, sent: int, target: Target) -> int:
        if not target.uncounted:
            return sent
        counted = max(sent - target.uncounted, 0)
        shortfall = say(
            "{table} counts {counted} of the {sent} rows as stored. A trigger, rule or conflict clause may have "
            "dropped the others, or put them elsewhere",
            table=self._load.table,
            counted=counted,
            sent=sent,
        )
        if self._load.has_control_totals():
            raise BadInput(
                say(
                    "{shortfall}, so `expect_rows` and `expect_sum` cannot be checked. If that is meant, check the "
                    "totals in a SQL node instead",
                    shortfall=shortfall,
                )
            )
        self._notices.add(shortfall)
        return sent if target.may_store_uncounted else counted

    async def _send(self, layout: Layout, target: Target, *, sifting: bool) -> ControlTotals:
        """Read the source from its start."""
        self._rejects.clear()
        totals = ControlTotals(layout)
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._rejects.close)
            if self._source:
                sources = iter([await stack.enter_async_context(Query(self._task, self._source).opened(layout))])
            else:
                sources = self._files(layout)

            def prepare(batch: Converted) -> Any:
                if sifting or not len(batch.lines):
                    return None
                totals.add(batch.stored, len(batch.lines))
                return target.encode(batch.stored)

            ready = ((batch, prepare(batch)) for batch in self._convert(sources, layout, target))
            batches = await stack.enter_async_context(contextlib.aclosing(self._read_ahead(ready)))
            if sifting:
                await sift((batch async for batch, _ in batches), target, totals, self._rejects)
            else:
                await target.load(
                    Piece(list(each.stored), data, each.place, each.lines) async for each, data in batches
                )
        return totals

    def _files(self, layout: Layout) -> Iterator[Source]:
        for number, path in enumerate(self._paths):
            name = path.removeprefix(self._task.folder().as_posix() + "/")
            with naming(name):
                file = self._task.open_to_send(path)
            with file:
                size = max(file.seek(0, 2), 1)
                for source in sources_in(name, file, layout, self._notices.add):
                    self._notices.add(f"Reading {source.name}")
                    source.batches = self._measured(source.batches, lambda: number + file.tell() / size)  # noqa: B023
                    yield source

    def _measured(self, batches: Iterator[Any], files_read: Callable[[], float]) -> Iterator[Any]:
        for batch in batches:
            self._share_read = files_read() / len(self._paths)
            yield batch

    def _convert(self, sources: Iterator[Source], layout: Layout, target: Target) -> Iterator[Converted]:
        first = None
        for source in sources:
            first = first if first and first.fields else source  # an empty file has none
            with naming(source.name):
                if source.fields and source.fields.keys() != first.fields.keys():
                    raise BadInput(say("its columns are not those of {name}", name=first.name))
                yield from Conversion(source, layout, target, self._notices.add).batches()

    async def _read_ahead(self, ready: Generator[_Ready, None, None]) -> AsyncGenerator[_Ready, None]:
        thread = ThreadPoolExecutor(1, "load")
        rows, reported_at_s = 0, time.monotonic()
        try:
            coming = thread.submit(next, ready, None)
            while found := await asyncio.wrap_future(coming):
                coming = thread.submit(next, ready, None)
                batch = found[0]
                if batch.rejected:
                    await self._rejects.add(batch.rejected, batch.merged)
                if len(batch.lines):
                    yield found
                rows += len(batch.lines)
                if time.monotonic() - reported_at_s >= PROGRESS_SECONDS:
                    share = f" ({self._share_read:.0%})" if self._share_read and self._share_read < 1 else ""
                    self._notices.add(f"{rows:,} rows so far{share}")
                    reported_at_s = time.monotonic()
        finally:
            thread.submit(ready.close)
            thread.shutdown(wait=False)

    def _failure(self, error: Exception) -> Exception:
        if isinstance(error, TaskFailed) and not self._partly_committed:
            return error
        failure = super()._failure(error)
        if isinstance(failure, TaskFailed) and self._is_loading:
            failure.code = "load_failed"
        return failure

    def _message(self, error: Exception) -> str:
        is_ours = self._is_loading and isinstance(error, BadInput | TaskFailed)
        return str(error) if is_ours else super()._message(error)
