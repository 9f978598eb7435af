"""What one quick pass tells of a sheet: its size beforehand, its zeros, merged cells and formulas never run."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lxml import etree
from openpyxl.utils import column_index_from_string  # type: ignore[import-untyped]

from batonflow.connectors.load.batches import CHUNK_SIZE
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_LINE_LENGTH, MAX_SHEET_CELLS
from batonflow.schemas.sentences import say

_REFERENCE = rb"""\sr\s*=\s*["']"""
_LETTERS = re.compile(_REFERENCE + rb"([A-Za-z]+)")
_DIGITS = re.compile(_REFERENCE + rb"[A-Za-z]*(\d{1,12})")
_CELL = re.compile(rb"<(?:\w+:)?c[ >/]")
_STYLED = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*? s="(\d+)"')
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_UNCALCULATED = re.compile(rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')


@dataclass
class Survey:
    """One sheet."""

    rows: int = 0
    columns: int = 0
    padded: dict[int, bytearray] = field(default_factory=dict)  # by column and row: 6 for the format 000000
    uncalculated: set[tuple[int, int]] = field(default_factory=set)
    merged: dict[tuple[int, int], int] = field(default_factory=dict)  # by first row and column: the last row

    def check_size(self, title: str) -> None:
        """Calamine sets memory aside for every cell up to the furthest, however few have a value."""
        if self.rows * self.columns > MAX_SHEET_CELLS:
            raise BadInput(
                say(
                    "the sheet {title} spans more than {limit} cells. Save it as .csv",
                    title=title,
                    limit=f"{MAX_SHEET_CELLS:,}",
                )
            )


def survey(archive: zipfile.ZipFile) -> dict[str, Survey]:
    """By the sheet's name."""
    try:
        paths = {each.get("Id"): each.get("Target") for each in _xml(archive, "xl/_rels/workbook.xml.rels")}
        widths = _zero_padded_styles(archive)
        found = {}
        for sheet in _xml(archive, "xl/workbook.xml").iterfind("{*}sheets/{*}sheet"):
            path = next(paths[value] for name, value in sheet.items() if name.endswith("}id"))
            found[sheet.get("name")] = _survey(archive, posixpath.join("xl", path).lstrip("/"), widths)
        return found
    except (KeyError, ValueError, StopIteration, etree.XMLSyntaxError) as error:
        raise BadInput(say("it cannot be read as a workbook: {error}", error=error)) from None


def _xml(archive: zipfile.ZipFile, path: str) -> Any:
    return etree.fromstring(archive.read(path), etree.XMLParser(resolve_entities=False))


def _zero_padded_styles(archive: zipfile.ZipFile) -> dict[bytes, int]:
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = _xml(archive, "xl/styles.xml")
    codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
    used = enumerate(codes.get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/{*}xf"))
    return {b"%d" % index: code.count("0") for index, code in used if re.fullmatch(r"0(?:(?:\\?-)?0){1,98}", code)}


def _survey(archive: zipfile.ZipFile, path: str, widths: dict[bytes, int]) -> Survey:
    found, unnumbered = Survey(), 0
    for xml in _whole_rows(archive, path):
        letters = _LETTERS.findall(xml)
        found.rows = max([found.rows, *map(int, set(_DIGITS.findall(xml)))])
        found.columns = max([found.columns, *(_index(each) + 1 for each in set(letters))])
        if len(letters) < xml.count(b"</c>") or not letters:  # cells may leave their places unsaid
            rows = [len(_CELL.findall(row)) for row in xml.split(b"row>")]
            unnumbered += sum(map(bool, rows))
            found.columns = max(found.columns, *rows)
        for column, row, style in _STYLED.findall(xml) if widths and found.rows <= MAX_SHEET_CELLS else ():
            if style in widths and found.rows * found.columns <= MAX_SHEET_CELLS:
                digits = found.padded.setdefault(_index(column), bytearray())
                digits.extend(bytes(max(int(row) + 1 - len(digits), 0)))
                digits[int(row)] = widths[style]
        if b"mergeCell" in xml:
            found.merged |= {(int(row), _index(column)): int(last) for column, row, last in _MERGED.findall(xml)}
        if b"<f" in xml:
            found.uncalculated.update((int(row), _index(column)) for column, row in _UNCALCULATED.findall(xml))
    found.rows = max(found.rows, unnumbered)
    return found


def _index(letters: bytes) -> int:
    return int(column_index_from_string(letters.decode())) - 1


def _whole_rows(archive: zipfile.ZipFile, path: str) -> Iterator[bytes]:
    rest = b""
    with archive.open(path) as stream:
        while data := stream.read(CHUNK_SIZE // 4):
            whole, end, rest = (rest + data).rpartition(b"row>")
            if len(rest) > MAX_LINE_LENGTH:
                raise ValueError("one of its rows is too long")
            yield whole + end
    yield rest
