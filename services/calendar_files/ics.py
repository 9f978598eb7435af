"""Reads the all-day events of an iCalendar file."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any

import icalendar
from dateutil.rrule import rrulestr  # type: ignore[import-untyped,unused-ignore]

from batonflow.engine.calendars.spellings import plain
from batonflow.schemas.calendars import FIRST_YEAR, LAST_YEAR
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.services.calendar_files.statuses import Entry, Meanings, at_place, meaning_of

_MOST_RULES = 100
_YEARLY_PARTS = {"FREQ", "INTERVAL", "COUNT", "UNTIL", "BYMONTH", "BYMONTHDAY", "BYDAY", "BYSETPOS", "WKST"}


def event_entries(text: str, meanings: Meanings, until: date | None) -> Iterator[Entry]:
    try:
        # As bytes, because the library takes one line of text for the name of a file.
        lines = b"\n".join(map(bytes.rstrip, text.strip().encode(errors="replace").splitlines()))
        calendars = icalendar.Calendar.from_ical(lines, multiple=True)
        if not calendars:
            raise ValueError("it is cut short")
        yield from _entries([event for each in calendars for event in each.walk("VEVENT")], meanings, until)
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError) as error:
        raise BadInput(say("it is not a valid iCalendar file: {error}", error=str(error)[:200])) from None


def _entries(events: list[Any], meanings: Meanings, until: date | None) -> Iterator[Entry]:
    if sum("RRULE" in event for event in events) > _MOST_RULES:
        raise BadInput(say("at most {most} events may repeat", most=_MOST_RULES))
    # A rule may reach back decades, but the file is complete only for the years of its movable holidays.
    years = [event.start.year for event in events if "RRULE" not in event and "RECURRENCE-ID" not in event]
    first = date(min(years, default=FIRST_YEAR), 1, 1)
    last = until or (date(max(years), 12, 31) if years else None)
    moved = {(event.get("UID"), _day(event["RECURRENCE-ID"].dt)) for event in events if "RECURRENCE-ID" in event}
    marks_days_off = any(_summary(event).endswith("(休)") for event in events)  # the rest are festivals and seasons
    for event in events:
        summary = _summary(event)
        state = meaning_of(summary, meanings)
        is_observance = str(event.get("DESCRIPTION", "")).startswith("Observance")  # as Google marks a working day
        if str(event.get("STATUS")).upper() == "CANCELLED" or (not state and (marks_days_off or is_observance)):
            continue
        with at_place(
            place := say("the event {summary} on {start}", summary=repr(summary[:60]), start=_day(event.start))
        ):
            length = _length(event, may_be_timed=state is not None)
            for start in _starts(event, first, last):
                if not FIRST_YEAR <= start.year <= LAST_YEAR:
                    raise BadInput(
                        say(
                            "it is not in the years {first_year} to {last_year}",
                            first_year=FIRST_YEAR,
                            last_year=LAST_YEAR,
                        )
                    )
                if "RECURRENCE-ID" in event or (event.get("UID"), start) not in moved:
                    yield from (Entry(place, start + timedelta(offset), state) for offset in range(length))


def _summary(event: Any) -> str:
    return plain(str(event.get("SUMMARY", "")))


def _day(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment


def _length(event: Any, *, may_be_timed: bool) -> int:
    """In days. An event ends before the day that it names as its end."""
    start, end = event.start, event.end
    days: int = (_day(end) - _day(start)).days
    if isinstance(start, datetime):
        if not may_be_timed and (start.time() != time() or time() < end.time() < time(23, 59)):
            raise BadInput(say("it lasts only part of a day. Make it an all-day event, or remove it"))
        days += end.time() != time()
    return max(days, 1)


def _starts(event: Any, first: date, last: date | None) -> list[date]:
    starts = {_day(event.start)}
    if rule := event.get("RRULE"):
        if isinstance(rule, list) or rule["FREQ"] != ["YEARLY"] or not _YEARLY_PARTS.issuperset(rule):
            raise BadInput(say("only a yearly repeat can be read. For a day of each week, give --excluded-weekdays"))
        if not (last or "COUNT" in rule or "UNTIL" in rule):
            raise BadInput(say("it repeats without end. Give --covers-until"))
        repeats = rrulestr(rule.to_ical().decode(), dtstart=datetime.combine(min(starts), time()), ignoretz=True)
        bounds = (datetime.combine(day, time()) for day in (first, last or date(LAST_YEAR, 12, 31)))
        starts = set(map(_day, repeats.between(*bounds, inc=True)))
    starts.update(_day(start) for start, _ in event.rdates)
    return sorted(starts.difference(map(_day, event.exdates)))
