"""SQLite takes each batch through one prepared insert."""

import re
import sqlite3
from collections.abc import AsyncIterator, Mapping
from typing import Any

import pyarrow as pa

from batonflow.connectors.load.batches import Array
from batonflow.connectors.load.layout import Column
from batonflow.connectors.load.targets.base import Piece, Target
from batonflow.connectors.sql.sqlite import storable


class SqliteTarget(Target):
    counts_rows = True
    stage = "temp.batonflow_stage"
    _written = 0

    async def _columns(self) -> list[Column]:
        types = await self._session.columns(self._name)
        schema = self._name.schema and self._quoted(self._name.schema) + "."
        _, rows = (
            await self._query(f"pragma {schema}table_info({self._quoted(self._name.name)})") if types else ([], [])
        )
        if types:
            await self._read_definition(schema)
        # Declared sizes mean nothing here, and an INTEGER PRIMARY KEY fills itself in.
        return [
            Column(
                name,
                types[name.lower()],
                "datetime" if declared.lower().startswith(("datetime", "timestamp")) else "",
                required=bool(required) and not (key and declared.lower() == "integer"),
            )
            for _, name, declared, required, _, key in rows
        ]

    async def _read_definition(self, schema: str) -> None:
        name = self._name.name.replace("'", "''")
        _, found = await self._query(
            f"select type, sql from {schema}sqlite_master where name = '{name}' collate nocase and type != 'trigger'"
        )
        kind, sql = found[0] if found else ("table", "")
        self._replaces = bool(re.search(r"(?i)\bon\s+conflict\s+replace\b", sql))
        self.may_store_uncounted = kind == "view" or self._replaces

    async def _append(self, table: str, columns: list[Column], pieces: AsyncIterator[Piece]) -> None:
        """A row that replaces another is counted as written, so only the table's size shows that one was lost."""
        if not (self._replaces and table == self._table and self._inputs.has_control_totals()):
            return await super()._append(table, columns, pieces)
        due = await self._table_size() - self._written
        await super()._append(table, columns, pieces)
        self.uncounted += max(due + self._written - await self._table_size(), 0)
        return None

    async def _table_size(self) -> int:
        _, [(size,)] = await self._query(f"select count(*) from {self._table}")
        return int(size)

    def encode(self, stored: Mapping[Column, Array]) -> list[list[Any]]:
        return [self._arguments(cells, column) for column, cells in stored.items()]

    def _arguments(self, cells: Array, column: Column) -> list[Any]:
        if column.type.kind in ("text", "unknown", "date"):
            return list(cells.to_pylist())
        if column.type.kind == "sqlite integer":
            try:
                return list(cells.cast(pa.int64()).to_pylist())
            except pa.ArrowInvalid:  # beyond 64 bits, and kept as a float
                pass
        return list(map(storable, super()._arguments(cells, column)))

    async def _send(self, sql: str, pieces: AsyncIterator[Piece]) -> None:
        async for piece in pieces:
            self._untaken = iter(range(len(piece.lines)))
            self._size = len(piece.lines)
            rows = (row for _, row in zip(self._untaken, zip(*piece.data, strict=True), strict=True))
            with self._blaming(piece):
                written = await self._session.insert_all(sql, rows)
            self._written += written
            self.uncounted += self._size - written

    def _is_about_a_row(self, error: Exception) -> bool:
        return isinstance(error, sqlite3.IntegrityError)

    def _refused_row(self, error: Exception) -> int:
        return next(self._untaken, self._size) - 1
