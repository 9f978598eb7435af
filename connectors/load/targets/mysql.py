"""MySQL and MariaDB take each batch by LOAD DATA LOCAL, or as one insert if the server has that turned off."""

import datetime
import re
from collections.abc import AsyncIterator, Mapping
from typing import Any

from batonflow.connectors.load.batches import Array
from batonflow.connectors.load.layout import Column
from batonflow.connectors.load.targets.base import Piece, Target, plain_text, refusal, tab_separated
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

_ENGINE = """
    select max(if(transactions = 'NO', engine, null))
    from information_schema.tables join information_schema.engines using (engine)
    where table_schema = coalesce(nullif(%s, ''), database()) and table_name = %s
"""
# A null, a duplicate, values that do not fit, foreign keys, a trigger's SIGNAL, a partition, JSON and checks.
_OF_A_ROW = (1048, 1062, 1264, 1265, 1292, 1366, 1406, 1451, 1452, 1644, 1526, 3140, 3819, 4025)
_AT_ROW = re.compile(r" at row (\d+)")


class MysqlTarget(Target):
    _drop_stage = "drop temporary table {}"

    async def _columns(self) -> list[Column]:
        if not (types := await self._session.columns(self._name)):
            return []
        [[self._takes_files]] = await self._session.rows("select @@global.local_infile")
        [[engine]] = await self._session.rows(_ENGINE, *self._name)
        if engine:
            raise BadInput(
                say(
                    "{table} is a {engine} table, in which a failed load could not be undone",
                    table=self._inputs.table,
                    engine=engine,
                )
            )
        self.is_in_jobs_zone = not self._session.time_zone.is_shifted
        return [
            Column(name, types[name.lower()], _text(declared), null == "NO" and "auto_increment" not in extra)
            for name, declared, null, _, _, extra in await self._session.rows(f"show columns from {self._table}")
        ]

    def text_of(self, value: Any, column: Column) -> str:
        [argument] = self._session.time_zone.for_session([self._session.convert(value, column.type)])
        return plain_text(argument.replace(tzinfo=None) if isinstance(argument, datetime.datetime) else argument)

    def encode(self, stored: Mapping[Column, Array]) -> Any:
        return tab_separated(stored) if self._takes_files else super().encode(stored)

    def _arguments(self, cells: Array, column: Column) -> list[Any]:
        return super()._arguments(cells, column) if _decoding(column) else list(cells.to_pylist())

    async def _append(self, table: str, columns: list[Column], pieces: AsyncIterator[Piece]) -> None:
        if not self._takes_files:
            return await super()._append(table, columns, pieces)
        names = [self._quoted(column.name) for column in columns]
        decoded = {at: call.format(f"@v{at}") for at, column in enumerate(columns) if (call := _decoding(column))}
        fields = ", ".join(f"@v{at}" if at in decoded else name for at, name in enumerate(names))
        settings = ", ".join(f"{names[at]} = {call}" for at, call in decoded.items())
        sql = f"load data local infile 'rows' into table {table} character set utf8mb4 ({fields})"
        async for piece in pieces:
            with self._blaming(piece):
                written, warnings = await self._session.load_data(sql + (settings and f" set {settings}"), piece.data)
            # With LOCAL, the server skips or alters a bad row, and only warns.
            if warnings or written != len(piece.lines):
                cause = warnings[0] if warnings else f"the server took only {written} rows"
                raise refusal(piece, self._refused_row(cause), _AT_ROW.sub("", cause), is_about_a_row=True)
        return None

    def _is_about_a_row(self, error: Exception) -> bool:
        return bool(self._session.refused(error)) and error.args[0] in _OF_A_ROW

    def _refused_row(self, error: object) -> int | None:
        row = _AT_ROW.search(str(error))
        return int(row[1]) - 1 if row else None

    def _update(self, columns: list[Column], matches: str) -> str:
        return f"update {self._table} t join {self.stage} s on {matches} set {self._pairs(columns, 't.')}"


def _text(declared: str | bytes) -> str:
    return declared.decode() if isinstance(declared, bytes) else declared


def _decoding(column: Column) -> str:
    """The SQL that makes the column's value of its text, where the text will not do."""
    if column.type.kind == "binary":
        return "from_base64({})"
    return "cast({} as unsigned)" if column.declared.startswith("bit") else ""
