"""Control totals, and the rows in which a file gives totals of its own."""

import contextlib
import decimal
import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import UNSET

from batonflow.connectors.load.batches import Array, Batch, Cells, is_blank
from batonflow.connectors.load.layout import Column, Layout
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
_EXACT = decimal.Context(prec=3000, traps=[])


class ControlTotals:
    """What has been loaded, and what the node expects."""

    def __init__(self, layout: Layout) -> None:
        self.rows = 0
        self._inputs = inputs = layout.inputs
        if inputs.expect_sum == {}:
            raise BadInput(say('`expect_sum` came out empty. Write it as {"amount": ${total}}'))
        self._expected = {layout.column(name, "`expect_sum`"): sum for name, sum in (inputs.expect_sum or {}).items()}
        self._sums = dict.fromkeys(self._expected, Decimal(0))

    def add(self, stored: Mapping[Column, Array], rows: int) -> None:
        self.rows += rows
        for column, so_far in self._sums.items():
            if column not in stored:
                raise BadInput(say("`expect_sum` names {column}, which is not loaded", column=column.name))
            self._sums[column] = _EXACT.add(so_far, _exact_sum(stored[column]))

    def check(self) -> None:
        if self._inputs.expect_rows is not UNSET and self.rows != self._inputs.expect_rows:
            raise BadInput(
                say(
                    "there are {rows} rows to load, but `expect_rows` is {expect_rows}",
                    rows=self.rows,
                    expect_rows=self._inputs.expect_rows,
                )
            )
        for column, expected in self._expected.items():
            if (found := self._sums[column]) != expected:
                raise BadInput(
                    say(
                        "{column} adds up to {found}, but `expect_sum` is {expected}",
                        column=column.name,
                        found=f"{found.normalize(_EXACT):f}",
                        expected=f"{expected:f}",
                    )
                )


def _exact_sum(cells: Array) -> Decimal:
    if not pc.match_substring_regex(cells, r"^-?\d{1,20}(\.\d{1,10})?$").false_count:
        return Decimal(pc.sum(cells.cast(pa.decimal128(30, 10))).as_py() or 0)
    with decimal.localcontext(_EXACT):
        return sum((Decimal(cell) for cell in cells.drop_null().to_pylist()), Decimal(0))


def subtotals(batch: Batch) -> Iterator[int]:
    """The lines that have a label of totals, and otherwise only numbers and gaps."""
    if not any(cells.null_count for cells in batch.columns):
        return
    leading = pc.coalesce(*batch.columns[:3]) if batch.columns[0].null_count else batch.columns[0]
    labelled = batch.where(pc.match_substring_regex(leading, f"{LABEL}|{_GROUP_LABEL}"))
    for index in range(len(labelled)):
        row = labelled.row(index)
        label, *rest = (cell for cell in row if cell and not is_blank(cell))
        has_gap = rest and len(rest) + 1 < len(row)
        if (has_gap or re.match(LABEL, label)) and not any(re.search(r"[^\W\d]", cell) for cell in rest):
            yield labelled.line(index)


class FileSums:
    """Rough sums of a file's columns, by which its totals row is known."""

    def __init__(self, fields: Mapping[Column, int], numbers: Numbers) -> None:
        self._fields = fields
        self._numbers = numbers
        self._sums = {column: 0.0 for column in fields if column.is_number}
        self._rows = 0

    def add(self, stored: Mapping[Column, Array], rows: int) -> None:
        self._rows += rows
        for column in self._sums:
            with contextlib.suppress(pa.ArrowInvalid):  # money in the database's own spelling
                self._sums[column] += pc.sum(stored[column].cast(pa.float64())).as_py() or 0

    def are_in(self, row: Cells) -> bool:
        """Whether the file's last row is its totals. Raises BadInput if it may be that, or a note, or data."""
        filled = {at: cell for at, cell in enumerate(row) if cell and not is_blank(cell)}
        numbers = {at: number for at, cell in filled.items() if (number := self._number(cell)) is not None}
        words = [cell for at, cell in filled.items() if at not in numbers]
        summed = {at: self._sums[column] for column, at in self._fields.items() if column in self._sums}
        agree = [math.isclose(numbers[at], sum, rel_tol=1e-12) for at, sum in summed.items() if at in numbers]
        is_labelled = any(re.match(LABEL, word) for word in words)
        if is_labelled and len(words) == 1 and agree and all(agree):
            return True
        is_unlabelled = not words and 0 not in filled and self._rows > 1 and agree and all(agree)
        # Under an unknown label, the sums must be too long to agree by chance, as 1 + 2 and 3 do.
        is_trailer = (
            self._rows > 1
            and all(agree)
            and any(len(f"{abs(numbers[at]):.15g}".replace(".", "").strip("0")) > 2 for at in summed if at in numbers)
            and (len(filled) < len(row) or any(numbers[at] == self._rows for at in numbers if at not in summed))
        )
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
