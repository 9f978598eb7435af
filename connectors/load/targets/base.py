"""What a load needs from a database, and how it is done with plain SQL."""

import contextlib
import dataclasses
import datetime
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow.compute as pc

from batonflow.connectors.load.batches import Array, holds_any, joined
from batonflow.connectors.load.layout import Column
from batonflow.connectors.sql.session import Executed, Row, Session
from batonflow.engine.sql.binding import fold_name
from batonflow.engine.sql.conversion import convert
from batonflow.engine.sql.statements import Parameter, Statement
from batonflow.engine.sql.targets import Table
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.load import LoadInputs
from batonflow.schemas.sentences import say
from batonflow.schemas.values import as_text, decode_json, normalise

_NAME = r'"[^"]+"|`[^`]+`|\[[^]]+]|[\w$#-]+'
_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"}


class Piece(NamedTuple):
    """Rows to write, and where they came from."""

    columns: list[Column]
    data: Any
    place: str
    lines: Array


class RowRefused(BadInput):
    """The database will not take one of the rows that it was sent."""

    cause = ""


class Target:
    """One table, within the load's transaction. `value_of`, `text_of` and `encode` are called from a thread."""

    takes_plain_text = True  # any text that is short enough and has no NUL
    takes_offsets = False
    is_in_jobs_zone = True
    survives_refusals = True  # its transaction does
    counts_rows = False  # its count of written rows leaves out those that a trigger or rule dropped
    may_store_uncounted = False  # as a view's trigger does, so a row that is not counted may still be there
    stage = "batonflow_stage"  # the temporary table of an upsert

    def __init__(self, session: Session, inputs: LoadInputs) -> None:
        self._session: Any = session
        self._inputs = inputs
        self._keys: list[Column] = []
        self.uncounted = 0  # rows that were sent, and that the database does not say it has stored
        self._uncounted_at: dict[str, int] = {}  # by savepoint
        self._sent_keys = f"{self.stage}_keys"
        if not re.fullmatch(rf"(?:{_NAME})(?:\.(?:{_NAME})){{0,2}}", inputs.table):
            raise BadInput(
                say('`table` must be a name such as trade, books.trade or "Trade", and not {table}', table=inputs.table)
            )
        parts = [
            part[1:-1] if part[0] in '"`[' else fold_name(part, session.dialect)
            for part in re.findall(_NAME, inputs.table)
        ]
        self._name = Table(".".join(parts[:-1]), parts[-1])
        self._table = ".".join(map(self._quoted, parts))

    async def describe(self) -> list[Column]:
        if not (columns := await self._columns()):
            raise BadInput(
                say(
                    'connection "{connection}" has no table {table}',
                    connection=self._inputs.connection,
                    table=self._inputs.table,
                )
            )
        keys = [name.lower() for name in self._inputs.key_names()]
        if unknown := set(keys) - {column.name.lower() for column in columns}:
            raise BadInput(
                say(
                    "`key` names {unknown}, which is no column of {table}",
                    unknown=min(unknown),
                    table=self._inputs.table,
                )
            )
        # A null key would match no row, and be added again by every load.
        columns = [dataclasses.replace(each, required=True) if each.name.lower() in keys else each for each in columns]
        self._keys = [column for column in columns if column.name.lower() in keys]
        return columns

    async def _columns(self) -> list[Column]:
        if not (types := await self._session.columns(self._name)):
            return []
        names, _ = await self._query(f"select * from {self._table} where 1 = 0")
        return [Column(name, types[name.lower()]) for name in names if name.lower() in types]

    def value_of(self, text: str, column: Column) -> Any:
        """The value that a field's text stands for, as a variable would hold it."""
        if column.type.kind == "json":
            with contextlib.suppress(BadInput, ValueError):
                value = decode_json(text)
                return text if isinstance(value, str | list | dict) else value if value is not None else text
        return text

    def text_of(self, value: Any, column: Column) -> str:
        """Convert a value by the SQL node's rules, and give the text that `encode` will be handed."""
        self._session.convert(value, column.type)
        if column.type.kind in ("time", "timestamp", "timestamptz"):  # the session may keep more places than Python
            return as_text(value)
        return plain_text(convert(value, column.type))

    def encode(self, stored: Mapping[Column, Array]) -> Any:
        return list(map(list, zip(*(self._arguments(cells, column) for column, cells in stored.items()), strict=True)))

    def _arguments(self, cells: Array, column: Column) -> list[Any]:
        values = cells.to_pylist()
        converted = {value: self._session.convert(value, column.type) for value in set(values)}
        return list(map(converted.__getitem__, values))

    async def load(self, pieces: AsyncIterator[Piece]) -> None:
        if (first := await anext(pieces, None)) is None:
            return

        async def every() -> AsyncIterator[Piece]:
            yield first
            async for piece in pieces:
                yield piece

        await (
            self._upsert(first.columns, every()) if self._keys else self._append(self._table, first.columns, every())
        )

    async def _append(self, table: str, columns: list[Column], pieces: AsyncIterator[Piece]) -> None:
        markers = ", ".join(self._session.dialect.marker.format(number + 1) for number in range(len(columns)))
        await self._send(f"insert into {table} ({self._list(columns)}) values ({markers})", pieces)

    async def _send(self, sql: str, pieces: AsyncIterator[Piece]) -> None:
        async for piece in pieces:
            with self._blaming(piece):
                await self._session.execute_many(_statement(sql, binds=True), sql, piece.data)

    async def _upsert(self, columns: list[Column], pieces: AsyncIterator[Piece]) -> None:
        """Through a temporary table, so that the rows go in bulk and only `key` decides which are updated."""
        await self._execute(self._create_stage(self.stage, self._list(columns)))
        await self._merge(columns, pieces)
        await self._execute(self._drop_stage.format(self.stage))

    async def _merge(self, columns: list[Column], pieces: AsyncIterator[Piece]) -> None:
        table, stage = self._table, self.stage
        await self._append(stage, columns, pieces)
        await self._staged()
        await self._check_keys(stage)
        matches = self._pairs(self._keys, "t.", " and ")
        pairs = f"{stage} s left join {table} t on {matches}"
        their_key = self._list(self._keys[:1], "t.")
        paired = matched = 0
        if self.counts_rows:
            _, [(paired, matched)] = await self._query(f"select count(*), count({their_key}) from {pairs}")
        if others := [column for column in columns if column not in self._keys]:
            self._note_written(await self._execute(self._update(others, matches)), matched)
        inserted = await self._execute(
            f"insert into {table} ({self._list(columns)}) {self._inserting}select {self._list(columns, 's.')} "
            f"from {pairs} where {their_key} is null"
        )
        self._note_written(inserted, paired - matched)

    def _note_written(self, executed: Executed, due: int) -> None:
        if due:
            self.uncounted += max(due - executed.written, 0)

    async def _check_keys(self, stage: str) -> None:
        keys = self._list(self._keys)
        _, repeated = await self._query(self._first(f"{keys} from {stage} group by {keys} having count(*) > 1"))
        if repeated:
            raise self._repeated_key(repeated[0])

    async def begin_parts(self, columns: list[Column]) -> None:
        """Instead of `load`, rows will come by `load_part`, and some of its calls will be undone."""
        if self._keys:
            for stage, kept in ((self.stage, columns), (self._sent_keys, self._keys)):
                await self._execute(self._drop_stage.format(f"if exists {stage}"))  # MySQL's outlives a rollback
                await self._execute(self._create_stage(stage, self._list(kept)))

    async def load_part(self, piece: Piece) -> None:
        if not self._keys:
            await self._append(self._table, piece.columns, only(piece))
            return
        await self._merge(piece.columns, only(piece))
        await self._execute(f"insert into {self._sent_keys} select {self._list(self._keys)} from {self.stage}")
        await self._execute(self._empty_stage.format(self.stage))

    async def end_parts(self) -> None:
        if self._keys:
            await self._check_keys(self._sent_keys)

    async def savepoint(self, name: str) -> None:
        await self._execute(f"savepoint {name}")
        self._uncounted_at[name] = self.uncounted

    async def release(self, savepoint: str) -> None:
        await self._execute(f"release savepoint {savepoint}")

    async def undo_refusal(self, error: Exception, savepoint: str) -> str:
        """Go back to the savepoint and give the cause, if the database refused a row. Raises any other error again."""
        if not (isinstance(error, RowRefused) or self._is_about_a_row(error)):
            raise error
        try:
            await self._execute(f"rollback to savepoint {savepoint}")
        except Exception:  # a trigger has ended the whole transaction
            raise error from None
        self.uncounted = self._uncounted_at[savepoint]
        return error.cause if isinstance(error, RowRefused) else " ".join(self._session.explain(error).split())

    def _is_about_a_row(self, error: Exception) -> bool:
        """As a duplicate key is, and a full disk or a missing right is not."""
        return False

    _empty_stage = "delete from {}"
    _inserting = ""
    _drop_stage = "drop table {}"

    def _create_stage(self, stage: str, names: str) -> str:
        return f"create temporary table {stage} as select {names} from {self._table} limit 0"

    async def _staged(self) -> None:
        """The temporary table is full."""

    def _first(self, selected: str) -> str:
        return f"select {selected} limit 1"

    def _update(self, columns: list[Column], matches: str) -> str:
        return f"update {self._table} as t set {self._pairs(columns)} from {self.stage} s where {matches}"

    def _repeated_key(self, values: Row) -> BadInput:
        key = ", ".join(f"{each.name} {plain_text(value)}" for each, value in zip(self._keys, values, strict=True))
        return BadInput(say("more than one row has {key}, so it is not clear which to keep. Check `key`", key=key))

    @contextlib.contextmanager
    def _blaming(self, piece: Piece) -> Iterator[None]:
        """Say where in the source the database's refusal arose."""
        try:
            yield
        except Exception as error:
            if not self._session.refused(error):
                raise
            cause = self._session.explain(error)
            raise refusal(piece, self._refused_row(error), cause, self._is_about_a_row(error)) from None

    def _refused_row(self, error: Exception) -> int | None:
        """Its index in the piece, if that is known."""
        return None

    async def _execute(self, sql: str, arguments: Sequence[Any] = ()) -> Executed:
        await self._session.prepare(sql)
        executed: Executed = await self._session.execute(_statement(sql), sql, list(arguments))
        return executed

    async def _query(self, sql: str) -> tuple[list[str], list[Row]]:
        names = (await self._execute(sql)).columns or []
        rows = list(await self._session.fetch(10_000))
        await self._session.next_result()
        return names, rows

    def _quoted(self, name: str) -> str:
        opening, closing = self._session.dialect.quotes
        return str(opening + name.replace(closing, closing * 2) + closing)

    def _list(self, columns: Sequence[Column], prefix: str = "") -> str:
        return ", ".join(prefix + self._quoted(column.name) for column in columns)

    def _pairs(self, columns: Sequence[Column], prefix: str = "", between: str = ", ") -> str:
        return between.join(f"{prefix}{name} = s.{name}" for name in (self._quoted(each.name) for each in columns))


