"""The words of schedule descriptions, in English and Chinese."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Literal

from batonflow.engine.calendars.spellings import MONTH_NAMES, WEEKDAY_NAMES

Language = Literal["en", "zh"]

_CHINESE_LENGTHS = {
    "second": "秒",
    "minute": "分钟",
    "hour": "小时",
    "day": "天",
    "week": "周",
    "month": "个月",
    "quarter": "个季度",
    "half_year": "个半年",
    "year": "年",
}


def clock_time(seconds: int) -> str:
    minutes, second = divmod(seconds, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + (f":{second:02}" if second else "")


def ordinal(number: int) -> str:
    suffix = "th" if 11 <= number % 100 <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"


def stretches(values: Sequence[int]) -> list[list[int]]:
    """Sorted values, grouped where they follow each other."""
    groups = groupby(enumerate(values), key=lambda pair: pair[1] - pair[0])
    return [[value for _, value in group] for _, group in groups]


class Words:
    """Called with an English and a Chinese phrase, it returns the one in its language."""

    def __init__(self, language: Language) -> None:
        self._chinese = language == "zh"

    def __call__(self, english: str, chinese: str) -> str:
        return chinese if self._chinese else english

    def listed(self, items: Iterable[str]) -> str:
        *others, last = items
        return self(", ", "、").join(others) + self(" and ", "和") + last if others else last

    def spans(self, values: Sequence[int], name: Callable[[int], str] = str) -> str:
        """A list in which three or more values in a row become "a to b"."""
        items: list[str] = []
        for group in stretches(values):
            items += [name(group[0]) + self(" to ", "至") + name(group[-1])] if len(group) > 2 else map(name, group)
        return self.listed(items)

    def weekday(self, number: int) -> str:
        return self(WEEKDAY_NAMES[number], "周" + "一二三四五六日"[number])

    def month(self, number: int) -> str:
        return self(MONTH_NAMES[number - 1], f"{number}月")

    def day_of_month(self, number: int) -> str:
        return self(ordinal(number), f"{number}日")

    def every(self, count: int, unit: str) -> str:
        english, chinese = unit.replace("_", "-"), _CHINESE_LENGTHS[unit]
        if count == 1:
            return self(f"every {english}", "每" + chinese.removeprefix("个"))
        return self(f"every {count} {english}s", f"每{count}{chinese}")

    def window(self, repeat: str, first: int, last: int) -> str:
        opening, closing = clock_time(first), clock_time(last)
        return self(f"{repeat} from {opening} to {closing}", f"{opening}至{closing}{repeat}")

    def on_weekdays(self, weekdays: Sequence[int]) -> str:
        names = self.spans(weekdays, self.weekday)
        return self(f"every {names}", f"每{names}")
