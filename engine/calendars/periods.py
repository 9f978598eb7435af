"""Weeks, months, quarters, half-years and years."""

from calendar import monthrange
from datetime import date, timedelta
from typing import TypeVar

ONE_DAY = timedelta(days=1)
MONTHS_IN = {"month": 1, "quarter": 3, "half_year": 6, "year": 12}
DAYS_IN = {"day": 1, "week": 7}

Dated = TypeVar("Dated", bound=date)


def add_units(day: Dated, count: int, unit: str) -> Dated:
    """Move by whole units. A day that the month lacks becomes the month's last. A time of day stays as it is."""
    if unit in DAYS_IN:
        return day + timedelta(days=count * DAYS_IN[unit])
    year, month = divmod(day.year * 12 + day.month - 1 + count * MONTHS_IN[unit], 12)
    return day.replace(year, month + 1, day.day if day.day <= 28 else min(day.day, monthrange(year, month + 1)[1]))


def units_between(earlier: date, later: date, unit: str) -> int:
    """How many units fit between two dates. Months are told apart by name alone, whatever the days."""
    if unit in DAYS_IN:
        return (later - earlier).days // DAYS_IN[unit]
    return ((later.year - earlier.year) * 12 + later.month - earlier.month) // MONTHS_IN[unit]


def period_holding(day: date, unit: str, week_start: int) -> tuple[date, date]:
    """The first and last date of the period that `day` lies in."""
    if unit == "week":
        first = day - timedelta(days=(day.weekday() - week_start) % 7)
    else:
        first = date(day.year, day.month - (day.month - 1) % MONTHS_IN[unit], 1)
    return first, add_units(first, 1, unit) - ONE_DAY
