"""dBase and FoxPro tables. Their records have fixed widths, so they are cut up by column as such a text is."""

import contextlib
import datetime
import io
import struct
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from batonflow.connectors.load.batches import CHUNK_SIZE, Array, Batch, null_where, texts
from batonflow.connectors.load.layout import Layout, Source
from batonflow.connectors.load.sources.fixed_width import decoded
from batonflow.connectors.load.sources.lines import check_not_utf8, codec_for, undecodable
from batonflow.connectors.load.total_rows import LEADING, subtotals
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

# By the header's language byte. Its Western values are left out, as programs write them whatever the text is in.
_ENCODINGS = {0x4D: "gbk", 0x7A: "gbk", 0x4F: "big5", 0x78: "big5", 0x13: "cp932", 0x7B: "cp932", 0x79: "cp949"}
_VERSIONS = (0x03, 0x30, 0x31, 0x32, 0x43, 0x63, 0x83, 0x8B, 0xCB, 0xF5, 0xFB)
_JULIAN_DAY_BEFORE_YEAR_1 = 1_721_425
_MAY_BE_NULL = 2


def _moment(data: bytes) -> str | None:
    day, ms = struct.unpack("<ii", data)
    if not data.strip(b"\0 "):
        return None
    return str(datetime.datetime.fromordinal(day - _JULIAN_DAY_BEFORE_YEAR_1) + datetime.timedelta(milliseconds=ms))


_PACKED: dict[tuple[str, int], Callable[[bytes], str | None]] = {
    ("I", 4): lambda data: str(int.from_bytes(data, "little", signed=True)),
    ("Y", 8): lambda data: str(Decimal(int.from_bytes(data, "little", signed=True)).scaleb(-4)),
    ("B", 8): lambda data: repr(struct.unpack("<d", data)[0]),
    ("T", 8): _moment,
}


class _Field(NamedTuple):
    name: str
    type: str
    start: int
    size: int
    null_bit: int | None  # counted from the start of FoxPro's hidden field of flags

    def is_readable(self) -> bool:
        return self.type in "CNFDL" or (self.type, self.size) in _PACKED


def read_dbf(name: str, stream: io.BufferedReader, layout: Layout, note: Callable[[str], None]) -> Source:
    start = stream.read(32)
    if len(start) < 32 or start[0] not in _VERSIONS:
        raise BadInput(say("it is not a dBase III, dBase IV or FoxPro table"))
    count, header_size, record_size = struct.unpack_from("<IHH", start, 4)
    encoding = codec_for(layout.inputs.encoding or _ENCODINGS.get(start[29], ""))
    every = list(_fields(stream.read(max(header_size - 32, 0)), encoding))
    if not every or every[-1].start + every[-1].size > record_size:
        raise BadInput(say("its header is cut short or damaged"))
    fields = [field for field in every if field.type != "0"]
    flags_at = next((field.start for field in every if field.type == "0"), None)
    header = [field.name for field in fields]
    positions = layout.fields(header, len(header))
    for field in (fields[at] for at in positions.values()):
        if not field.is_readable():
            raise BadInput(
                say(
                    "its field {field} has the type {type}, which cannot be read. Set `columns`",
                    field=field.name,
                    type=field.type,
                )
            )

    others = [at for at, field in enumerate(fields) if at not in positions.values() and field.is_readable()]

    def add_others(batch: Batch, records: Array, wanted: list[int]) -> None:
        """Fields that are not loaded may show that a record is totals, or not empty. Their faults do not count."""
        for at in wanted:
            with contextlib.suppress(BadInput):
                batch.columns[at] = _column(records, fields[at], flags_at, encoding, Batch([], batch.lines))

    def batches() -> Iterator[Batch]:
        done = deleted = 0
        while wanted := min(count - done, CHUNK_SIZE // record_size):
            if len(data := stream.read(wanted * record_size)) < wanted * record_size:
                raise BadInput(
                    say(
                        "it is cut short: it has {data} of its {count} records",
                        data=done + len(data) // record_size,
                        count=count,
                    )
                )
            check_not_utf8(data, encoding)
            records = pa.Array.from_buffers(pa.binary(record_size), wanted, [None, pa.py_buffer(data)]).cast(
                pa.binary()
            )
            lines = pa.arange(done + 1, done + wanted + 1)
            if (is_kept := pc.invert(pc.starts_with(records, "*"))).false_count:
                records, lines, deleted = records.filter(is_kept), lines.filter(is_kept), deleted + is_kept.false_count
            batch = Batch([pa.nulls(len(lines), pa.string())] * len(fields), lines)
            for at in set(positions.values()):
                batch.columns[at] = _column(records, fields[at], flags_at, encoding, batch)
            done += wanted
            add_others(batch, records, [at for at in others if at < LEADING])
            if others and (done == count or len(batch.without_empty_rows()) < len(batch) or any(subtotals(batch))):
                add_others(batch, records, others)
            if (skipped := layout.inputs.skip or 0) > done - wanted:
                batch = batch.where(pc.greater(lines, skipped))
            yield batch
        if len(stream.read(record_size + 2).strip(b"\x1a\0")) >= record_size:
            raise BadInput(
                say(
                    "it has more records than the {count} that its header gives, so it may be half written", count=count
                )
            )
        if deleted:
            note(f"{name}: {deleted:,} records are marked as deleted, and are left out")

    return Source(name, positions, batches(), header, "record", has_flags=True, point=".")


def _fields(described: bytes, encoding: str) -> Iterator[_Field]:
    start, bits = 1, 0
    for at in range(0, len(described) - 31, 32):
        if described[at] == ord("\r"):
            return
        name, kind, size, places, flags = struct.unpack_from("<11sc4xBBB", described, at)
        size += places * 256 if kind == b"C" else 0
        bits += kind in b"VQ"
        try:
            title = name.partition(b"\0")[0].decode(encoding)
        except UnicodeError:
            raise BadInput(undecodable(encoding)) from None
        yield _Field(title, kind.decode("latin-1"), start, size, bits if flags & _MAY_BE_NULL else None)
        start, bits = start + size, bits + bool(flags & _MAY_BE_NULL)


def _column(records: Array, field: _Field, flags_at: int | None, encoding: str, batch: Batch) -> Array:
    cells = pc.binary_slice(records, field.start, field.start + field.size)
    if unpack := _PACKED.get((field.type, field.size)):
        try:
            cells = texts(list(map(unpack, cells.to_pylist())))
        except (ValueError, OverflowError):
            raise BadInput(say("its field {field} is damaged", field=field.name)) from None
    else:
        trim = pc.ascii_rtrim if field.type == "C" else pc.ascii_trim
        cells = trim(decoded(cells, encoding, batch, field.name), " \0")
        if field.type == "L":
            cells = pc.if_else(pc.is_in(cells, texts(["T", "t", "Y", "y"])), "true", cells)
            cells = pc.if_else(pc.is_in(cells, texts(["F", "f", "N", "n"])), "false", cells)
        nothing = {"L": ["", "?"], "D": ["", "00000000"]}.get(field.type, [""])
        cells = null_where(cells, pc.is_in(cells, texts(nothing)))
    if flags_at is not None and field.null_bit is not None:
        at, bit = flags_at + field.null_bit // 8, 1 << field.null_bit % 8
        flags = pc.binary_slice(records, at, at + 1).to_pylist()
        cells = null_where(cells, pa.array([bool(each and each[0] & bit) for each in flags], pa.bool_()))
    return cells