def _statement(sql: str, binds: bool = False) -> Statement:
    verb = sql.split(maxsplit=1)[0]
    return Statement((sql, Parameter("row")) if binds else (sql,), 1, verb, verb == "select", may_commit=False)


async def only(piece: Piece) -> AsyncIterator[Piece]:
    yield piece


def refusal(piece: Piece, index: int | None, cause: str, is_about_a_row: bool) -> BadInput:
    if not is_about_a_row:
        return BadInput(_placed(piece, index, cause))
    refused = RowRefused(_placed(piece, index, cause))
    refused.cause = cause
    return refused


def _placed(piece: Piece, index: int | None, cause: str) -> str:
    index = 0 if len(piece.lines) == 1 else index
    if index is not None and 0 <= index < len(piece.lines):
        return say("{place} {index}: {cause}", place=piece.place, index=piece.lines[index], cause=cause)
    return say(
        "{place}s {lines} to {lines2}: {cause}",
        place=piece.place,
        lines=piece.lines[0],
        lines2=piece.lines[-1],
        cause=cause,
    )


def plain_text(value: Any) -> str:
    if isinstance(value, datetime.date | datetime.time):
        return str(value)
    return value if isinstance(value, str) else as_text(normalise(value))


def tab_separated(stored: Mapping[Column, Array]) -> bytes:
    """The text format that COPY and LOAD DATA share."""
    columns = []
    for cells in stored.values():
        if holds_any(cells, "".join(_ESCAPES).encode()):
            for special, escaped in _ESCAPES.items():
                cells = pc.replace_substring(cells, special, escaped)
        columns.append(cells.fill_null("\\N") if cells.null_count else cells)
    return joined(pc.binary_join_element_wise(*columns, "\t"), "\n") + b"\n"
