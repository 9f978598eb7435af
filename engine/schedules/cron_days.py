"""Which days of a month a cron expression picks.

That depends only on the month's shape: the weekday of its 1st (0 is Monday) and its length.
"""

from calendar import SATURDAY, SUNDAY
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True, slots=True)
class ListedDays:
    """Lists, ranges and steps of days and weekdays."""

    days: tuple[int, ...] = tuple(range(1, 32))
    weekdays: tuple[int, ...] = tuple(range(7))
    either: bool = False  # crontab: with both fields restricted, one match is enough


@dataclass(frozen=True, slots=True)
class OneDay:
    """`15W`, `L`, `L-3` and `LW`."""

    day: int  # 0 is the month's last day, and -3 three days before it
    nearest_weekday: bool


@dataclass(frozen=True, slots=True)
class NthWeekday:
    """`FRI#3` and `FRIL`."""

    weekday: int
    nth: int  # 0 is the last


DayRule = ListedDays | OneDay | NthWeekday


@lru_cache(maxsize=16_384)
def days_of_month(rule: DayRule, first_weekday: int, length: int) -> tuple[int, ...]:
    weekday_of = {day: (first_weekday + day - 1) % 7 for day in range(1, length + 1)}
    match rule:
        case ListedDays(days, weekdays, either):
            enough = any if either else all
            return tuple(day for day, weekday in weekday_of.items() if enough((day in days, weekday in weekdays)))
        case NthWeekday(weekday, nth):
            matching = tuple(day for day in weekday_of if weekday_of[day] == weekday)
            return matching[nth - 1 : nth] if nth else matching[-1:]
        case OneDay(day, nearest_weekday):
            day = day if day > 0 else length + day
            if day not in weekday_of:
                return ()
            if nearest_weekday and weekday_of[day] == SATURDAY:
                return (day - 1 if day > 1 else day + 2,)
            if nearest_weekday and weekday_of[day] == SUNDAY:
                return (day + 1 if day < length else day - 2,)
            return (day,)
