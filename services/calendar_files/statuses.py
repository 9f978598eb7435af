"""What the words beside a date say about it. A half day is open. A code that could mean either is asked about."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from typing import NamedTuple

from batonflow.engine.calendars.spellings import plain
from batonflow.schemas.calendar_requests import Listed
from batonflow.schemas.errors import BadInput, TooLarge
from batonflow.schemas.sentences import at_field, say

Meanings = Mapping[str, Listed]  # by status, in lower case
Cells = Mapping[int, str]

_OPEN = re.compile(
    r"open|half|work|(?:work(?:ing)?|business|trading)[ _-]?day|班|开市|[工交][作易]日|.*\(班\)|\D*[补補上]班\D*"
    r"|.*(?:half[ _-]?(?:day|session)|early[ _-]?clos|clos(?:es?|ing) early|late open|半[日天]).*|make-?up work.*"
)
_CLOSED = re.compile(
    r"closed?|off|weekend|(?:(?:public|bank|national|federal) )?holiday|full(?:[ _-]?day)?|non-?\w+ day"
    r"|休|休市|休息日?|放假|周末|(?:法定)?节假日|非[工交][作易]日|.*\(休\)"
)
_FLAGS = dict.fromkeys(("1", "1.0", "y", "yes", "t", "true", "是"), True) | dict.fromkeys(
    ("0", "0.0", "n", "no", "f", "false", "否"), False
)
_CODES = {*_FLAGS, *"cehopw"}
_STATUS_HEADING = re.compile(r"(?:\w+[ _])?(?:status|state)|(?:day[ _]?)?type|状态|类型")
# Headings over a column of yes and no, with what yes means.
_FLAG_HEADINGS: dict[Listed, re.Pattern[str]] = {
    "closed": re.compile(r"(?:is[ _]?|是否)?(?:closed|holiday|off[ _]?day|休市|休息日?|放假|节假日)\??"),
    "open": re.compile(
        r"(?:is[ _]?|是否)?(?:open|(?:work(?:ing)?|business|trad(?:e|ing))(?:[ _]?day)?|开市|交易日?|工作日|上班)\??"
    ),
}


class Entry(NamedTuple):
    """One date of a file, and the row or event that it came from."""

    place: str
    day: date
    state: Listed | None  # None if the file does not say


@contextmanager
def at_place(place: str) -> Iterator[None]:
    try:
        yield
    except (BadInput, TooLarge) as error:
        raise type(error)(say("{place}: {error}", place=place, error=error)) from None


def parse_meanings(text: str) -> Meanings:
    meanings: dict[str, Listed] = {}
    for pair in filter(str.strip, plain(text).lower().split(",")):
        status, _, state = map(str.strip, pair.rpartition("="))
        if not status or state not in ("open", "closed"):
            raise BadInput(
                at_field(
                    "statuses", say("{pair} gives no meaning. Write them as h=open,c=closed", pair=repr(pair[:60]))
                )
            )
        meanings[status] = "open" if state == "open" else "closed"
    return meanings


def meaning_of(text: str, meanings: Meanings) -> Listed | None:
    words = text[:200].lower()
    if words in meanings:
        return meanings[words]
    return "closed" if _CLOSED.fullmatch(words) else "open" if _OPEN.fullmatch(words) else None


class StatusColumns:
    """Works out which columns of a table say whether a day is open, and reads them."""

    def __init__(self, rows: Sequence[Cells], headings: Cells, meanings: Meanings) -> None:
        self._meanings = meanings
        self._yes_means: dict[int, Listed] = {}
        self._to_understand: set[int] = set()
        self._counting: set[int] = set()  # such as row numbers, in which a 1 is no status
        columns: dict[int, list[str]] = {}
        for cells in rows:
            for column, text in cells.items():
                columns.setdefault(column, []).extend([text.lower()] if text else [])
        for column, texts in columns.items():
            heading, distinct = headings.get(column, "").lower(), set(texts)
            tells_rows_apart = len(distinct) > 1 or len(texts) < len(rows)
            for state, pattern in _FLAG_HEADINGS.items():
                if pattern.fullmatch(heading) and not distinct.isdisjoint(_FLAGS):
                    self._yes_means[column] = state
            is_coded = 2 * sum(text in _CODES for text in texts) > len(texts) and distinct != {"c"}
            is_status = is_coded or _STATUS_HEADING.fullmatch(heading)
            if "h" in distinct or column in self._yes_means or (is_status and tells_rows_apart):
                self._to_understand.add(column)
            elif len(distinct) > 1 and all(map(str.isdigit, distinct)) and not distinct <= meanings.keys():
                self._counting.add(column)

    def of(self, cells: Cells) -> Listed | None:
        if empty := self._yes_means.keys() - cells.keys():
            raise BadInput(say("column {empty}, which says whether the day is open, is empty", empty=min(empty) + 1))
        states = {self._of_cell(at, text) for at, text in cells.items() if text and at not in self._counting} - {None}
        if len(states) > 1:
            raise BadInput(say("it is marked both as open and as closed. Keep only the column that counts"))
        return states.pop() if states else None

    def _of_cell(self, column: int, text: str) -> Listed | None:
        if state := meaning_of(text, self._meanings):
            return state
        if (yes_means := self._yes_means.get(column)) and text.lower() in _FLAGS:
            return "open" if _FLAGS[text.lower()] == (yes_means == "open") else "closed"
        if column in self._to_understand:
            status = text[:60]
            raise BadInput(
                say(
                    "the status {status} could mean open or closed. Say which with --statuses '{status2}=open' or"
                    " '{status2}=closed', with commas between several",
                    status=repr(status),
                    status2=status,
                )
            )
        return None
