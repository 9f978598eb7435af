"""What delimited and fixed-width exports share: the file, and each value's text."""

import datetime
import gzip
import io
import operator
import re
import uuid
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, TextIO

import msgspec

from batonflow.connectors.held_paths import no_follow
from batonflow.connectors.sql.session import Row
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import as_text, normalise

_FORMULA_START = r"(?:[\t\r]|[ \n]*[=+\-@])"
_FORMULA = re.compile(rf"(?!-\d+(?:\.\d+)?\Z){_FORMULA_START}")  # a negative number is harmless
_ANY_FORMULA = re.compile(rf"\0{_FORMULA_START}")
_WRITTEN_AS_IS = {int, datetime.date, datetime.datetime, datetime.time, uuid.UUID}


class TextFile:
    """Lines of text in an encoding, compressed if the name ends in .gz."""

    def __init__(self, path: Path, encoding: str, line_ending: str) -> None:
        self._ending = "\n" if line_ending == "lf" else "\r\n"
        self._encoding = encoding
        self._rows_written = 0
        self._file = open_text(path, "wt", encoding)

    def write(self, rows: Sequence[Row]) -> None:
        try:
            self._write(rows)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            cause = f"{character!r} cannot be written in {self._encoding}. Choose another `encoding`"
            raise BadInput(self._place_of(character, rows) + cause) from None
        self._rows_written += len(rows)

    def _place_of(self, character: str, rows: Sequence[Row]) -> str:
        """Empty if it is the delimiter."""
        for number, row in enumerate(rows, self._rows_written + 1):
            for at, cell in enumerate(row, 1):
                if character in _cell(cell, guarded=False):
                    return f"row {number} of the file, column {at}: "
        return ""

    def _write(self, rows: Sequence[Row]) -> None:
        raise NotImplementedError

    def finish(self) -> None:
        self._file.close()

    discard = finish


def open_text(path: Path, mode: Literal["rt", "wt"], encoding: str) -> TextIO:
    file = open(path, mode[0] + "b", opener=no_follow)  # noqa: SIM115
    if path.suffix.lower() != ".gz":
        return io.TextIOWrapper(file, encoding, newline="")
    packed = gzip.GzipFile(path, mode[0], 6, file)  # gzip's own level, as Python's 9 is far slower for little gain
    packed.myfileobj = file  # type: ignore[assignment]  # so that it closes the file too
    return io.TextIOWrapper(packed, encoding, newline="")


def texts_by_column(rows: Sequence[Row], *, guarded: bool) -> list[Sequence[str]]:
    """Null is empty. If `guarded`, text that a spreadsheet would take for a formula gets an apostrophe."""
    return [_column(list(map(operator.itemgetter(at), rows)), guarded) for at in range(len(rows[0]))]


def _column(cells: Sequence[Any], guarded: bool) -> Sequence[str]:
    """Checking a whole column at once keeps the usual case out of Python's loops."""
    kinds = set(map(type, cells))
    if kinds <= {int, float}:  # several times faster than str(), with the same digits
        numbers = msgspec.json.encode(cells).decode()
        if "e" not in numbers and "null" not in numbers:
            return numbers[1:-1].split(",")
    if type(None) in kinds:
        kinds.remove(type(None))
        cells = ["" if cell is None else cell for cell in cells]
    if kinds == {str} and not (guarded and _ANY_FORMULA.search("\0" + "\0".join(cells))):
        return cells
    if kinds <= _WRITTEN_AS_IS | {Decimal, float}:
        texts = list(map(str, cells))
        if kinds <= _WRITTEN_AS_IS or "e" not in "".join(texts).lower():
            return texts
    return [_cell(cell, guarded) for cell in cells]


def _cell(cell: Any, guarded: bool) -> str:
    if type(cell) in _WRITTEN_AS_IS:
        return str(cell)
    if isinstance(cell, Decimal | float):
        return format(Decimal(str(cell)), "f")
    text = as_text(normalise(cell))
    return "'" + text if guarded and _FORMULA.match(text) else text
