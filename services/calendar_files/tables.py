"""Reads a text, CSV or xlsx file: one date a row, with any titles above and remarks beside it."""

import csv
import io
import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from datetime import date
from functools import lru_cache
from itertools import islice, zip_longest
from typing import Literal, NamedTuple

from batonflow.engine.calendars.spellings import MONTH_PATTERN, AmbiguousDate, holds_date, not_a_date, plain, split_date
from batonflow.schemas.calendars import MAX_CALENDAR_DATES
from batonflow.schemas.errors import BadInput, TooLarge
from batonflow.schemas.limits import MIB
from batonflow.schemas.sentences import say
from batonflow.services.calendar_files.statuses import Entry, Meanings, StatusColumns, at_place

MAX_UNPACKED_BYTES = 32 * MIB
MAX_COLUMNS = 256
_SHEET_ROWS = 1_048_576  # all that Excel has
_LONGEST_CELL = 500  # anything longer is a remark
_SAMPLE_ROWS = 200

_DELIMITERS = ",;\t|，；"
_HEADINGS = frozenset({"date", "dates", "day", "holiday date", "trade date", "日期", "休市日期", "交易日期", "交易日"})
_TIME = re.compile(r"[T ]\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?", re.IGNORECASE)
_REMARK = re.compile(r"[ ,;|(:#]|[^\x00-\x7f]")
_MORE_DATES = re.compile(rf"(?:[-~〜至到、和及&+/ ]|to\b|and\b|through\b|until\b|(?:{MONTH_PATTERN})\b)*\d", re.I)
# A title may begin with a year, but no other number: "2027 holidays" is a title, and "2027-01" a mistake.
_MEANT_AS_DATE = re.compile(rf"\W*(?:\d|(?:{MONTH_PATTERN})\b)", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"#.*|\?+|-?inf(?:inity)?|n/?a|na[nt]|null|none|tb[acd]|待定", re.IGNORECASE)
_YEAR = re.compile(r"(?<!\d)(?:19|20|21)\d\d(?!\d)")


class _Row(NamedTuple):
    number: int
    cells: dict[int, str]  # those that are not blank, by column


def text_rows(text: str, order: str | None) -> list[_Row]:
    def dates_found(delimiter: str) -> tuple[int, int, int]:
        cells: list[str] = []
        with suppress(BadInput):
            for row in islice(_split(text, delimiter), _SAMPLE_ROWS):
                cells += (cell for cell in row.cells.values() if _read_cell(cell, order))
        return sum(isinstance(_read_cell(cell, order), date) for cell in cells), len(cells), -sum(map(len, cells))

    # The right delimiter lays bare the most dates, with the least attached: "Jan 4, 2027" is not cut at its comma.
    return list(_split(text, max(_DELIMITERS, key=dates_found)))


def _split(text: str, delimiter: str) -> Iterator[_Row]:
    # Attemper's yyyyMMdd|remark has no quoting, so a quotation mark in a remark must not swallow the next rows.
    quoting: Literal[0, 3] = csv.QUOTE_NONE if delimiter == "|" else csv.QUOTE_MINIMAL
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield from _row_unless_blank(number, cells)
    except csv.Error as error:
        raise BadInput(
            say(
                "row {number}: it is not valid CSV ({error}). Check its quotation marks", number=number + 1, error=error
            )
        ) from None


def _row_unless_blank(number: int, values: Iterable[object]) -> Iterator[_Row]:
    texts = ((column, plain(str(value)).strip("\"' ")) for column, value in enumerate(values) if value is not None)
    cells = {column: text for column, text in islice(texts, MAX_COLUMNS) if text}
    if not cells or _is_comment(next(iter(cells.values()))):
        return
    if number > MAX_CALENDAR_DATES:
        raise TooLarge(say("a calendar file may have at most {most} rows", most=format(MAX_CALENDAR_DATES, ",")))
    yield _Row(number, cells)


def _is_comment(text: str) -> bool:
    """Not a spreadsheet's #N/A, #REF! or ######, which stand where a date should be."""
    return text.startswith("#") and not re.fullmatch(r"#(?:[A-Z/0]+[!?]|N/A|#+)", text)


def workbook_rows(data: bytes, order: str | None) -> list[_Row]:
    try:
        sheets = _read_sheets(data)
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, LookupError, ValueError, TypeError, SyntaxError):
        raise BadInput(say("it is not a readable xlsx workbook. Save it again, without a password")) from None
    with_dates = [name for name, rows in sheets.items() if _date_columns(rows, order)]
    if len(with_dates) > 1:
        raise BadInput(
            say(
                "several sheets hold dates ({with_dates}). Keep only the one to import",
                with_dates=", ".join(with_dates),
            )
        )
    return sheets[with_dates[0]] if with_dates else next(iter(sheets.values()), [])


