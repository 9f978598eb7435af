"""Read a statement's rows a batch at a time, and shape them into a node's result."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from batonflow.connectors.sql.session import Row, Session
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_RESULT_BYTES, MIB
from batonflow.schemas.values import decode_json, encode_json, normalise

_FIRST_BATCH, _LARGEST_BATCH, _BATCH_BYTES = 16, 5000, 2 * MIB


class Rows:
    """A statement's rows, up to `limit`, in batches sized by how wide the rows have been."""

    def __init__(self, session: Session, columns: list[str], limit: int | None = None) -> None:
        self.session = session
        self.columns = columns
        self.count = 0
        self._limit = limit
        self._batch_size = _FIRST_BATCH
        self.exhausted = False

    async def next_batch(self) -> Sequence[Row]:
        """Empty at the end."""
        if self.exhausted or self.count == self._limit:
            return []
        # One more than the limit shows whether the database has finished, which spares stopping it.
        wanted = min(self._batch_size, self._limit - self.count + 1) if self._limit else self._batch_size
        batch = await self._fetch(wanted)
        batch = batch[: self._limit - self.count] if self._limit else batch
        self.count += len(batch)
        return batch

    async def drain(self) -> int:
        """Let the statement run to its end. Returns how many rows were passed over."""
        skipped = 0
        while not self.exhausted:
            skipped += len(await self._fetch(self._batch_size))
        return skipped

    async def _fetch(self, wanted: int) -> Sequence[Row]:
        batch = await self.session.fetch(wanted)
        self.exhausted = len(batch) < wanted
        sample = batch[:: len(batch) // 8 + 1]
        widest = max(
            (sum(len(cell) if isinstance(cell, str | bytes) else 16 for cell in row) for row in sample), default=0
        )
        self._batch_size = max(1, min(_LARGEST_BATCH, self._batch_size * 8, _BATCH_BYTES // (widest + 1)))
        return batch


async def collect(rows: Rows, shape: str) -> list[dict[str, Any]]:
    """The rows as maps, having checked that they fit the shape and the size of a result."""
    if shape == "value" and len(rows.columns) != 1:
        raise BadInput(f"the shape `value` needs one column, but there are {len(rows.columns)}. Use the shape `row`")
    if repeated := [name for name, count in Counter(rows.columns).items() if count > 1]:
        raise BadInput(f"more than one column is named {repeated[0]}. Give each its own name with AS")
    json_names = [rows.columns[position] for position in rows.session.json_columns()]
    collected: list[dict[str, Any]] = []
    size = 0
    while batch := await rows.next_batch():
        if shape != "rows" and rows.count > 1:
            raise BadInput(
                f"the shape `{shape}` needs at most one row, but there are more. Use `rows`, or set `limit` to 1"
            )
        maps = [_as_map(rows.columns, row, json_names) for row in batch]
        size += len(encode_json(maps))
        if size > MAX_RESULT_BYTES:
            raise BadInput(
                f"the rows come to more than {MAX_RESULT_BYTES // MIB} MiB, the limit for a node's result. "
                "Set `file` to stream them to a CSV or xlsx file"
            )
        collected += maps
    return collected


def _as_map(columns: list[str], row: Row, json_names: list[str]) -> dict[str, Any]:
    cells = dict(zip(columns, row, strict=True))
    for name in json_names:
        cells[name] = cells[name] and decode_json(cells[name])
    for name, cell in cells.items():
        try:
            cells[name] = normalise(cell)
        except BadInput as error:
            raise BadInput(f"column {name}: {error}. Cast it to text") from None
    return cells
