"""Oracle takes each batch as bound arrays. Its direct path would commit by itself."""

from collections.abc import AsyncIterator

from batonflow.connectors.load.layout import Column
from batonflow.connectors.load.targets.base import Piece, Target


class OracleTarget(Target):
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
        seen = set()
        async for piece in pieces:
            for row in piece.data:
                if (key := tuple(row[at].value for at in positions)) in seen:
                    raise self._repeated_key(key)
                seen.add(key)
            yield piece

    def _refused_row(self, error: Exception) -> int:
        return int(self._session.rows_written())
