"""From a source's batches to rows that are ready to store, and those that are not."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import UNSET

from batonflow.connectors.load.batches import Array, Batch, Cells, is_among, texts
from batonflow.connectors.load.checking import Checker, cleaned
from batonflow.connectors.load.cut_ends import looks_cut
from batonflow.connectors.load.headers import may_be_header, without_headers
from batonflow.connectors.load.layout import Column, Layout, Source
from batonflow.connectors.load.spelling import Numbers
from batonflow.connectors.load.targets.base import Target
from batonflow.connectors.load.total_rows import FileSums, looks_like_totals, subtotals
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.schemas.values import as_text

_LONGEST_SHOWN = 200
_ROWS_COMPARED = 1000  # with a last row that may be cut


class Rejected(NamedTuple):
    """A row that cannot be loaded."""

    place: str  # the file's name, and "line" or "row"
    line: int
    column: str
    value: str | None
    cause: str
    cells: Cells

    def sentence(self) -> str:
        if not self.column:
            return say("{place} {line}: {cause}", place=self.place, line=self.line, cause=self.cause)
        return say(
            "{place} {line}, column {column}: {cause}",
            place=self.place,
            line=self.line,
            column=self.column,
            cause=_must_be(self.value, self.cause),
        )


def _must_be(value: str | None, wanted: str) -> str:
    # Whole or not at all: the executor could not mask half of a secret.
    shown = "an empty value" if not value else f'"{value}"' if len(value) <= _LONGEST_SHOWN else "a long value"
    return say("{shown} must be {wanted}", shown=shown, wanted=wanted)


@dataclass
class Converted:
    """One batch, as it will be stored."""

    place: str
    stored: dict[Column, Array]  # in the table's order
    rows: Batch  # the same rows, as the source has them
    rejected: list[Rejected]
    merged: Mapping[int, int]  # the source's

    @property
    def lines(self) -> Array:
        return self.rows.lines

    def __getitem__(self, part: slice) -> "Converted":
        stored = {column: each[part] for column, each in self.stored.items()}
        return Converted(self.place, stored, self.rows[part], [], self.merged)


class Conversion:
    """Of one source."""

    def __init__(self, source: Source, layout: Layout, target: Target, note: Callable[[str], None]) -> None:
        if source.fields:
            layout.check_complete(source.fields)
        self._source = source
        self._layout = layout
        self._inputs = inputs = layout.inputs
        self._note = note
        self._place = f"{source.name}, {source.unit}"
        self._numbers = Numbers(source.point or inputs.decimal or "", source.likely_point)
        self._checkers = {
            column: Checker(column, target, self._numbers, inputs.date_format, source)
            for column in (*source.fields, *layout.constants)
        }
        self._constants = {column: self._constant(column) for column in layout.constants}
        checks_end = inputs.skip_last is None and not source.typed
        self._sums = FileSums(source.fields, self._numbers) if checks_end else None
        self._last_field = texts([])  # of the rows that were converted last

    def _constant(self, column: Column) -> str | None:
        value = self._layout.constants[column]
        try:
            if value is None and column.required:
                raise BadInput(say("filled in, as the column takes no null"))
            return self._checkers[column].stored(value)
        except BadInput as wanted:
            raise BadInput(
                say(
                    "`values`, column {column}: {wanted}",
                    column=column.name,
                    wanted=_must_be(as_text(value), str(wanted)),
                )
            ) from None

    def batches(self) -> Iterator[Converted]:
        """The last rows are held back until it is known that they are the last."""
        held: deque[Batch] = deque()
        at_end = 1 if self._sums else self._inputs.skip_last or 0
        source = self._source
        header_rows = self._inputs.header_rows
        for batch in source.batches if source.typed else without_headers(source.batches, source.header, header_rows):
            if len(batch):
                held.append(batch)
            while held and sum(map(len, held)) - len(held[0]) >= at_end:
                yield self._convert(held.popleft())
        if not held:
            if not (source.header or self._inputs.allow_empty or self._inputs.expect_rows is not UNSET):
                raise BadInput(say("it is empty, as after a failed transfer. If it may be, set `allow_empty`"))
            return
        last = held[0]
        if (kept := sum(map(len, held)) - at_end) > 0:
            self._learn(last)
            yield self._convert(last.first(kept))
        if self._sums:
            try:
                is_totals = self._sums.are_in(last.row(-1))
            except BadInput as doubt:
                raise BadInput(
                    say("{unit} {line}: {doubt}", unit=self._source.unit, line=last.line(-1), doubt=doubt)
                ) from None
            if is_totals:
                self._note(f"{self._place} {last.line(-1)} has the file's totals. They are right, and are left out")
            else:
                self._check_not_cut(last)
                yield self._convert(last.where(is_among(last.lines, [last.line(-1)])))

    def _check_not_cut(self, last: Batch) -> None:
        if (line := last.line(-1)) != self._source.open_line() or line in last.faults:
            return
        value, above = last.row(-1)[-1] or "", self._last_field[-_ROWS_COMPARED:].to_pylist()
        if value != (self._inputs.null or None) and looks_cut(value, above):
            raise BadInput(
                say(
                    "line {line} has no line end, and its last field is shorter than those above, so the file may be "
                    "cut short. If it is whole, set `skip_last` to 0",
                    line=line,
                )
            )

    def _learn(self, batch: Batch) -> None:
        numbers = ((column, at) for column, at in self._source.fields.items() if column.is_number)
        self._numbers.learn((batch.columns[at], "integer" not in column.type.kind) for column, at in numbers)

    def _convert(self, batch: Batch) -> Converted:
        self._learn(batch)
        problems = {line: ("", None, cause) for line, cause in (self._strays(batch) | batch.faults).items()}
        stored = {}
        for column in self._layout.columns:
            if column in self._constants:
                stored[column] = pa.repeat(pa.scalar(self._constants[column], pa.string()), len(batch))
            elif (at := self._source.fields.get(column)) is not None:
                cells = cleaned(batch.columns[at], self._inputs.null, self._inputs.trim)
                stored[column], bad = self._checkers[column].check(cells)
                if bad:
                    is_bad = pc.is_in(cells, texts(list(bad)))
                    found = zip(batch.lines.filter(is_bad).to_pylist(), cells.filter(is_bad).to_pylist(), strict=True)
                    for line, value in found:
                        if line not in problems:
                            problems[line] = self._title(column, at), value, bad[value]
                        elif problems[line][2] == may_be_header():  # or it is data, and the value is the cause
                            either = say("{wanted}, or {other}", wanted=bad[value], other=may_be_header())
                            problems[line] = self._title(column, at), value, either
        self._last_field, rejected = batch.columns[-1], []
        if problems:
            is_bad = is_among(batch.lines, problems)
            aside, is_good = batch.where(is_bad), pc.invert(is_bad)
            rows = zip(aside.lines.to_pylist(), *(cells.to_pylist() for cells in aside.columns), strict=True)
            rejected = [Rejected(self._place, line, *problems[line], cells) for line, *cells in rows]
            batch, stored = batch.where(is_good), {column: cells.filter(is_good) for column, cells in stored.items()}
        if self._sums:
            self._sums.add(stored, batch)
            self._sums.add_rejected(row.cells for row in rejected if row.cause != looks_like_totals())
        return Converted(self._place, stored, batch, rejected, self._source.merged)

    def _title(self, column: Column, at: int) -> str:
        name = (self._source.header[at] or "").strip() if self._source.header else ""
        return column.name if name.lower() in ("", column.name.lower()) else f"{column.name} ({name})"

    def _strays(self, batch: Batch) -> dict[int, str]:
        """Rows that have a value under no header, and subtotals."""
        faults = {}
        for at in self._layout.unnamed(self._source):
            for line in batch.lines.filter(pc.match_substring_regex(batch.columns[at], r"\S")).to_pylist():
                faults[line] = say(
                    "field {at} has a value but no header. Set `columns` to say which to load", at=at + 1
                )
        if self._inputs.skip_last != 0 and not self._source.typed:
            faults |= dict.fromkeys(subtotals(batch), looks_like_totals())
        return faults
