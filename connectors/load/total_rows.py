"""The rows in which a file gives totals of its own."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from batonflow.connectors.load.batches import Array, Batch, Cells, is_blank
from batonflow.connectors.load.layout import Column
from batonflow.connectors.load.spelling import Numbers
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

LABEL = (
    r"(?i)^\s*((grand |sub[- ]?|sous-)?total[se]?|total g[ée]n[ée]ral|totaal|sum"
    r"|(gesamt|zwischen)?summe|gesamt(ergebnis)?|(本[页頁日月])?(合|总|總|小|共|累)\s*(计|計)|汇总)\s*[:：]?\s*$"
)
_GROUP_LABEL = r"\S( total|\s*(汇总|小计|合计))\s*$"  # as Excel's Subtotal command writes: North Total
_ROW_COUNT = re.compile(r"(?i)\s*(\(\d+ (rows?|行).*\)|\d+ rows? selected\.?|共\s*\d+\s*[条笔行].*)\s*")
_SIGNATURE = re.compile(r"\s*[^\W\d][^\d:：]{0,30}(：|:(\s|$))")  # such as "Checked by: Li"
LEADING = 3  # the fields in which the label of a subtotal may be
LABEL_STARTS = ("grand", "sub", "sous", "tota", "sum", "gesamt", "zwischen", *"本合总總小共累汇")


def looks_like_totals() -> str:
    return say(
        "it looks like totals. Set `skip_last` to the number of rows to leave out at the end, or to 0 to load it"
    )


def subtotals(batch: Batch) -> Iterator[int]:
    """The lines that have a label of totals, and otherwise only numbers and gaps."""
    if not any(cells.null_count for cells in batch.columns):
        return
    leading = pc.coalesce(*batch.columns[:LEADING]) if batch.columns[0].null_count else batch.columns[0]
    labelled = batch.where(pc.match_substring_regex(leading, f"{LABEL}|{_GROUP_LABEL}"))
    for index in range(len(labelled)):
        row = labelled.row(index)
        label, *rest = (cell for cell in row if cell and not is_blank(cell))
        has_gap = rest and len(rest) + 1 < len(row)
        if (has_gap or re.match(LABEL, label)) and not any(re.search(r"[^\W\d]", cell) for cell in rest):
            yield labelled.line(index)


@dataclass
class _Sum:
    """Of one field, so far."""

    is_text: bool  # its numbers may be codes
    total: float = 0.0
    least: float = math.inf
    most: float = -math.inf

    def add(self, numbers: Array) -> None:
        if numbers.null_count < len(numbers):
            ends = pc.min_max(numbers).as_py()
            self.total += pc.sum(numbers).as_py()
            self.least, self.most = min(self.least, ends["min"]), max(self.most, ends["max"])

    def agrees(self, number: float) -> bool:
        return math.isclose(number, self.total, rel_tol=1e-12)

    def stands_out(self) -> bool:
        return not self.least <= self.total <= self.most

    def counts(self, rows: int) -> bool:
        return self.most - self.least + 1 == rows and self.total == (self.least + self.most) * rows / 2

    def is_long(self) -> bool:
        """Too long to be met by chance, as 1 + 2 is."""
        return len(f"{abs(self.total):.12g}".replace(".", "").strip("0")) > 2


class FileSums:
    """Rough sums of a file's columns, by which its totals row is known."""

    def __init__(self, fields: Mapping[Column, int], numbers: Numbers) -> None:
        self._fields = {column: at for column, at in fields.items() if column.is_number or column.is_text}
        self._numbers = numbers
        self._sums = {at: _Sum(column.is_text) for column, at in self._fields.items()}
        self._with_gaps: set[int] = set()
        self._rows = 0

    def add(self, stored: Mapping[Column, Array], rows: Batch) -> None:
        self._rows += len(rows)
        self._with_gaps.update(at for at, cells in enumerate(rows.columns) if cells.null_count)
        for column, at in self._fields.items():
            try:
                if at in self._sums:
                    self._sums[at].add(stored[column].cast(pa.float64()))
            except pa.ArrowInvalid:  # words, or money in the database's own spelling
                if column.is_text:
                    del self._sums[at]

    def add_rejected(self, rows: Iterable[Cells]) -> None:
        """Whoever wrote the totals counted these too."""
        for row in rows:
            for at, sum in self._sums.items():
                if math.isfinite(number := self._number(row[at] or "") or 0):
                    sum.total += number

    def are_in(self, row: Cells) -> bool:
        """Whether the file's last row is its totals. Raises BadInput if it may be that, or a note, or data."""
        filled = {at: cell for at, cell in enumerate(row) if cell and not is_blank(cell)}
        numbers = {at: number for at, cell in filled.items() if (number := self._number(cell)) is not None}
        words = [cell for at, cell in filled.items() if at not in numbers]
        summed = [(self._sums[at], number) for at, number in numbers.items() if at in self._sums]
        agree = [sum.agrees(number) for sum, number in summed if sum.agrees(number) or not sum.is_text]
        is_labelled = any(re.match(LABEL, word) for word in words)
        if is_labelled and len(words) == 1 and agree and all(agree):
            return True
        is_unlabelled = not words and 0 not in filled and self._rows > 1 and agree and all(agree)
        is_trailer = self._has_sums(summed, has_new_gap=len(self._with_gaps.union(filled)) < len(row))
        is_note = not numbers and self._is_note(filled, len(row))
        is_doubtful = is_unlabelled or is_trailer or is_note
        if is_doubtful or (is_labelled and (len(words) == 1 or re.match(LABEL, row[0] or ""))):
            raise BadInput(
                say(
                    "it may be a note, or totals that could not be confirmed. Set `skip_last` to the number "
                    "of rows to leave out at the end, or to 0 to load it"
                )
            )
        return False

    def _has_sums(self, summed: list[tuple[_Sum, float]], has_new_gap: bool) -> bool:
        """Whatever the row's label. The easier a sum is met by chance, the more the row must differ from data."""
        met = [sum for sum, number in summed if number and sum.agrees(number)]
        all_are_met = all(sum.agrees(number) or number == self._rows for sum, number in summed)
        if self._rows < 2:
            return has_new_gap and all_are_met and any(sum.is_long() for sum in met)
        if any(sum.is_long() and (has_new_gap or sum.stands_out()) for sum in met):
            return True
        if any(sum.counts(self._rows) and number in (sum.most + 1, sum.total) for sum, number in summed):
            return False  # it has an id
        return bool(met) if has_new_gap else all_are_met and any(sum.stands_out() for sum in met)

    def _is_note(self, words: Mapping[int, str], width: int) -> bool:
        if list(words) == [0]:
            is_sentence = width > 2 and self._rows and re.search(r"[\s:：]", words[0].strip())
            return bool(is_sentence or _ROW_COUNT.fullmatch(words[0]))
        return bool(self._rows) and 1 < len(words) < width and all(map(_SIGNATURE.match, words.values()))

    def _number(self, cell: str) -> float | None:
        try:
            return float(self._numbers.read(cell))
        except (BadInput, ValueError):
            return None
