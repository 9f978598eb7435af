"""Delimited text. Arrow parses a chunk that has one well-formed row on each line, and the csv module any other."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from batonflow.connectors.load.batches import Array, Batch, Cells, batches_of, is_blank
from batonflow.connectors.load.checking import cleaned
from batonflow.connectors.load.layout import HEADER_WITHIN, Layout, Source
from batonflow.connectors.load.sources.lines import Lines
from batonflow.schemas.errors import BadInput
from batonflow.schemas.limits import MAX_LINE_LENGTH
from batonflow.schemas.nodes.sql import delimiter_named, delimiter_problems
from batonflow.schemas.sentences import say

csv.field_size_limit(MAX_LINE_LENGTH)
_USUAL = ",\t;|"


def read_delimited(name: str, stream: io.BufferedReader, layout: Layout, note: Callable[[str], None]) -> Source:
    inputs = layout.inputs
    lines = Lines(stream, inputs.encoding)
    lines.skip(inputs.skip or 0)
    for problem in delimiter_problems(inputs.delimiter):
        raise BadInput(problem)
    top = lines.peek(HEADER_WITHIN)
    delimiter = delimiter_named(inputs.delimiter) or _find_delimiter(top, layout)
    records = list(_top_records(top, delimiter))
    start, has_header = layout.find_start([cells for _, cells in records])
    above, first = records[start] if records else (0, [])
    if "".join(top[:above]).strip():
        note(f"{name}: the {above} lines at the top are left out")
    lines.skip(above)
    if has_header:
        lines.skip((records[start + 1][0] if start + 1 < len(records) else len(top)) - above)
    width = len(first) if has_header else _usual_width([cells for _, cells in records], layout)
    parser = _Parser(delimiter, width, top[above] if records else "", has_header)
    header = first if has_header else None
    fields = layout.fields(header, width) if width else {}
    batches = parser.batches(lines)
    return Source(
        name,
        fields,
        batches,
        header or (),
        likely_point=delimiter != ";",
        open_line=lambda: parser.open_line,
        merged=parser.merged,
    )


def _usual_width(top: list[list[str]], layout: Layout) -> int:
    """Of a file with no header, whose first row may be as bad as any other."""
    rows = [cells for cells in top if not all(map(is_blank, cells))]

    def merit(width: int) -> tuple[bool, int]:
        fitting = sum(len(cells) >= width and all(map(is_blank, cells[width:])) for cells in rows)
        return fitting * 2 >= len(rows) and layout.takes_width(width), fitting

    return max(dict.fromkeys(map(len, rows or top[:1])), key=merit, default=0)


def _top_records(top: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each with the number of lines above it."""
    reader, above = csv.reader(top, delimiter=delimiter, skipinitialspace=delimiter != " "), 0
    with contextlib.suppress(csv.Error):
        for cells in reader:
            yield above, cells
            above = reader.line_num


def _find_delimiter(top: list[str], layout: Layout) -> str:
    rows = {each: [cells for _, cells in _top_records(top, each) if cells] for each in _USUAL}
    likeness = {each: max(map(layout.likeness, rows[each]), default=0) for each in _USUAL}
    if layout.inputs.header != "false" and any(likeness.values()):
        return max(_USUAL, key=likeness.__getitem__)
    splitting = [each for each in _USUAL if sum(len(cells) > 1 for cells in rows[each]) * 2 > len(rows[each])]
    if len(splitting) > 1 and not layout.by_name:
        raise BadInput(
            say(
                "both {splitting} and {splitting2} could part its fields. Set `delimiter`",
                splitting=f"{splitting[0]!r}",
                splitting2=f"{splitting[1]!r}",
            )
        )
    return max(splitting, key=lambda each: len(rows[each][0]), default=",")


def parse_chunk(data: bytes, width: int, parsing: arrow_csv.ParseOptions, null: str, quoted_null: bool) -> list[Array]:
    names = list(map(str, range(width)))
    table = arrow_csv.read_csv(
        pa.BufferReader(b"\n" + data if data.startswith(b"\xef\xbb\xbf") else data),  # Arrow would drop it as a mark
        arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 2, column_names=names),
        parsing,
        arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[null],
            strings_can_be_null=True,
            quoted_strings_can_be_null=quoted_null,
        ),
    )
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]


