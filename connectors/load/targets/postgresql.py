"""PostgreSQL takes a whole load as one COPY."""

import contextlib
import re
from collections.abc import AsyncIterator, Mapping
from typing import Any

import asyncpg
import pyarrow as pa

from batonflow.connectors.load.batches import Array
from batonflow.connectors.load.layout import Column
from batonflow.connectors.load.targets.base import Piece, Target, refusal, tab_separated
from batonflow.connectors.sql.postgresql_types import TextType
from batonflow.engine.sql.conversion import convert
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.schemas.values import decode_json, normalise

_COLUMNS = """
    select attname::text, atttypid, format_type(atttypid, atttypmod), attnotnull from pg_attribute
    where attrelid = to_regclass($1) and attnum > 0 and not attisdropped order by attnum
"""
# A trigger may pass rows on to the tables that inherit from this one. Partitions are counted with their parent.
_KIND = "select relkind = 'v', relkind = 'r' and relhassubclass from pg_class where oid = to_regclass($1)"


class PostgresTarget(Target):
    counts_rows = True
    takes_offsets = True
    stage = "pg_temp.batonflow_stage"
    _inserting = "overriding system value "  # as COPY does
    _empty_stage = "truncate {}"

    async def _columns(self) -> list[Column]:
        self._types: dict[str, TextType] = {}
        columns = []
        for name, oid, declared, required in await self._session.link.fetch(_COLUMNS, self._table):
            self._types[name] = await self._session.text_type(oid, declared)
            columns.append(Column(name, self._types[name].column, declared, required))
        if columns:
            self._is_view, has_heirs = await self._session.link.fetchrow(_KIND, self._table)
            self.may_store_uncounted = self._is_view or has_heirs
        return columns

    def value_of(self, text: str, column: Column) -> Any:
        """An array or composite may be JSON, or PostgreSQL's own text."""
        if not (column.type.is_array or column.type.kind == "composite"):
            return super().value_of(text, column)
        with contextlib.suppress(BadInput, ValueError, IndexError, ArithmeticError):
            if text.startswith("{" if column.type.is_array else "("):
                if text.count("{") == text.count("}") or text.endswith(("}", ")")):
                    return normalise(self._types[column.name].read(text))
            elif text.startswith(("[", "{")):
                return decode_json(text)
        raise BadInput(say("JSON, or PostgreSQL's own text for {declared}", declared=column.declared))

    def text_of(self, value: Any, column: Column) -> str:
        if column.type.kind == "json" and value == "null":
            return "null"
        text = self._types[column.name].write(convert(value, column.type))
        if "\0" in text:
            raise BadInput(say("text with no NUL character, which PostgreSQL cannot store"))
        return text

    def encode(self, stored: Mapping[Column, Array]) -> bytes:
        return tab_separated(stored)

    async def _append(self, table: str, columns: list[Column], pieces: AsyncIterator[Piece]) -> None:
        earlier: list[tuple[int, Piece]] = []  # each with the number of rows before it
        sent = 0

        async def data() -> AsyncIterator[bytes]:
            nonlocal sent
            async for piece in pieces:
                earlier.append((sent, piece._replace(data=None, lines=_compact(piece.lines))))
                sent += len(piece.lines)
                yield piece.data

        try:
            sql = f"copy {table} ({self._list(columns)}) from stdin (encoding 'utf8')"
            stored = await self._session.copy_in(sql, data())
        except asyncpg.PostgresError as error:
            place = re.search(r"COPY .*?, \w+ (\d+)(?:, \w+ ([^:]+))?", getattr(error, "context", None) or "")
            found = [each for each in earlier if place and each[0] < int(place[1])]
            if not (place and found and self._session.refused(error)):
                raise
            cause = " ".join(str(error).split()) + (f", in column {place[2]}" if place[2] else "")
            raise refusal(found[-1][1], int(place[1]) - 1 - found[-1][0], cause, self._is_about_a_row(error)) from None
        # COPY counts every row for a view, whatever its trigger does with it.
        self.uncounted += sent if self._is_view and table == self._table else sent - stored

    def _is_about_a_row(self, error: Exception) -> bool:
        # Bad data, a constraint, a view's check, or a trigger's RAISE.
        return isinstance(error, asyncpg.PostgresError) and error.sqlstate.startswith(("22", "23", "44", "P0001"))

    async def _staged(self) -> None:
        await self._execute(f"analyze {self.stage}")


def _compact(lines: Array) -> Array | range:
    """The driver tells of a bad row only at the end, so every row's line is kept until then."""
    first, last = lines[0].as_py(), lines[-1].as_py()
    return range(first, last + 1) if last - first + 1 == len(lines) else lines.cast(pa.uint32())
