"""Control totals."""

import decimal
from collections.abc import Mapping
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import UNSET

from batonflow.connectors.load.batches import Array
from batonflow.connectors.load.layout import Column, Layout
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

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
