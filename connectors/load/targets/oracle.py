"""Oracle takes each batch as bound arrays. Its direct path would commit by itself."""

from collections.abc import AsyncIterator
from typing import Any

from batonflow.connectors.load.layout import Column
from batonflow.connectors.load.targets.base import Piece, Target, only

# A duplicate, nulls, values that do not fit, a check and foreign keys. A trigger's own errors start at 20000.
_OF_A_ROW = {1, 1400, 1407, 1438, 12899, 2290, 2291, 2292, *range(20_000, 21_000)}


class OracleTarget(Target):
    async def load(self, pieces: AsyncIterator[Piece]) -> None:
        await self.begin_parts([])
        await super().load(pieces)

    async def begin_parts(self, columns: list[Column]) -> None:
        self._seen: set[tuple[Any, ...]] = set()

    async def load_part(self, piece: Piece) -> None:
        await super().load(only(piece))

    async def end_parts(self) -> None:
        """The keys were checked as they came."""

    async def release(self, savepoint: str) -> None:
        """Oracle has no such statement."""

    def _is_about_a_row(self, error: Exception) -> bool:
        return bool(self._session.refused(error)) and error.args[0].code in _OF_A_ROW

    async def _upsert(self, columns: list[Column], pieces: AsyncIterator[Piece]) -> None:
        """Row by row, since creating a temporary table would commit."""
        row = ", ".join(f":{number} {self._quoted(column.name)}" for number, column in enumerate(columns, 1))
        others = self._pairs([column for column in columns if column not in self._keys], "t.")
        sql = (
            f"merge into {self._table} t using (select {row} from dual) s "
            f"on ({self._pairs(self._keys, 't.', ' and ')}) "
            f"{others and f'when matched then update set {others} '}"
            f"when not matched then insert ({self._list(columns)}) values ({self._list(columns, 's.')})"
        )
        await self._send(sql, self._with_distinct_keys(pieces, [columns.index(key) for key in self._keys]))

    async def _with_distinct_keys(self, pieces: AsyncIterator[Piece], positions: list[int]) -> AsyncIterator[Piece]:
        async for piece in pieces:
            new = set()
            for row in piece.data:
                if (key := tuple(row[at].value for at in positions)) in self._seen or key in new:
                    raise self._repeated_key(key)
                new.add(key)
            yield piece
            self._seen |= new  # only now have they been written

    def _refused_row(self, error: Exception) -> int:
        return int(self._session.rows_written())
