import datetime
import functools
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, BinaryIO

import xlsxwriter  # type: ignore[import-untyped]

from batonflow.connectors.sql.session import Row
from batonflow.schemas.errors import BadInput
from batonflow.schemas.values import as_text, normalise

MAX_ROWS, MAX_CELL_LENGTH, MAX_DIGITS = 1_048_576, 32_767, 15
_FIRST_YEAR = 1901  # Excel's calendar is wrong before March 1900


class XlsxFile:
    """Write rows as a workbook, with no formulas and no lost digits."""

    def __init__(self, file: BinaryIO, private_folder: Path) -> None:
        """XlsxWriter opens its temporary files again by name, so they lie where no script can replace them."""
        self._book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": private_folder, "use_zip64": True})
        self._sheet = self._book.add_worksheet()
        self._format = functools.cache(lambda pattern: self._book.add_format({"num_format": pattern}))
        self._row = 0

    def write(self, rows: Sequence[Row]) -> None:
        if self._row + len(rows) > MAX_ROWS:
            raise BadInput(f"a sheet holds at most {MAX_ROWS:,} rows, with its header. Export to .csv")
        if not self._row:
            self._sheet.set_column(0, len(rows[0]) - 1, 20)  # a date too wide for its column shows as ####
        for row in rows:
            for column, cell in enumerate(row):
                if cell is not None:
                    self._write_cell(column, cell)
            self._row += 1

    def finish(self) -> None:
        self._book.close()

    def discard(self) -> None:
        self._sheet._opt_close()

    def _write_cell(self, column: int, cell: Any) -> None:
        if isinstance(cell, str):
            self._write_text(column, cell)
        elif isinstance(cell, bool):
            self._sheet.write_boolean(self._row, column, cell)
        elif isinstance(cell, int | float | Decimal):
            self._write_number(column, cell)
        elif isinstance(cell, datetime.date) and (pattern := _date_pattern(cell)):
            self._sheet.write_datetime(self._row, column, cell, self._format(pattern))
        else:
            self._write_text(column, as_text(normalise(cell)))

    def _write_number(self, column: int, number: int | float | Decimal) -> None:
        text = str(number) if isinstance(number, int) else format(Decimal(str(number)), "f")
        whole, _, places = text.lstrip("-").partition(".")
        if not whole.isdecimal() or len((whole + places.rstrip("0")).lstrip("0")) > MAX_DIGITS or len(places) > 30:
            self._write_text(column, text)
        else:
            pattern = "0." + "0" * len(places) if places else "0"
            self._sheet.write_number(self._row, column, number, self._format(pattern))

    def _write_text(self, column: int, text: str) -> None:
        if len(text) > MAX_CELL_LENGTH:
            raise BadInput(
                f"row {self._row} has text past the {MAX_CELL_LENGTH:,} characters of a cell. Export to .csv"
            )
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would copy it into the sheet as XML
            self._sheet.write_rich_string(self._row, column, text[:1], text[1:2], text[2:])
        else:
            self._sheet.write_string(self._row, column, text)


def _date_pattern(moment: datetime.date) -> str | None:
    """None for what a cell cannot hold whole."""
    if moment.year < _FIRST_YEAR:
        return None
    if not isinstance(moment, datetime.datetime):
        return "yyyy-mm-dd"
    if moment.tzinfo or moment.microsecond % 1000:
        return None
    return "yyyy-mm-dd hh:mm:ss.000" if moment.microsecond else "yyyy-mm-dd hh:mm:ss"
