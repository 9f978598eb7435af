import csv
import datetime
import operator
import re
import shutil
import uuid
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from batonflow.connectors.sql.session import Row
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import as_text, normalise

_FORMULA_START = r"(?:[\t\r]|[ \n]*[=+\-@])"
_FORMULA = re.compile(rf"(?!-\d+(?:\.\d+)?\Z){_FORMULA_START}")  # a negative number is harmless
_ANY_FORMULA = re.compile(rf"\0{_FORMULA_START}")
_WRITTEN_AS_IS = {int, datetime.date, datetime.datetime, datetime.time, uuid.UUID}


class CsvFile:
    """Write rows as CSV that a spreadsheet will not take for formulas."""

    def __init__(self, path: Path, encoding: str) -> None:
        self._path = path
        self._unmarked = not encoding
        self._open(encoding or "utf-8")

    def _open(self, encoding: str) -> None:
        self._file = self._path.open("w", encoding=encoding, newline="")
        self._writer = csv.writer(self._file)

    def _mark(self) -> None:
        """Without a byte-order mark Excel reads UTF-8 as the local code page. An ASCII file needs none."""
        self._file.close()
        earlier = self._path.replace(self._path.with_suffix(".ascii"))
        self._open("utf-8-sig")
        with earlier.open(encoding="ascii", newline="") as written:
            shutil.copyfileobj(written, self._file)
        earlier.unlink()
        self._unmarked = False

    def write(self, rows: Sequence[Row]) -> None:
        columns = [_column(list(map(operator.itemgetter(at), rows))) for at in range(len(rows[0]))]
        everything = "".join(map("".join, columns))
        if self._unmarked and not everything.isascii():
            self._mark()
        lines = zip(*columns, strict=True)
        try:
            if len(columns) == 1 or any(special in everything for special in ',"\r\n'):
                self._writer.writerows(lines)
            else:  # with nothing to quote, joining is much faster
                self._file.write("\r\n".join(map(",".join, lines)) + "\r\n")
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise BadInput(f"{character!r} cannot be written in {error.encoding}. Choose another `encoding`") from None

    def finish(self) -> None:
        self._file.close()

    discard = finish


def _column(cells: Sequence[Any]) -> Sequence[str]:
    """Checking a whole column at once keeps the usual case out of Python's loops."""
    kinds = set(map(type, cells))
    if kinds <= {int, float}:  # several times faster than str(), with the same digits
        numbers = msgspec.json.encode(cells).decode()
        if "e" not in numbers and "null" not in numbers:
            return numbers[1:-1].split(",")
    if type(None) in kinds:
        kinds.remove(type(None))
        cells = ["" if cell is None else cell for cell in cells]
    if kinds == {str} and not _ANY_FORMULA.search("\0" + "\0".join(cells)):
        return cells
    if kinds <= _WRITTEN_AS_IS | {Decimal, float}:
        texts = list(map(str, cells))
        if kinds <= _WRITTEN_AS_IS or "e" not in "".join(texts).lower():
            return texts
    return [_cell(cell) for cell in cells]


def _cell(cell: Any) -> str:
    if type(cell) in _WRITTEN_AS_IS:
        return str(cell)
    if isinstance(cell, Decimal | float):
        return format(Decimal(str(cell)), "f")
    text = as_text(normalise(cell))
    return "'" + text if _FORMULA.match(text) else text
