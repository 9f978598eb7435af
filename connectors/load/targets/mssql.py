"""SQL Server takes up to 1,000 rows in each insert, which keeps its constraints and triggers in force."""

import itertools
from collections.abc import AsyncIterator

from batonflow.connectors.load.layout import Column
from batonflow.connectors.load.targets.base import Piece, Target

_MOST_ROWS, _MOST_VALUES = 1000, 2000  # the driver's time grows with the square of a statement's values


class MssqlTarget(Target):
    takes_plain_text = False  # its code page may lack a character
    survives_refusals = False  # the session has XACT_ABORT on
    stage = "#batonflow_stage"

    async def _append(self, table: str, columns: list[Column], pieces: AsyncIterator[Piece]) -> None:
        at_once = max(1, min(_MOST_ROWS, _MOST_VALUES // len(columns)))
        async for piece in pieces:
            for start in range(0, len(piece.data), at_once):
                rows = piece.data[start : start + at_once]
                markers = map(self._session.dialect.marker.format, itertools.count(1))
                values = ", ".join(f"({', '.join(itertools.islice(markers, len(columns)))})" for _ in rows)
                with self._blaming(piece._replace(lines=piece.lines[start : start + at_once])):
                    sql = f"insert into {table} ({self._list(columns)}) values {values}"
                    await self._execute(sql, list(itertools.chain(*rows)))

    def _create_stage(self, stage: str, names: str) -> str:
        none = f"select {names} from {self._table} where 1 = 0"
        return f"select * into {stage} from ({none} union all {none}) s"  # a union drops IDENTITY

    def _first(self, selected: str) -> str:
        return f"select top 1 {selected}"

    def _update(self, columns: list[Column], matches: str) -> str:
        return f"update t set {self._pairs(columns)} from {self._table} t join {self.stage} s on {matches}"
