"""Text whose fields lie at fixed places, counted in characters or in bytes."""

import contextlib
import io
import re
from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from batonflow.connectors.load.batches import Array, Batch, joined, texts
from batonflow.connectors.load.checking import cleaned
from batonflow.connectors.load.layout import HEADER_WITHIN, Column, Layout, Range, Source
from batonflow.connectors.load.sources.lines import Lines, undecodable
from batonflow.connectors.load.total_rows import LABEL, LABEL_STARTS, looks_like_totals
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

# A few words, and then only numbers and what they count.
_LABELLED = re.compile(r"(?i)[\s*=-]*+([^\W\d]++(?:[\s-]++[^\W\d]++){0,2}?)(?:[\W\d]|records?|rows?|[条笔行])*+")


def read_fixed_width(name: str, stream: io.BufferedReader, layout: Layout, note: Callable[[str], None]) -> Source:
    inputs, ranges = layout.inputs, layout.ranges()
    in_bytes = next(iter(ranges.values())).in_bytes
    lines = Lines(stream, inputs.encoding, as_bytes=in_bytes)
    if in_bytes and lines.encoding.startswith(("utf-16", "utf-32")):
        raise BadInput(
            say("it is in {encoding}, so the ranges of `columns` must be in characters", encoding=lines.encoding)
        )
    lines.skip(inputs.skip or 0)
    top = [line.rstrip("\r\n") for line in lines.peek(HEADER_WITHIN)]
    header: list[str] = []
    if inputs.header != "false":
        rows = [[line[start:end] for start, end, _ in ranges.values()] for line in top]
        names = Layout(layout.columns, type(inputs)(connection="", table=""))
        found = [at for at, row in enumerate(rows) if names.likeness(row) * 2 > len(row)]
        if inputs.header:
            found = found or [at for at, line in enumerate(top) if line.strip()]
        if found:
            note(f"{name}: the {found[0] + 1} lines down to the header are left out")
            lines.skip(found[0] + 1)
            top = top[found[0] + 1 :]
            header = [_as_text(cell, lines.encoding, in_bytes).strip() for cell in rows[found[0]]]
    _check_unit(top, lines.encoding, in_bytes)
    batches = _batches(lines, ranges, in_bytes, seeks_totals=inputs.skip_last != 0)
    return Source(name, {column: at for at, column in enumerate(ranges)}, batches, header)


def _as_text(part: str, encoding: str, in_bytes: bool) -> str:
    return part.encode("latin-1").decode(encoding, "replace") if in_bytes else part


def _check_unit(top: list[str], encoding: str, in_bytes: bool) -> None:
    """Counting in the wrong unit would shift every field that follows a Chinese name."""
    top = [line for line in top[:-1] if line.strip()] if len(top) > 2 else top
    with contextlib.suppress(UnicodeError):
        other = [line.encode("latin-1").decode(encoding) if in_bytes else line.encode(encoding) for line in top]
        if len(set(map(len, other))) == 1 < len(set(map(len, top))):
            unit, example = ("characters", "1-8") if in_bytes else ("bytes", "bytes 1-8")
            raise BadInput(
                say(
                    "its lines have one length only in {unit}, so write the ranges of `columns` as {example}",
                    unit=unit,
                    example=example,
                )
            )


def _batches(lines: Lines, ranges: dict[Column, Range], in_bytes: bool, seeks_totals: bool) -> Iterator[Batch]:
    for first, count, data in lines.chunks():
        if in_bytes and not data.isascii():
            data = data.decode().encode("latin-1")
        rows = pa.array(data.splitlines() or [b""], pa.binary())
        batch = Batch([], pa.arange(first, first + count))
        if in_bytes or data.isascii():
            cells = [pc.binary_slice(rows, start, end) for start, end, _ in ranges.values()]
            encoding = lines.encoding if in_bytes else "ascii"
            columns = [decoded(each, encoding, batch, column.name) for each, column in zip(cells, ranges, strict=True)]
            lengths = pc.binary_length(rows)
        else:
            rows = rows.view(pa.string())
            columns = [pc.utf8_slice_codeunits(rows, start, end) for start, end, _ in ranges.values()]
            lengths = pc.utf8_length(rows)
        batch.columns = [cleaned(cells, "", trim=True) for cells in columns]
        _find_short_lines(batch, lengths, ranges, is_open=not data.endswith((b"\n", b"\r")))
        _find_overflows(batch, rows, lengths, ranges)
        if seeks_totals:
            _find_split_labels(batch, rows.view(pa.binary()), list(ranges.values()), lines.encoding)
        yield batch


