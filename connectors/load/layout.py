"""Which of a source's fields goes to which of the table's columns."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from batonflow.connectors.load.batches import Batch, Cells, is_blank
from batonflow.engine.sql.conversion import ColumnType
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.load import LoadInputs
from batonflow.schemas.sentences import say

HEADER_WITHIN = 50  # lines
_RANGE = re.compile(r"\s*(?:(bytes?|char(?:acter)?s?)[\s:]*)?(\d{1,7})\s*(?:-|\.\.)\s*(\d{1,7})\s*", re.IGNORECASE)
_NUMBERS = ("integer", "decimal", "float", "money", "sqlite integer", "sqlite number", "sqlite real")


@dataclass(frozen=True)
class Column:
    """One of the table's columns."""

    name: str
    type: ColumnType
    declared: str = ""  # its type, in the database's words
    required: bool = False

    @property
    def is_number(self) -> bool:
        return self.type.kind in _NUMBERS and not self.type.is_array

    @property
    def is_text(self) -> bool:
        return self.type.kind in ("text", "unknown", "sqlite other") and not self.type.is_array


@dataclass
class Source:
    """One file, sheet or query, ready to be read."""

    name: str
    fields: dict[Column, int]  # each one's position in a batch
    batches: Iterator[Batch]
    header: Cells = ()
    unit: str = "line"
    typed: bool = False  # it comes from a database, so it has plain numbers, and no totals or empty rows
    has_flags: bool = False  # its true and false may go to an integer column
    point: str = ""  # the decimal mark, if the format fixes it
    likely_point: bool = True  # whether 1.234 may be taken for a fraction when nothing shows the decimal mark
    open_line: Callable[[], int] = int  # once all is read: the last line, if nothing closes its last field, or 0
    # The first and last line of each row, among those read so far, whose quotes enclose what looks like other rows.
    merged: Mapping[int, int] = field(default_factory=dict)


class Range(NamedTuple):
    """A field of a fixed-width line, counted from 0 and without its end."""

    start: int
    end: int
    in_bytes: bool


class UnmatchedHeader(BadInput):
    """The header does not fit the table. A preview shows it, to be mapped."""

    def __init__(self, message: str, header: Cells) -> None:
        super().__init__(message)
        self.header = header


