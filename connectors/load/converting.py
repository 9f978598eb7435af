"""From a source's batches to rows that are ready to store, and those that are not."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from batonflow.connectors.load.batches import Array, Batch, Cells, is_among, texts
from batonflow.connectors.load.checking import Checker, cleaned
from batonflow.connectors.load.headers import without_headers
from batonflow.connectors.load.layout import Column, Layout, Source
from batonflow.connectors.load.spelling import Numbers
from batonflow.connectors.load.targets.base import Target
from batonflow.connectors.load.totals import FileSums, subtotals
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.schemas.values import as_text

_LONGEST_SHOWN = 200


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
    lines: Array
    rejected: list[Rejected]


class Conversion:
    """Of one source."""

    def __init__(self, source: Source, layout: Layout, target: Target, note: Callable[[str], None]) -> None:
        layout.check_complete(source.fields)
        self._source = source
        self._layout = layout
        self._inputs = inputs = layout.inputs
        self._note = note
        self._place = f"{source.name}, {source.unit}"
        self._numbers = Numbers(source.point or inputs.decimal or "", source.likely_point)
        self._checkers = {
            column: Checker(column, target, self._numbers, inputs.date_format, source.typed)
            for column in (*source.fields, *layout.constants)
        }
        self._constants = {column: self._constant(column) for column in layout.constants}
        self._sums = FileSums(source.fields, self._numbers) if inputs.skip_last is None and not source.typed else None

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
        for batch in source.batches if source.typed else without_headers(source.batches, source.header):
            if len(batch):
                held.append(batch)
            while held and sum(map(len, held)) - len(held[0]) >= at_end:
                yield self._convert(held.popleft())
        if not held:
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
                yield self._convert(last.where(is_among(last.lines, [last.line(-1)])))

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
                        problems.setdefault(line, (self._title(column, at), value, bad[value]))
        lines, rejected = batch.lines, []
        if problems:
            is_bad = is_among(lines, problems)
            aside, is_good = batch.where(is_bad), pc.invert(is_bad)
            rows = zip(aside.lines.to_pylist(), *(cells.to_pylist() for cells in aside.columns), strict=True)
            rejected = [Rejected(self._place, line, *problems[line], cells) for line, *cells in rows]
            lines, stored = lines.filter(is_good), {column: cells.filter(is_good) for column, cells in stored.items()}
        if self._sums:
            self._sums.add(stored, len(lines))
        return Converted(self._place, stored, lines, rejected)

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
            for line in subtotals(batch):
                faults[line] = say(
                    "it looks like totals. Set `skip_last` to the number of rows to leave out at the end, or "
                    "to 0 to load it"
                )
        return faults
