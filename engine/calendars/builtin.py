"""The calendars that need no import: weekdays, and countries and exchanges from the `holidays` package.

That package answers for any year up to 2100, by extending today's rules and estimating lunar feasts. Much of the work
here is to find where its facts end.
"""

import re
import warnings
from datetime import date, timedelta
from functools import cache
from typing import TYPE_CHECKING

from batonflow.engine.calendars import corrections
from batonflow.engine.calendars.calendar import Calendar

if TYPE_CHECKING:
    from holidays import HolidayBase

_WEEKDAYS = Calendar("weekdays", frozenset(range(5)))
_CODE = re.compile("[A-Z]{2,4}(?:-[A-Z]{2,3})?")
_FIRST_YEAR = 2001  # China's yearly notices are on record from then
_ESTIMATE_MARGIN = timedelta(days=3)  # a feast may come early, and bring its eve with it


def builtin_calendar(name: str) -> Calendar | None:
    if name == _WEEKDAYS.name:
        return _WEEKDAYS
    return _load(name) if _CODE.fullmatch(name) and name in _codes() else None


def builtin_calendar_names() -> list[str]:
    return [_WEEKDAYS.name, *sorted(_codes())]


@cache
def _codes() -> frozenset[str]:
    from holidays.registry import EntityLoader

    countries = EntityLoader.get_country_codes(include_aliases=False)
    regions = (f"{country}-{region}" for country, names in corrections.REGIONS.items() for region in names.split())
    codes = frozenset((*countries, *regions, *EntityLoader.get_financial_codes(include_aliases=False)))
    return codes.difference(corrections.AMBIGUOUS)


def _source(code: str, category: str | None = None) -> "HolidayBase":
    import holidays

    place, _, region = corrections.STANDS_FOR.get(code, code).partition("-")
    load = holidays.country_holidays if len(place) == 2 else holidays.financial_holidays
    return load(place, subdiv=region or None, language="en_US", categories=category and (category,))


def _closed_days(code: str, source: "HolidayBase", days: list[date]) -> set[date]:
    closed = {day for day in days if not source.is_working_day(day)}
    if code in corrections.ALSO_CLOSED:
        category, names = corrections.ALSO_CLOSED[code]
        more = _source(code, category)
        closed.update(day for day in days if day in more and (not names or more[day] in names))
    if since := corrections.WEEKENDS_CLOSED_SINCE.get(code):
        closed.update(day for day in days if day.year >= since and not _WEEKDAYS.includes(day))
    if code in corrections.WEEKEND_HOLIDAYS_MOVE:
        for day in sorted(day for day in source if not _WEEKDAYS.includes(day)):
            while day in closed:
                day += timedelta(days=1)
            closed.add(day)
    return closed.union(corrections.CLOSED_ON.get(code, ())).difference(corrections.OPEN_ON.get(code, ()))


@cache
def _load(code: str) -> Calendar:
    source = _source(code)
    years = _known_years(code, source)
    first, last = date(years[0], 1, 1), date(years[-1], 12, 31)
    days = list(map(date.fromordinal, range(first.toordinal(), last.toordinal() + 1)))
    closed = _closed_days(code, source, days)
    # Older feasts often keep the label long after they were held, so only recent ones count.
    estimates = [day for day, name in source.items() if day.year >= _edition_year() and "estimated" in name]
    return Calendar(
        code,
        _WEEKDAYS.open_weekdays,
        excluded_dates=frozenset(day for day in closed if _WEEKDAYS.includes(day)),
        included_dates=frozenset(day for day in days if day not in closed and not _WEEKDAYS.includes(day)),
        covers_from=first,
        covers_until=min([last, *(day - _ESTIMATE_MARGIN for day in estimates)]),
    )


def _known_years(code: str, source: "HolidayBase") -> list[int]:
    """The latest unbroken run of years for which `source` has the official days."""
    last = min(source.end_year, _edition_year())
    decreed = 0 if code in corrections.NO_LONGER_SWAPS else _last_year_with_moved_days(source)
    if decreed and decreed >= last - 2:  # it still moves days by yearly decree, so a year without one is unknown
        last = min(last, decreed)
    known: list[int] = []
    for year in range(last, max(source.start_year, _FIRST_YEAR) - 1, -1):
        with warnings.catch_warnings(record=True) as gaps:  # how the package says that it lacks a year's feasts
            warnings.simplefilter("always", UserWarning)
            source.get(date(year, 1, 1))
        if not gaps:
            known.insert(0, year)
        elif known:
            break
    return known


@cache
def _edition_year() -> int:
    """The last year that the installed package can know about. China's notice, out each autumn, dates it."""
    return _last_year_with_moved_days(_source("CN"))


def _last_year_with_moved_days(source: "HolidayBase") -> int:
    """The last year in which a day off is swapped for a working weekend, or 0."""
    return max(
        (
            year
            for year, entries in getattr(source, "special_public_holidays", {}).items()
            # A swap is listed as (month, day, month, day); a plain day off as (month, day, name).
            if any(len(entry) > 3 for entry in (entries if isinstance(entries[0], tuple) else [entries]))
        ),
        default=0,
    )
