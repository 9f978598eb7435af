"""Rows held by column, as text."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc

from batonflow.schemas.sentences import say

Array = Any  # Arrow's. Cells are always text or null
Cells = Sequence[str | None]
CHUNK_SIZE = 512 * 1024  # decoding this much holds the GIL for a few milliseconds
_CELLS_AT_ONCE = 50_000


@dataclass
class Batch:
    """Some rows of a source."""

    columns: list[Array]
    lines: Array  # where each row begins in its file
    faults: dict[int, str] = field(default_factory=dict)  # by line: why a row cannot be loaded

    def __len__(self) -> int:
        return len(self.lines)

    def row(self, index: int) -> list[str | None]:
        return [column[index].as_py() for column in self.columns]

    def line(self, index: int) -> int:
        return int(self.lines[index].as_py())

    def where(self, kept: Array) -> Self:
        lines = self.lines.filter(kept)
        left = set(lines.to_pylist()) if self.faults else ()
        faults = {line: cause for line, cause in self.faults.items() if line in left}
        return type(self)([column.filter(kept) for column in self.columns], lines, faults)

    def __getitem__(self, part: slice) -> Self:
        """Of a batch that has no faults."""
        return type(self)([column[part] for column in self.columns], self.lines[part])

    def first(self, count: int) -> Self:
        return self.where(pc.less(pa.arange(0, len(self)), count))

    def without_empty_rows(self) -> Self:
        filled = []
        for column in self.columns:
            if column.null_count < len(column):
                filled.append(pc.and_not(pc.greater(pc.binary_length(column), 0), pc.utf8_is_space(column)))
                if pc.all(filled[-1], skip_nulls=False).as_py():
                    return self
        return self.where(reduce(pc.or_kleene, filled, is_among(self.lines, self.faults)))


def texts(cells: Iterable[str | None]) -> Array:
    return pa.array(cells, pa.string())


def is_among(lines: Array, wanted: Iterable[int]) -> Array:
    return pc.is_in(lines, pa.array(list(wanted), pa.int64()))


def holds_any(cells: Array, characters: bytes) -> bool:
    """One search of the whole column's memory. It may also see cells that were sliced off."""
    data = bytes(cells.buffers()[2] or b"")
    return any(character in data for character in characters)


def null_where(cells: Array, found: Array) -> Array:
    return pc.if_else(found, None, cells) if found.true_count else cells


def joined(cells: Array, between: str | bytes) -> bytes:
    """No cell may be null."""
    whole = pa.ListArray.from_arrays([0, len(cells)], cells)
    return bytes(pc.binary_join(whole, between)[0].as_buffer())


def is_blank(cell: str | None) -> bool:
    return not cell or cell.isspace()


def batches_of(records: Iterable[tuple[int, Cells, str]], width: int) -> Iterator[Batch]:
    """From rows that were read one at a time, each with its line and any fault."""
    rows: list[Cells] = []
    lines: list[int] = []
    faults: dict[int, str] = {}

    def batch() -> Batch:
        return Batch(list(map(texts, zip(*rows, strict=True))), pa.array(lines, pa.int64()), faults)

    for line, cells, fault in records:
        if len(cells) != width:
            if all(map(is_blank, cells)):
                continue
            if len(cells) < width or not all(map(is_blank, cells[width:])):
                fault = say(
                    "it has {cells} fields, and {width} are expected. Check `delimiter`, `skip` and `skip_last`",
                    cells=len(cells),
                    width=width,
                )
            cells = [*cells[:width], *[None] * (width - len(cells))]
        if fault:
            faults[line] = fault
        rows.append(cells)
        lines.append(line)
        if len(rows) * width >= _CELLS_AT_ONCE:
            yield batch()
            rows, lines, faults = [], [], {}
    if rows:
        yield batch()
