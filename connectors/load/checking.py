"""Check a column of values at once.

Values in a plain form, which the SQL node's conversion would pass unchanged, are found by Arrow. Each other distinct
value goes through that conversion itself, so this file never decides what a value means.
"""

import contextlib
import re
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from batonflow.connectors.load.batches import Array, holds_any, null_where, texts
from batonflow.connectors.load.floats import check_floats, read_back
from batonflow.connectors.load.layout import Column, Source
from batonflow.connectors.load.spelling import ISO, SHORTENED, Dates, Numbers, on_24_hours, plain
from batonflow.connectors.load.targets.base import Target
from batonflow.engine.sql.conversion import ColumnType, convert
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "integer": 32, "bigint": 64}
_TRUTHS = dict.fromkeys(("t", "y", "yes", "true", "是"), "1") | dict.fromkeys(("f", "n", "no", "false", "否"), "0")
_MOMENTS = ("date", "timestamp", "timestamptz")
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d"
_MOST_REMEMBERED = 10_000


class Checker:
    """One column of one file."""

    def __init__(self, column: Column, target: Target, numbers: Numbers, date_format: str, source: Source) -> None:
        self._column = column
        self._target = target
        self._numbers = numbers
        self._dates = Dates(date_format)
        self._date_format = date_format
        self._typed, self._has_flags = source.typed, source.has_flags
        self._kind = "array" if column.type.is_array else column.type.kind
        self._is_loose_moment = self._kind == "sqlite other" and column.declared == "datetime" and not source.typed
        self._known_dates: dict[str, str | None] = {}
        name, *size = re.split(r"[ (,)]+", column.declared.replace("character varying", "varchar"))
        self._size = int(size[0]) if size and size[0].isdecimal() and self._kind != "array" else None
        self._longest = self._size if name in ("varchar", "char", "character") else None
        bits = _INTEGER_BITS.get(name, 64)
        self._least = 0 if "unsigned" in size or name in ("bit", "xid8") else -(2 ** (bits - 1))
        self._most = self._least + 2**bits - 1

    def check(self, cells: Array) -> tuple[Array, dict[str | None, str]]:
        """The text to store for each cell, and what each bad value should have been."""
        if self._column.is_number and self._numbers.mark == ",":
            stored = pc.replace_substring(cells, ",", ".")
            is_plain = pc.and_not(self._matching(stored), pc.match_substring(cells, "."))
        else:
            stored, is_plain = cells, self._plain(cells)
        bad: dict[str | None, str] = {}
        if is_plain is False or (is_plain is not True and is_plain.false_count):
            odd = pc.unique(cells if is_plain is False else cells.filter(pc.invert(is_plain))).drop_null()
            converted = texts(self._convert_all(odd.to_pylist(), bad)).take(pc.index_in(cells, odd))
            stored = converted if is_plain is False else pc.if_else(is_plain, stored, converted)
        if self._column.required and stored.null_count:
            for value in pc.unique(cells.filter(pc.is_null(stored))).to_pylist():
                bad.setdefault(value, "filled in, as the column takes no null")
        return stored, bad

    def _plain(self, cells: Array) -> Array | bool:
        if self._kind in ("text", "unknown") and self._target.takes_plain_text:
            if holds_any(cells, b"\0"):
                return False
            if self._longest is None or (pc.max(pc.binary_length(cells)).as_py() or 0) <= self._longest:
                return True
            return pc.less_equal(pc.utf8_length(cells), self._longest)
        if self._kind in ("integer", "sqlite integer") and not holds_any(cells, b"xX"):  # Arrow would read 0x1F
            with contextlib.suppress(pa.ArrowInvalid):
                ends = pc.min_max(cells.cast(pa.int64())).as_py()
                if self._least <= (ends["min"] or 0) and (ends["max"] or 0) <= self._most:
                    return True
        if self._column.is_number:
            return self._matching(cells)
        places = min(6 if self._column.type.scale is None else self._column.type.scale, 6)
        clock = _CLOCK + (rf"(\.\d{{1,{places}}})?" if places else "")
        if self._kind == "time":
            return pc.match_substring_regex(cells, f"^{clock}$")
        if self._kind in ("timestamp", "timestamptz") and not self._date_format:
            return self._plain_moments(cells, rf"^[1-9]\d{{3}}-\d\d-\d\d[ T]{clock}")
        return False

    def _matching(self, cells: Array) -> Array:
        """Which of these numbers are plain."""
        whole, places = 15, self._column.type.scale
        if self._kind in ("integer", "sqlite integer"):
            whole, places = len(str(self._most)) - 1, 0
        elif self._kind == "decimal" and places is not None and self._size:
            whole = self._size - places
        elif self._kind in ("sqlite number", "sqlite real"):
            whole, places = 10, 5  # a float keeps 15 digits
        places = 20 if places is None else places
        if self._kind == "money" or places < 0 or whole < 0:
            return pc.is_null(cells)
        digits = rf"\d{{1,{min(whole, 100)}}}" if whole else "0"
        fraction = rf"(\.\d{{1,{min(places, 100)}}})?" if places and self._numbers.mark else ""
        is_plain = pc.match_substring_regex(cells, f"^{'-?' if self._least else ''}{digits}{fraction}$")
        if self._kind == "float":
            return pc.and_(is_plain, read_back(pc.if_else(is_plain, cells, "0"), self._column.type))
        return is_plain

    def _plain_moments(self, cells: Array, pattern: str) -> Array | bool:
        is_zoned = self._kind == "timestamptz"
        with contextlib.suppress(pa.ArrowException):
            if (is_plain := pc.match_substring_regex(cells, pattern + "$")).true_count:
                moments = cells.filter(is_plain).cast(pa.timestamp("us"))  # raises for 30 February
                if is_zoned:  # raises for the hour at which clocks change
                    pc.assume_timezone(moments, self._column.type.zone)
                return is_plain if not is_zoned or self._target.is_in_jobs_zone else False
            if is_zoned and self._target.takes_offsets:
                is_plain = pc.match_substring_regex(cells, pattern + r"(Z|[+-](0\d|1[0-4])(:[0-5]\d)?)$")
                cells.filter(is_plain).cast(pa.timestamp("us", "UTC"))
                return is_plain
        return False

    def _convert_all(self, values: list[str], bad: dict[str | None, str]) -> list[str | None]:
        known = self._known_dates if self._kind == "date" and len(self._known_dates) < _MOST_REMEMBERED else {}
        new = [value for value in values if value not in known]
        if self._kind in _MOMENTS or self._is_loose_moment:
            self._dates.learn(new)
        for value in new:
            try:
                known[value] = self._convert(value)
            except BadInput as wanted:
                advice = re.search(r"\. (?:Use round|Cast it)", str(wanted))  # it suits only the SQL node
                bad[value] = str(wanted)[: advice.start()] if advice else str(wanted)
                if bad[value].startswith("a date such as"):
                    bad[value] += ". For another form, set `date_format`"
        return list(map(known.get, values))

    def _convert(self, text: str) -> str | None:
        if not self._column.is_text and not (text.strip() or self._kind == "binary"):
            return None
        if self._kind in ("boolean", "sqlite integer") or (self._kind == "integer" and self._holds_flags()):
            text = _TRUTHS.get(text.strip().lower(), text)
        if self._kind == "decimal" and text == "NaN" and not self._typed:  # pandas's null, which would spoil every sum
            raise BadInput(say("a number. If it stands for no value, set `null`"))
        if self._column.is_number:
            text = self._numbers.read(text)
            if SHORTENED.fullmatch(text) and self._kind not in ("float", "sqlite real") and not self._typed:
                raise BadInput(say("written in full. Excel drops digits when it saves a long number in this form"))
        elif self._is_loose_moment:
            text = self._as_iso(text)
        elif self._kind in _MOMENTS:
            text = self._dates.read(text)
        elif self._kind == "time":
            text = on_24_hours(plain(text))
        return self.stored(self._target.value_of(text, self._column))

    def _as_iso(self, text: str) -> str:
        """SQLite would keep any spelling, but sorts and reads only ISO 8601 and numbers as times."""
        if not text.strip() or ISO.fullmatch(text) or (not self._date_format and re.fullmatch(r"-?\d+(\.\d+)?", text)):
            return text
        return str(convert(self._dates.read(text), ColumnType("timestamp")))

    def _holds_flags(self) -> bool:
        return self._has_flags or self._column.declared in ("tinyint(1)", "bit(1)")

    def stored(self, value: Any) -> str | None:
        """Raises BadInput, whose message is what the value should have been."""
        if value is None:
            return None
        text = self._target.text_of(value, self._column)
        check_floats(value, self._column.type)
        if self._longest is not None and len(text) > self._longest:
            raise BadInput(say("at most {longest} characters long", longest=self._longest))
        if self._kind == "integer" and not self._least <= int(text) <= self._most:
            raise BadInput(say("from {least} to {most}", least=self._least, most=self._most))
        if self._kind == "decimal" and self._size and (scale := self._column.type.scale) is not None:
            number, limit = Decimal(text), Decimal(10) ** (self._size - scale)
            if number.is_finite() and number.copy_abs() >= limit:
                raise BadInput(say("small enough for {declared}", declared=self._column.declared))
        return text


def cleaned(cells: Array, null: str, trim: bool) -> Array:
    """Apply the inputs `null` and `trim`."""
    if trim:
        cells = pc.utf8_trim_whitespace(cells)
        cells = null_where(cells, pc.equal(cells, ""))
    return null_where(cells, pc.equal(cells, null)) if null else cells
