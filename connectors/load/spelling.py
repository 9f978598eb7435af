"""Numbers and dates as files spell them, rewritten in the forms that the SQL node takes."""

import contextlib
import datetime
import re
import unicodedata
from collections.abc import Iterable

import pyarrow.compute as pc
from dateutil import parser  # type: ignore[import-untyped]

from batonflow.connectors.load.batches import Array
from batonflow.engine.expressions.dates import parse_date
from batonflow.engine.expressions.text import FAILURES
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

EITHER_MARK = r"^\W*[1-9]\d{0,2}[.,]\d{3}\W*$"
_SHOWS_MARK = r"{0}(\d{{1,2}}|\d{{4,}})(\D*$|[eE])|(^\D*0?|\d{{4}}|[^\d{0}]\d{{3}}){0}\d|{1}\d{{3}}{1}"
_SHOWS = {".": _SHOWS_MARK.format(r"\.", ","), ",": _SHOWS_MARK.format(",", r"\.")}
_THOUSANDS = r"^-?[1-9]\d{0,2}\.\d\d0$", r"^-?[1-9]\d{0,2}$"
SHORTENED = re.compile(r"-?[1-9]\.\d{1,5}E\+(1[1-9]|2\d)")  # how Excel saves a number of 12 digits or more as text
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:([,. '’])\d{3}(?:\1\d{3})*|(?:,\d\d)+,\d{3})")
_NEGATIVE = re.compile(r"\((.*)\)|(.*)-")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(?:,? +(.*))?")
_CHINESE = re.compile(r"(\d{4}) ?年 ?(\d\d?) ?月 ?(\d\d?) ?日 ?(.*)")
_NAMED_MONTH = re.compile(r"(?=.*\b\d{4}\b).*(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)
_HALF_DAY = re.compile(r"\b(0?[1-9]|1[0-2])(:\d\d(?::[\d.]+)?) ?([ap])m$", re.IGNORECASE)
ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")
_DEFAULTS = datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 2)


def _one_mark() -> str:
    return say("a number that reads only one way. Set `decimal` to . or ,")


def _one_order() -> str:
    return say("a date that reads only one way. Set `date_format`, such as dd/MM/yyyy or MM/dd/yyyy")


def is_ambiguity(cause: str) -> bool:
    """Whether a value was refused for what the node leaves unsaid, and may well be right."""
    return cause.startswith((_one_mark(), _one_order()))


def plain(text: str) -> str:
    """Without full-width digits and odd spaces."""
    if text.isascii():
        return text.strip()
    kept = (each if unicodedata.category(each) == "No" else unicodedata.normalize("NFKC", each) for each in text)
    return "".join(kept).replace("\u2212", "-").strip()  # 10² must not become 102


class Numbers:
    """One file has one decimal mark. Unless it is given, the first values that show it decide."""

    def __init__(self, mark: str, likely_point: bool) -> None:
        self.mark = mark
        self._likely_point = likely_point

    def learn(self, columns: Iterable[tuple[Array, bool]]) -> None:
        """Each column comes with whether it may hold fractions."""
        if self.mark:
            return
        columns = list(columns)
        for mark, shown in _SHOWS.items():
            if any(pc.match_substring_regex(cells, shown).true_count for cells, _ in columns):
                self.mark = mark
                return
        # What writes 1.500 for one and a half would not write 250 beside it.
        if any(all(pc.match_substring_regex(cells, each).true_count for each in _THOUSANDS) for cells, _ in columns):
            self._likely_point = False
        if self._likely_point and any(pc.match_substring(cells, ".").true_count for cells, may in columns if may):
            self.mark = "."

    def read(self, text: str) -> str:
        text = plain(text)
        if not self.mark and re.search(EITHER_MARK, text):
            raise BadInput(_one_mark())
        if negative := _NEGATIVE.fullmatch(text):
            text = "-" + (negative[1] or negative[2] or "")
        whole, mark, fraction = text.partition(self.mark or ".")
        if _GROUPED.fullmatch(whole):
            whole = re.sub(r"[^\d+-]", "", whole)
        if re.fullmatch(r"[\d\s+-]*[.,][\d.,]*", whole) or re.fullmatch(r"\d+[.,]\d+", fraction):
            raise BadInput(
                say('a number whose decimal mark is "{mark}". Set `decimal` if that is wrong', mark=self.mark or ".")
            )
        return whole + (mark and ".") + fraction


class Dates:
    """One column has one order of day and month. Unless it is given, the first values that show it decide."""

    def __init__(self, pattern: str) -> None:
        _check_pattern(pattern)
        self._pattern = pattern
        self._day_first: bool | None = None

    def learn(self, values: Iterable[str]) -> None:
        if self._day_first is None and not self._pattern:
            found = [parts for value in values if (parts := _YEAR_LAST.fullmatch(plain(value)))]
            day_first, month_first = (any(int(parts[at]) > 12 for parts in found) for at in (1, 3))
            if day_first != month_first:
                self._day_first = day_first

    def read(self, text: str) -> str:
        if self._pattern:
            return self._by_pattern(text.strip())
        text = on_24_hours(plain(text))
        if parts := _CHINESE.fullmatch(text):
            return "{}-{}-{} {}".format(*parts.groups()).strip()
        if parts := _YEAR_LAST.fullmatch(text):
            first, between, second, year, clock = parts.groups("")
            day_first = (self._day_first is None and between == ".") or self._day_first
            if day_first is None and int(first) != int(second):
                raise BadInput(_one_order())
            return (
                f"{year}-{second}-{first} {clock}".strip() if day_first else f"{year}-{first}-{second} {clock}".strip()
            )
        if _NAMED_MONTH.match(text) and not re.search(r":\d\d\s*[^\d\s:.]|\.\d{7}", text):  # no zone is guessed
            with contextlib.suppress(ValueError, OverflowError):
                one, other = (parser.parse(text, default=default) for default in _DEFAULTS)
                if one == other:  # nothing was filled in
                    return str(one)
        return text

    def _by_pattern(self, text: str) -> str:
        with contextlib.suppress(ValueError, BadInput, *FAILURES):
            read = datetime.datetime.strptime if "%" in self._pattern else parse_date
            return read(text, self._pattern).isoformat()
        if ISO.fullmatch(text):  # as a workbook's own dates are
            return text
        raise BadInput(say("a date written as {pattern}, which is the `date_format`", pattern=self._pattern))


def _check_pattern(pattern: str) -> None:
    """What a pattern leaves unsaid would be filled in: the year as 1970, and 12:30 as half past midnight."""
    if "%" in pattern:
        letters, year, hour, half = set(re.findall("%(.)", pattern)), "YyGcx", "I", "p"
    else:
        letters, year, hour, half = set(re.sub("'[^']*'", "", pattern)), "yY", "h", "a"
    if pattern and letters.isdisjoint(year):
        raise BadInput(say("the `date_format` {pattern} has no year", pattern=pattern))
    if hour in letters and half not in letters:
        raise BadInput(
            say("the `date_format` {pattern} has a 12-hour clock but no AM or PM. Write HH or %H", pattern=pattern)
        )


def on_24_hours(text: str) -> str:
    return _HALF_DAY.sub(lambda at: f"{int(at[1]) % 12 + 12 * (at[3] in 'pP'):02}{at[2]}", text)
