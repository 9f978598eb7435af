"""Reads Quartz cron expressions (six or seven fields) and crontab lines (five)."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

from batonflow.engine.calendars.spellings import MONTH_NAMES, plain
from batonflow.engine.schedules.cron_days import DayRule, ListedDays, NthWeekday, OneDay
from batonflow.schemas.calendars import LAST_YEAR
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say

_NICKNAMES = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * 0",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
}
_TERM = re.compile(r"(?:\*|(?P<low>\w+)(?:-(?P<high>\w+))?|(?=/))(?:/(?P<step>\d{1,4}))?", re.ASCII)
_ONE_DAY = re.compile(r"L(?:-(?P<back>\d\d?))?W?|(?P<day>\d\d?)W", re.ASCII)
_NTH_WEEKDAY = re.compile(r"(?P<weekday>\w+)(?:L|#(?P<nth>[1-5]))", re.ASCII)
# More likely a weekday or a year, even a mistyped one, than a command.
_FURTHER_FIELD = re.compile(
    r"[\d*?L][-\d*?/,#L]*|(?:SUN|MON|TUE|WED|THU|FRI|SAT)(?:[A-Z]{0,3}DAY|[LSR]{0,2})(?:[-,#/].*)?"
)


@dataclass(frozen=True, slots=True)
class Cron:
    """The values that each field of an expression matches."""

    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: DayRule
    months: tuple[int, ...]
    years: tuple[int, ...] | None
    follows_clock: bool  # an hour field with * or / fires at every matching reading, so twice in an overlap

    def times_between(self, first: int, stop: int) -> Iterator[int]:
        """The matching times of day, in seconds, from `first` up to but not including `stop`."""
        for hour in self.hours[bisect_left(self.hours, first // 3600) :]:
            for minute in self.minutes[bisect_left(self.minutes, first // 60 - hour * 60) :]:
                base = hour * 3600 + minute * 60
                for second in self.seconds[bisect_left(self.seconds, first - base) :]:
                    if base + second >= stop:
                        return
                    yield base + second


@dataclass(frozen=True)
class _Field:
    label: str
    low: int
    high: int
    longest_step: int
    cycle: int | None  # a range that wraps comes round after this many values
    names: tuple[str, ...] = ()

    def number(self, text: str) -> int:
        for value, name in enumerate(self.names, self.low):
            if len(text) >= 3 and name.startswith(text):
                return value
        if text.isdecimal() and len(text) <= 4 and self.low <= int(text) <= self.high:
            return int(text)
        names = say(" or {names} to {names2}", names=self.names[0][:3], names2=self.names[-1][:3]) if self.names else ""
        raise BadInput(
            say(
                "the {label} must be {low} to {high}{names}, not {text}",
                label=say(self.label),
                low=self.low,
                high=self.high,
                names=names,
                text=repr(text),
            )
        )

    def term(self, text: str) -> list[int]:
        match = _TERM.fullmatch(text)
        if not match:
            raise BadInput(
                say(
                    "the {label} cannot be {text}. Use *, a value, a range a-b, a step a/n or a list",
                    label=say(self.label),
                    text=repr(text),
                )
            )
        step = int(match["step"] or 1)
        if step < 1 or (step > self.longest_step and not match["high"]):
            raise BadInput(
                say(
                    "the step of the {label} must be 1 to {longest_step}, not {step}",
                    label=say(self.label),
                    longest_step=self.longest_step,
                    step=step,
                )
            )
        low = self.number(match["low"]) if match["low"] else self.low
        high = self.high if match["step"] or not match["low"] else low
        if match["high"]:
            high = self.number(match["high"])
        if self.cycle is None:
            if high < low:
                raise BadInput(
                    say("the range of {label}s {text} ends before it begins", label=say(self.label), text=repr(text))
                )
            return list(range(low, high + 1, step))
        values = range(low, high + 1 + (self.cycle if high < low else 0), step)
        return [self.low + (value - self.low) % self.cycle for value in values]


_WEEKDAY_NAMES = ("SUNDAY", "MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY")
_SECOND = _Field("second", 0, 59, 59, 60)
_MINUTE = _Field("minute", 0, 59, 59, 60)
_HOUR = _Field("hour", 0, 23, 23, 24)
_DAY = _Field("day of the month", 1, 31, 31, 31)
_MONTH = _Field("month", 1, 12, 12, 12, tuple(name.upper() for name in MONTH_NAMES))
_WEEKDAY = _Field("day of the week", 1, 7, 7, 7, _WEEKDAY_NAMES)
_YEAR = _Field("year", 1970, LAST_YEAR, LAST_YEAR - 1970, None)
_CRONTAB_MINUTE = replace(_MINUTE, longest_step=60)
_CRONTAB_HOUR = replace(_HOUR, longest_step=24)
_CRONTAB_WEEKDAY = replace(_WEEKDAY, low=0)


@lru_cache(maxsize=16_384)
def parse_cron(expression: str) -> Cron:
    try:
        return _parse(expression)
    except BadInput:
        if schedule := _before_command(expression):
            raise BadInput(
                say(
                    "drop the command, and keep only the schedule: {schedule}. The job's flow says what runs",
                    schedule=repr(schedule),
                )
            ) from None
        raise


def _before_command(line: str) -> str | None:
    """The schedule of a whole line from a crontab, or of a Quartz expression that has words after it."""
    words = plain(line).split()
    for count in (7, 6, 5, 1):
        if len(words) > count and not _FURTHER_FIELD.fullmatch(words[count].upper()):
            with suppress(BadInput):
                _parse(schedule := " ".join(words[:count]))
                return schedule
    return None


def _parse(expression: str) -> Cron:
    text = plain(expression).upper()
    if text.startswith("@") and text not in _NICKNAMES:
        raise BadInput(
            say(
                "{expression} is not one of {nicknames}",
                expression=repr(expression[:40]),
                nicknames=", ".join(_NICKNAMES).lower(),
            )
        )
    fields = _NICKNAMES.get(text, text).split()
    if len(fields) == 5:
        return _crontab(*fields)
    if len(fields) in (6, 7):
        return _quartz(*fields)
    raise BadInput(
        say(
            "it needs five fields (crontab: minute hour day month weekday), or six or seven (Quartz: "
            "second minute hour day month weekday year), not {count}",
            count=len(fields),
        )
    )


@lru_cache(maxsize=4096)
def _values(field: _Field, text: str) -> tuple[int, ...]:
    return tuple(sorted({value for term in text.split(",") for value in field.term(term)}))


def _weekday(field: _Field, value: int) -> int:
    """Both dialects begin with Sunday, but at different numbers. Ours is date.weekday()."""
    return (value - field.low - 1) % 7


def _weekdays(field: _Field, text: str) -> tuple[int, ...]:
    return tuple(sorted(_weekday(field, value) for value in _values(field, text)))


def _follows_clock(hour: str) -> bool:
    return "*" in hour or "/" in hour


def _crontab(minute: str, hour: str, day: str, month: str, weekday: str) -> Cron:
    if any("?" in field or "#" in field for field in (minute, hour, day, month, weekday)):
        raise BadInput(say("five fields make a crontab line, which has no ? or #. For Quartz, put the seconds first"))
    either = not day.startswith("*") and not weekday.startswith("*")
    days = ListedDays(_values(_DAY, day), _weekdays(_CRONTAB_WEEKDAY, weekday), either)
    minutes, hours = _values(_CRONTAB_MINUTE, minute), _values(_CRONTAB_HOUR, hour)
    return Cron((0,), minutes, hours, days, _values(_MONTH, month), None, _follows_clock(hour))


def _quartz(second: str, minute: str, hour: str, day: str, month: str, weekday: str, year: str = "*") -> Cron:
    if (day == "?") == (weekday == "?"):
        raise BadInput(say("exactly one of the day of the month (4th field) and the day of the week (6th) must be ?"))
    return Cron(
        _values(_SECOND, second),
        _values(_MINUTE, minute),
        _values(_HOUR, hour),
        _quartz_weekday(weekday) if day == "?" else _quartz_day(day),
        _values(_MONTH, month),
        None if year == "*" else _values(_YEAR, year),
        _follows_clock(hour),
    )


def _quartz_day(text: str) -> DayRule:
    if match := _ONE_DAY.fullmatch(text):
        back = int(match["back"] or 0)
        if back > 30:
            raise BadInput(say("L-n counts back at most 30 days, not {back}", back=back))
        return OneDay(_DAY.number(match["day"]) if match["day"] else -back, nearest_weekday=text.endswith("W"))
    if "L" in text or "W" in text:
        raise BadInput(
            say(
                "the day of the month cannot be {text}. L, L-3, LW and 15W stand alone, never in a list",
                text=repr(text),
            )
        )
    return ListedDays(days=_values(_DAY, text))


def _quartz_weekday(text: str) -> DayRule:
    if text == "L":
        text = "SAT"
    if match := _NTH_WEEKDAY.fullmatch(text):
        return NthWeekday(_weekday(_WEEKDAY, _WEEKDAY.number(match["weekday"])), int(match["nth"] or 0))
    if "L" in text or "#" in text:
        raise BadInput(
            say(
                "the day of the week cannot be {text}. FRIL and FRI#1 to FRI#5 stand alone, never in a list",
                text=repr(text),
            )
        )
    return ListedDays(weekdays=_weekdays(_WEEKDAY, text))
