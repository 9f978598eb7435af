"""xlsx workbooks, read by calamine."""

import datetime
import io
import itertools
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from batonflow.connectors.load.batches import Cells, batches_of, texts
from batonflow.connectors.load.layout import HEADER_WITHIN, Column, Layout, Source
from batonflow.connectors.load.sources.archives import open_zip
from batonflow.connectors.load.sources.sheet_survey import Survey, survey
from batonflow.connectors.load.spelling import Numbers
from batonflow.connectors.load.targets.base import plain_text
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_WORKBOOK_BYTES, MIB
from batonflow.schemas.sentences import say

_EXCEL_DIGITS = 15


def read_workbook(name: str, stream: io.BufferedReader, layout: Layout, note: Callable[[str], None]) -> Source:
    data = stream.read(MAX_WORKBOOK_BYTES + 1)
    if len(data) > MAX_WORKBOOK_BYTES:
        raise BadInput(say("a workbook may have at most {limit} MiB. Save it as .csv", limit=MAX_WORKBOOK_BYTES // MIB))
    surveys = survey(open_zip(io.BytesIO(data), len(data)))
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        title, rows, top = _choose_sheet(book, surveys, layout)
    except CalamineError as error:
        raise BadInput(say("it cannot be read as a workbook: {error}", error=error)) from None
    start, has_header = layout.find_start([_as_texts(row) for _, row in top])
    first = _as_texts(top[start][1]) if top else []
    if any(cell is not None for _, row in top[:start] for cell in row):
        note(f"{name}: the rows above row {top[start][0]} are left out")
    fields = layout.fields(first if has_header else None, len(first)) if first else {}
    cells = _Cells(fields, surveys[title], Numbers(layout.inputs.decimal or "", likely_point=False))
    cells.learn([row for _, row in top[start + has_header :]])
    records = itertools.starmap(cells.record, itertools.chain(top[start + has_header :], rows))
    header = first if has_header else ()
    return Source(f"{name}, sheet {title}", fields, batches_of(records, len(first)), header, "row", point=".")


_Rows = Iterator[tuple[int, list[Any]]]


def _choose_sheet(
    book: CalamineWorkbook, surveys: dict[str, Survey], layout: Layout
) -> tuple[str, _Rows, list[tuple[int, list[Any]]]]:
    """Its name, its first rows and the rest. With no `sheet`, it is the only one that has the header."""
    wanted, names = layout.inputs.sheet, book.sheet_names
    if wanted:
        titles = [title for title in names if title.strip().lower() == wanted.strip().lower()]
        titles = titles or (names[int(wanted) - 1 : int(wanted)] if wanted.isdecimal() else [])
    else:
        titles = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        titles = [title for title in titles if title in surveys and surveys[title].rows] or titles[:1]
    found = []
    for title in filter(surveys.__contains__, titles):
        surveys[title].check_size(title)
        sheet = book.get_sheet_by_name(title, load_merged_cells=False)  # the survey has them
        rows = itertools.islice(_numbered(sheet), layout.inputs.skip or 0, None)
        top = list(itertools.islice(rows, HEADER_WITHIN))
        if len(titles) == 1 or any(layout.likeness(_as_texts(row)) for _, row in top):
            found.append((title, rows, top))
        if len(found) > 1:
            break
    if len(found) != 1:
        raise BadInput(say("set `sheet` to one of its sheets: {names}", names=", ".join(names)))
    return found[0]


def _numbered(sheet: Any) -> _Rows:
    """Calamine begins at row 1, but at the first column that has a value."""
    if sheet.start:
        margin = [None] * sheet.start[1]
        rows = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
        yield from enumerate((margin + row for row in rows) if margin else rows, 1)


def _as_texts(row: list[Any]) -> Cells:
    return [_text(cell) for cell in row]


def _text(cell: Any) -> str | None:
    if cell is None or type(cell) is str:
        return cell
    if type(cell) is float:
        text = f"{cell:.{_EXCEL_DIGITS}g}"  # what Excel shows: the further digits of 0.1 + 0.2 are no one's
        return format(Decimal(text), "f") if "e" in text else text
    if isinstance(cell, datetime.timedelta):
        minutes, rest = divmod(abs(cell), datetime.timedelta(minutes=1))
        return f"{'-' * (cell.days < 0)}{minutes // 60:02}:{minutes % 60:02}{str(rest)[4:]}"
    return str(cell.value) if isinstance(cell, CellError) else plain_text(cell)


class _Cells:
    """Turns a row's cells into text."""

    def __init__(self, fields: dict[Column, int], found: Survey, numbers: Numbers) -> None:
        self._numbers = numbers  # for those that were typed as text
        self._fields = list(fields.items())
        self._found = found
        self._merges: dict[int, tuple[int, str | None]] = {}  # by position: the latest one's last row and text

    def learn(self, rows: list[list[Any]]) -> None:
        if not self._numbers.mark:
            typed = [
                row[at] for row in rows for column, at in self._fields if column.is_number and type(row[at]) is str
            ]
            self._numbers.learn([(texts(typed), False)])

    def record(self, number: int, row: list[Any]) -> tuple[int, Cells, str]:
        cells, fault = list(map(_text, row)), ""
        for column, at in self._fields:
            kind = type(cell := row[at])
            if kind is float:
                text = repr(cell) if column.type.kind == "float" else cells[at] or ""
                if abs(cell) >= 1e15 and column.type.kind != "float":
                    fault = say(
                        "column {column} has {text}, but Excel keeps only 15 digits. Save it as text",
                        column=column.name,
                        text=text,
                    )
                elif column.is_text and (digits := self._found.padded.get(at)) and text.isdecimal():
                    text = text.zfill(digits[number] if number < len(digits) else 0)
                cells[at] = text
            elif kind is str and column.is_number and ("." in cell or "," in cell):
                try:
                    self.learn([row])
                    cells[at] = self._numbers.read(cell)
                except BadInput as wanted:
                    fault = say(
                        'column {column}: "{cell}" must be {wanted}', column=column.name, cell=cell, wanted=wanted
                    )
            elif kind is CellError:
                fault = say("column {column} has the error {at}", column=column.name, at=cells[at])
            elif not cell and (number, at) in self._found.uncalculated:
                fault = say(
                    "column {column} has a formula with no result. Open and save the workbook in Excel",
                    column=column.name,
                )
        if self._found.merged and any(cells):
            fault = self._fill_merged(number, cells) or fault
        return number, cells, fault

    def _fill_merged(self, number: int, cells: list[str | None]) -> str:
        """A cell that is merged down holds for each of its rows, but a number would be counted several times."""
        fault = ""
        for column, at in self._fields:
            last, text = self._merges.get(at, (0, None))
            if (number, at) in self._found.merged:
                self._merges[at] = self._found.merged[number, at], cells[at]
            elif number <= last and text:
                cells[at] = text
                if column.is_number:
                    fault = say(
                        "column {column} has one number for several rows. Unmerge its cells", column=column.name
                    )
        return fault