def _read_sheets(data: bytes) -> dict[str, list[_Row]]:
    import openpyxl  # type: ignore[import-untyped,unused-ignore]

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise TooLarge(say("a workbook may unpack to at most {most} MiB", most=MAX_UNPACKED_BYTES // MIB))
    sheets = {}
    with (
        warnings.catch_warnings(action="ignore"),  # about styles and extensions, which play no part here
        closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as workbook,
    ):
        for sheet in workbook.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # some programs write a wrong size, which would hide rows
                numbered = enumerate(islice(sheet.iter_rows(values_only=True), _SHEET_ROWS), 1)
                sheets[sheet.title] = [
                    row for number, values in numbered for row in _row_unless_blank(number, values[:MAX_COLUMNS])
                ]
    return sheets


@lru_cache(maxsize=1024)
def _read_cell(text: str, order: str | None) -> date | BadInput | None:
    """The cell's date, what is wrong with it, or None if the cell does not begin with a date."""
    try:
        found = split_date(text[:_LONGEST_CELL], order)
    except AmbiguousDate as error:
        return BadInput(say("{error}, or give --date-format, such as dd/MM/yyyy", error=error))
    except BadInput as error:
        return error.with_traceback(None)
    if not found:
        return None
    day, rest = found
    if time := _TIME.match(rest):
        rest = rest[time.end() :]
    if not rest:
        return day
    if _MORE_DATES.match(rest.lstrip(" ,;|")) or holds_date(rest):
        return BadInput(say("{text} is not one single date. Put each date on a row of its own", text=repr(text[:60])))
    return day if _REMARK.match(rest) else not_a_date(text)


def _date_columns(rows: list[_Row], order: str | None) -> Counter[int]:
    """Columns by how many dates they hold, bad dates counting only if there are no good ones."""
    cells = [(column, _read_cell(text, order)) for row in rows[:_SAMPLE_ROWS] for column, text in row.cells.items()]
    good = Counter(column for column, reading in cells if isinstance(reading, date))
    return good or Counter(column for column, reading in cells if reading)


def entries_in(rows: list[_Row], order: str | None, meanings: Meanings) -> Iterator[Entry]:
    columns = _date_columns(rows, order)
    column = max(sorted(columns), key=columns.__getitem__, default=0)
    dated: list[tuple[_Row, date]] = []
    headings: dict[int, str] = {}
    in_titles = True
    for row, following in zip_longest(rows, rows[1:]):
        if row.cells.get(column, "").lower() in _HEADINGS:
            in_titles, headings = False, row.cells
        elif in_titles and _is_title(row, following, column, order):
            headings = row.cells
        else:
            in_titles = False
            with at_place(say("row {number}", number=row.number)):
                dated.append((row, _date_of(row, column, order)))
    remarks = [row.cells | {column: _remark_in(row.cells[column], order)} for row, _ in dated]
    statuses = StatusColumns(remarks, headings | {column: ""}, meanings)
    for (row, day), cells in zip(dated, remarks, strict=True):
        with at_place(place := say("row {number}", number=row.number)):
            state = statuses.of(cells)
        yield Entry(place, day, state)


def _remark_in(text: str, order: str | None) -> str:
    """What follows the date in its own cell."""
    found = split_date(text[:_LONGEST_CELL], order)
    return _TIME.sub("", found[1], 1).strip(" ,;|():#") if found else ""


def _is_title(row: _Row, following: _Row | None, column: int, order: str | None) -> bool:
    """Whether a row above the first date is a title or header, and not a first date gone wrong."""
    text = row.cells.get(column, "")
    if _read_cell(text, order) or _PLACEHOLDER.fullmatch(text):
        return False
    if _MEANT_AS_DATE.match(text) and re.search(r"\d", _YEAR.sub("", text)):
        return False
    if not text and any(isinstance(_read_cell(cell, order), date) for cell in row.cells.values()):
        return False
    tops_the_dates = (
        following and following.number == row.number + 1 and _read_cell(following.cells.get(column, ""), order)
    )
    return not (tops_the_dates and (holds_date(text) or min(row.cells) > column))


def _date_of(row: _Row, column: int, order: str | None) -> date:
    if column not in row.cells:
        raise BadInput(say("column {column}, which holds the dates, is empty", column=column + 1))
    day = _read_cell(row.cells[column], order) or not_a_date(row.cells[column])
    if isinstance(day, BadInput):
        is_serial = re.fullmatch(r"[3-7]\d{4}", row.cells[column])
        raise BadInput(say("{day}, or format the spreadsheet's column as dates", day=day) if is_serial else str(day))
    for text in row.cells.values():
        if isinstance(other := _read_cell(text, order), date) and other != day:
            raise BadInput(
                say("it holds two dates, {day} and {other}. Put each date on a row of its own", day=day, other=other)
            )
    return day