def _unguarded(cell: str | None, record: str) -> str | None:
    """Banks write ="001" so that Excel keeps the zeros. As data, it would be in quotes, with its own doubled."""
    guarded = re.fullmatch(r'="([^"]*)"', cell or "")
    if not guarded or '"{}"'.format(guarded[0].replace('"', '""')) in record:
        return cell
    return guarded[1] or None


class _Parser:
    """The first line shows the file's habits: whether it quotes every field, and whether it pads them with spaces."""

    def __init__(self, delimiter: str, width: int, first_line: str, has_header: bool) -> None:
        self._delimiter = delimiter
        self._width = width
        self.open_line = 0
        self.merged: dict[int, int] = {}
        between = re.escape(delimiter)
        quoted = r'"(?:[^"\r\n]|"")*"'
        field = rf'(?:{quoted}|[^"{between}\r\n]*)'
        self._well_formed = rf"^{field}(?:[{between}\r\n]{field})*$"
        # Where everything is quoted, "" is the only way to write null. Elsewhere it is empty text.
        self._quotes_all = bool(re.fullmatch(rf"{quoted}(?:{between}{quoted})*\s*", first_line))
        self._is_padded = has_header and delimiter != " " and bool(re.search(f" {between}|{between} ", first_line))
        self._is_padded &= not self._quotes_all

    def batches(self, lines: Lines) -> Iterator[Batch]:
        for first, count, data in lines.chunks() if self._width else ():
            self.open_line = 0 if data.endswith((b"\n", b"\r", b'"')) else first + count - 1
            if batch := self._at_once(first, count, data):
                found: Iterable[Batch] = [batch]
            else:
                found = batches_of(self._records(first, count, data.decode(), lines), self._width)
            for batch in found:
                batch.columns = [cleaned(cells, "", self._is_padded) for cells in batch.columns]
                yield batch
        if not self._width and any(data.strip() for *_, data in lines.chunks()):
            raise BadInput(say("its first {limit} lines are empty. Set `skip`", limit=HEADER_WITHIN))

    def _at_once(self, first: int, count: int, data: bytes) -> Batch | None:
        if not self._delimiter.isascii():
            return None
        if b'"' in data and not pc.match_substring_regex(pa.scalar(data), self._well_formed).as_py():
            return None
        try:
            columns = parse_chunk(
                data, self._width, arrow_csv.ParseOptions(delimiter=self._delimiter), "", self._quotes_all
            )
        except pa.ArrowInvalid:
            return None
        if len(columns[0]) == count:
            return Batch(columns, pa.arange(first, first + count))
        return Batch(columns, pa.array(itertools.compress(itertools.count(first), data.splitlines()), pa.int64()))

    def _records(self, first: int, count: int, text: str, lines: Lines) -> Iterator[tuple[int, Cells, str]]:
        """A quoted field may run past the chunk, and then takes more lines from the file."""
        written: list[str] = []

        def feed() -> Iterator[str]:
            for line in itertools.chain(io.StringIO(text, newline=""), iter(lines.take, "")):
                written.append(line)
                yield line

        reader = csv.reader(feed(), delimiter=self._delimiter, strict=True, skipinitialspace=self._is_padded)
        while reader.line_num < count:
            line = first + reader.line_num
            written.clear()
            try:
                cells = next(reader, None)
            except csv.Error as error:
                if len(written) > 1 or "end of data" in str(error):  # there is no telling where the next row begins
                    raise BadInput(say("line {line}: a quote is opened and not properly closed", line=line)) from None
                yield line, [written[0].rstrip(), *[None] * (self._width - 1)], "it has text after a closing quote"
                continue
            if cells is None:
                return
            if len(written) > 1 and self._look_like_rows(written):
                self.merged[line] = line + len(written) - 1
            record = "".join(written)
            row = self._with_nulls(cells, record) if "" in cells else cells
            yield line, [_unguarded(cell, record) for cell in row] if '="' in record else row, ""

    def _look_like_rows(self, written: list[str]) -> bool:
        """The lines of one true row share its delimiters, so the first or the last alone may have them all."""
        first, *between, last = (line.count(self._delimiter) >= self._width - 1 for line in written)
        return any(between) or (first and last)

    def _with_nulls(self, cells: list[str], written: str) -> Cells:
        if self._quotes_all or self._is_padded or '""' not in written:
            return [cell or None for cell in cells]
        found, at = [], 0
        for cell in cells:
            is_quoted = written.startswith('"', at)
            found.append(cell if cell or is_quoted else None)
            at += len(cell) + 1 + (cell.count('"') + 2 if is_quoted else 0)
        return found