def _find_split_labels(batch: Batch, rows: Array, ranges: list[Range], encoding: str) -> None:
    """A label of totals keeps to no field. It is moved into one, so that the row reads as in a delimited file."""
    in_bytes = ranges[0].in_bytes
    encoding = encoding.removesuffix("-sig") if in_bytes else "utf-8"
    starts = filter(None, ("".join(map(r"\x{:02x}".format, each.encode(encoding, "ignore"))) for each in LABEL_STARTS))
    moved: dict[int, dict[int, str | None]] = {}
    for index in pc.indices_nonzero(pc.match_substring_regex(rows, rf"(?i)^[\s*=-]*({'|'.join(starts)})")).to_pylist():
        line = _LABELLED.fullmatch(rows[index].as_py().decode(encoding, "replace"))
        if not line or not re.match(LABEL, line[1]):
            continue
        first, end = (len(line[0][:at].encode(encoding, "replace")) if in_bytes else at for at in line.span(1))
        if any(each.start <= first and end <= each.end for each in ranges):
            continue
        batch.faults[batch.line(index)] = looks_like_totals()
        free = [at for at, each in enumerate(ranges) if each.start < end or not batch.columns[at][index].is_valid]
        for at in free:
            moved.setdefault(at, {})[index] = line[1] if at == free[0] else None
    for at, changed in moved.items():
        batch.columns[at] = texts([changed.get(*each) for each in enumerate(batch.columns[at].to_pylist())])


def _find_short_lines(batch: Batch, lengths: Array, ranges: dict[Column, Range], is_open: bool) -> None:
    """A line may lack its last spaces, but one that stops within a number or a date may have been cut."""
    needed = max(each.end for each in ranges.values())
    second = sorted(each.start for each in ranges.values())[:2][-1]
    is_short = pc.less(lengths, needed)
    for index in pc.indices_nonzero(is_short).to_pylist():
        length = lengths[index].as_py()
        is_cut = any(start < length < end and not column.is_text for column, (start, end, _) in ranges.items())
        if (is_cut or length <= second or (is_open and index == len(batch) - 1)) and any(batch.row(index)):
            batch.faults[batch.line(index)] = say(
                "it ends at {length}, and `columns` reaches to {needed}. Check `columns`, `skip` and `skip_last`",
                length=length,
                needed=needed,
            )


def _find_overflows(batch: Batch, rows: Array, lengths: Array, ranges: dict[Column, Range]) -> None:
    """printf lets a number outgrow its width. Where most lines end with that number, the rest of it would be lost."""
    column, last = max(ranges.items(), key=lambda each: each[1].end)
    is_long = pc.greater(lengths, last.end)
    if column.is_number and is_long.true_count <= pc.equal(lengths, last.end).true_count:
        for index in pc.indices_nonzero(is_long).to_pylist():
            around = rows[index].as_py()[last.end - 1 : last.end + 1]
            if re.fullmatch(r"[\d.,]{2}", around if isinstance(around, str) else around.decode("latin-1")):
                batch.faults[batch.line(index)] = say(
                    "the number in column {column} runs past {end}, where `columns` ends it",
                    column=column.name,
                    end=last.end,
                )


def decoded(cells: Array, encoding: str, batch: Batch, column: str) -> Array:
    """Bytes as text, a whole column at once. A cell that is not text becomes a fault of its row."""
    if bytes(cells.buffers()[2] or b"").isascii():
        return cells.view(pa.string())
    with contextlib.suppress(UnicodeError):
        whole = pc.split_pattern(texts([joined(cells, b"\n").decode(encoding)]), "\n").flatten()
        if len(whole) == len(cells):
            return whole
    found = []
    for index, cell in enumerate(cells.to_pylist()):
        try:
            found.append(cell.decode(encoding))
        except UnicodeError:
            found.append(cell.decode(encoding, "backslashreplace"))
            cause = say(
                "column {column} is cut in the middle of a character, or {encoding}",
                column=column,
                encoding=undecodable(encoding),
            )
            batch.faults[batch.line(index)] = cause
    return texts(found)