def folded(name: str | None) -> str:
    """`Trade ID`, `trade-id` and `trade_id` are one name."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", name or "")).casefold()


def _positions(name: str, among: Cells) -> list[int]:
    exact = [at for at, each in enumerate(among) if (each or "").strip() == name.strip()]
    return exact or [at for at, each in enumerate(among) if folded(each) == folded(name)]


def _listed(names: Cells) -> str:
    return ", ".join(name.strip()[:40] for name in names[:30] if name) or "nothing"


class Layout:
    """The table's columns, and what the node's inputs say of them."""

    def __init__(self, columns: Sequence[Column], inputs: LoadInputs) -> None:
        self.columns = columns
        self.inputs = inputs
        self.constants = {self.column(name, "`values`"): value for name, value in (inputs.values or {}).items()}
        self._given = {self.column(name, "`columns`"): place for name, place in (inputs.columns or {}).items()}
        if both := [column.name for column in self._given if column in self.constants]:
            raise BadInput(say("the column {both} is in both `columns` and `values`", both=both[0]))
        places = [place for place in self._given.values() if isinstance(place, str) and not place.isdecimal()]
        self.by_name = bool(places) or not self._given
        self._names = set(map(folded, places or [column.name for column in self._given or columns]))

    def column(self, name: str, named_in: str) -> Column:
        names = [column.name for column in self.columns]
        if len(found := _positions(name, names)) != 1:
            raise BadInput(
                say(
                    "{named_in} names {name}, but the columns of {table} are {names}",
                    named_in=named_in,
                    name=name,
                    table=self.inputs.table,
                    names=_listed(names),
                )
            )
        return self.columns[found[0]]

    def ranges(self) -> dict[Column, Range]:
        """Empty unless the file has fixed widths."""
        ranges = {}
        for column, place in self._given.items():
            if not (parts := _RANGE.fullmatch(str(place))):
                return {}
            if not 0 < int(parts[2]) <= int(parts[3]):
                raise BadInput(
                    say("the range {place} of `columns` must count from 1, and include its end", place=place)
                )
            ranges[column] = Range(int(parts[2]) - 1, int(parts[3]), (parts[1] or "").lower().startswith("byte"))
        if len({each.in_bytes for each in ranges.values()}) > 1:
            raise BadInput(say("the ranges of `columns` must be all in bytes, or all in characters"))
        return ranges

    def likeness(self, cells: Cells) -> int:
        """How many of the wanted names are in this row."""
        return len(self._names.intersection(map(folded, cells)))

    def find_start(self, top: Sequence[Cells]) -> tuple[int, bool]:
        """Among the first rows, where the header or the data begins, and whether it is a header."""
        filled = [at for at, cells in enumerate(top) if not all(map(is_blank, cells))]
        if self.inputs.header == "false" or not filled:
            return next(iter(filled), 0), False
        widths = {at: sum(not is_blank(cell) for cell in top[at]) for at in filled}
        best = filled[0] if self.inputs.skip is not None else max(filled, key=lambda at: self.likeness(top[at]))
        # Where fields go by position, a value of the data may happen to be a column's name.
        if self.likeness(top[best]) * 2 > (0 if self.by_name or self.inputs.header else len(self._names)):
            if (widths[best] > 2 or not self.by_name) and any(widths[at] >= widths[best] for at in filled if at < best):
                raise BadInput(
                    say("a full row comes before its header. Set `skip` to the number of lines above the header")
                )
            return best, True
        if self.by_name and self.inputs.skip is None:  # it will not match, so find the row that is worth quoting
            return max(filled, key=widths.__getitem__), True
        if self.by_name or self.inputs.header:
            return filled[0], True
        if all(column.is_text for column in self._given):  # a header would be loaded with no complaint
            raise BadInput(say("its first row may be a header or data. Set `header` to true or false"))
        return filled[0], False

    def takes_width(self, width: int) -> bool:
        """Whether a file with no header could have this many fields."""
        try:
            self.fields(None, width)
        except BadInput:
            return False
        return True

    def fields(self, header: Cells | None, width: int) -> dict[Column, int]:
        if self._given:
            return {column: self._position(place, header, width) for column, place in self._given.items()}
        if header is None:
            free = [column for column in self.columns if column not in self.constants]
            if len(free) != width:
                raise BadInput(
                    say(
                        "it has {width} fields, and the table has {free} columns to fill. Set `columns`",
                        width=width,
                        free=len(free),
                    )
                )
            return {column: at for at, column in enumerate(free)}
        fields: dict[Column, int] = {}
        names = [column.name for column in self.columns]
        for at, name in enumerate(header):
            if name is None or is_blank(name):
                continue
            if len(found := _positions(name, names)) != 1:
                raise UnmatchedHeader(
                    say(
                        'its header has "{name}", but the columns of {table} are {names}. Set `columns` to say '
                        "which to load, or check `encoding`, `delimiter`, `skip` and `header`",
                        name=name[:60],
                        table=self.inputs.table,
                        names=_listed(names),
                    ),
                    header,
                )
            if (column := self.columns[found[0]]) in fields or column in self.constants:
                other = "twice" if column in fields else "and so has `values`"
                raise UnmatchedHeader(
                    say("its header has {name} {other}. Set `columns` to say which to load", name=name, other=other),
                    header,
                )
            fields[column] = at
        return fields

    def _position(self, place: int | str, header: Cells | None, width: int) -> int:
        found = _positions(place, header or ()) if isinstance(place, str) else []
        if len(found) == 1:
            return found[0]
        if found:
            raise UnmatchedHeader(
                say("its header has {place} twice. Give a position in `columns`", place=place), header or ()
            )
        if not str(place).isdecimal():
            cause = f"its header has {_listed(header)}" if header else "`header` is false"
            hint = say("Check `columns`, `encoding`, `delimiter` and `skip`")
            raise UnmatchedHeader(
                say("`columns` asks for {place}, but {cause}. {hint}", place=place, cause=cause, hint=hint),
                header or (),
            )
        if not 0 < int(place) <= width:
            raise BadInput(
                say(
                    "`columns` asks for field {place}, but it has 1 to {width}. Check `delimiter` and `skip`",
                    place=place,
                    width=width,
                )
            )
        return int(place) - 1

    def unnamed(self, source: Source) -> list[int]:
        """The positions that must be empty, since nothing says that they may be left out."""
        return [] if self._given else [at for at, name in enumerate(source.header) if is_blank(name)]

    def check_complete(self, fields: Mapping[Column, int]) -> None:
        for name in self.inputs.key_names():
            if (column := self.column(name, "`key`")) not in fields and column not in self.constants:
                raise BadInput(say("`key` names {name}, which is not loaded", name=name))
