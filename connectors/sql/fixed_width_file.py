from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from batonflow.connectors.sql.session import Row
from batonflow.connectors.sql.text_file import TextFile, texts_by_column
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.sql import SqlInputs
from batonflow.schemas.sentences import say


class FixedWidthFile(TextFile):
    """Write each value padded with blanks to its column's width: numbers to the right, and the rest to the left."""

    def __init__(self, path: Path, inputs: SqlInputs, columns: list[str]) -> None:
        self._columns = columns
        self._widths = inputs.widths or []
        self._in_bytes = inputs.widths_in == "bytes"
        self._has_header = inputs.header
        encoding = inputs.encoding or "utf-8"
        self._lines = 0
        if len(self._widths) != len(columns):
            raise BadInput(
                say(
                    "`widths` has {given} numbers, but the query has {wanted} columns",
                    given=len(self._widths),
                    wanted=len(columns),
                )
            )
        if self._in_bytes and len(" ".encode(encoding)) != 1:
            raise BadInput(say("widths in bytes need an encoding such as gbk or utf-8, in which a blank is one byte"))
        super().__init__(path, encoding, inputs.line_ending)

    def _write(self, rows: Sequence[Row]) -> None:
        columns = texts_by_column(rows, guarded=False)
        for row, texts in zip(rows, zip(*columns, strict=True), strict=True):
            self._lines += 1
            self._file.write("".join(map(self._padded, row, texts, self._widths, self._columns)) + self._ending)

    def _padded(self, cell: Any, text: str, width: int, column: str) -> str:
        size = len(text.encode(self._encoding)) if self._in_bytes else len(text)
        if size > width and self._has_header and self._lines == 1:
            raise BadInput(
                say(
                    "the name {column} does not fit a width of {width}. Shorten it with AS, or set `header` to false",
                    column=column,
                    width=width,
                )
            )
        if size > width:
            raise BadInput(
                say(
                    "line {line}, column {column}: the value needs a width of {size}, and has {width}",
                    line=self._lines,
                    column=column,
                    size=size,
                    width=width,
                )
            )
        if "\n" in text or "\r" in text:
            raise BadInput(
                say(
                    "line {line}, column {column}: a fixed-width file cannot hold a line break",
                    line=self._lines,
                    column=column,
                )
            )
        blanks = " " * (width - size)
        return blanks + text if type(cell) in (int, float, Decimal) else text + blanks
