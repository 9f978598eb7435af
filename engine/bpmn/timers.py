"""Timer events: when a duration, a date or a cycle is next due."""

import bisect
import datetime
import re
import zoneinfo
from collections.abc import Callable
from dataclasses import dataclass

from batonflow.engine.bpmn.names import BPMN, Element, display
from batonflow.engine.bpmn.reading import Reading, quoted
from batonflow.engine.calendars.periods import add_units
from batonflow.engine.durations import parse_period
from batonflow.engine.expressions import compile_text, is_constant
from batonflow.engine.plan import Evaluate, Scope, Timer
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say
from batonflow.schemas.values import as_text, normalise

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MILLISECOND = datetime.timedelta(milliseconds=1)
_SHORTEST_MONTH_MS = 27 * 86_400_000  # less a day, for changes of the clock
_CYCLE = re.compile(r"R([0-9]{0,9})/(?:([^/]+)/)?(P[^/]*)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class _Schedule:
    """Fires `repeats` times (None: for ever), a period apart. With no start, the first is one period away."""

    start: datetime.datetime | None = None
    months: int = 0
    milliseconds: int = 0
    repeats: int | None = 1

    @property
    def is_relative(self) -> bool:
        return self.start is None

    def due(self, scope: Scope, now_ms: int, times_fired: int, timezone: str) -> int | None:
        if self.repeats is not None and times_fired >= self.repeats:
            return None
        try:
            zone = zoneinfo.ZoneInfo(timezone)
            if self.start is None:
                return self._periods_after((_EPOCH + now_ms * _MILLISECOND).astimezone(zone), 1)
            start = self.start if self.start.tzinfo else self.start.replace(tzinfo=zone)
            return self._next_slot(start, now_ms, times_fired)
        except (ValueError, OverflowError, OSError, zoneinfo.ZoneInfoNotFoundError) as error:
            raise BadInput(
                say(
                    "the timer has no valid time in the timezone {timezone}: {error}",
                    timezone=repr(timezone),
                    error=error,
                )
            ) from None

    def _next_slot(self, start: datetime.datetime, now_ms: int, times_fired: int) -> int | None:
        """Slots that have gone by are skipped. If all have, a timer that never fired does so once, at once."""
        if self.repeats == 1:
            return self._periods_after(start, 0)
        earliest_ms = now_ms + 1 if times_fired else now_ms
        shortest_period_ms = self.months * _SHORTEST_MONTH_MS + self.milliseconds
        slots = range(max(0, (earliest_ms - self._periods_after(start, 0)) // shortest_period_ms + 1))
        gone = bisect.bisect_left(slots, earliest_ms, key=lambda slot: self._periods_after(start, slot))
        slot = max(gone, times_fired)
        if self.repeats is not None and slot >= self.repeats:
            return None if times_fired else self._periods_after(start, self.repeats - 1)
        return self._periods_after(start, slot)

    def _periods_after(self, moment: datetime.datetime, count: int) -> int:
        if self.months:
            moment = add_units(moment, self.months * count, "month")
        return (moment - _EPOCH) // _MILLISECOND + self.milliseconds * count


@dataclass(frozen=True, slots=True)
class _Computed:
    evaluate: Evaluate
    parse: Callable[[str], _Schedule]

    @property
    def is_relative(self) -> bool:
        return self.parse is _duration

    def schedule(self, scope: Scope) -> _Schedule:
        return self.parse(as_text(normalise(self.evaluate(scope))).strip())

    def due(self, scope: Scope, now_ms: int, times_fired: int, timezone: str) -> int | None:
        if times_fired and self.parse is not _cycle:
            return None
        return self.schedule(scope).due(scope, now_ms, times_fired, timezone)


def _duration(text: str) -> _Schedule:
    return _Schedule(None, *parse_period(text))


def _date(text: str) -> _Schedule:
    try:
        return _Schedule(datetime.datetime.fromisoformat(text))
    except ValueError:
        raise BadInput(
            say("{text} is not an ISO 8601 time such as 2027-01-04T17:30:00+08:00", text=quoted(text))
        ) from None


def _cycle(text: str) -> _Schedule:
    cycle = _CYCLE.fullmatch(text)
    if cycle is None:
        raise BadInput(
            say(
                "{text} is not an ISO 8601 cycle such as R/PT1H, R3/PT1H or R3/2027-01-04T09:00/PT1H", text=quoted(text)
            )
        )
    repeats, start, period = cycle.groups()
    months, milliseconds = parse_period(period)
    if not (months or milliseconds):
        raise BadInput(say("the cycle {text} has a period of zero", text=quoted(text)))
    if repeats and not int(repeats):
        raise BadInput(say("the cycle {text} never fires", text=quoted(text)))
    return _Schedule(_date(start).start if start else None, months, milliseconds, int(repeats) if repeats else None)


_PARSERS = {BPMN + "timeDuration": _duration, BPMN + "timeDate": _date, BPMN + "timeCycle": _cycle}


def read_timer(reading: Reading, definition: Element) -> Timer | None:
    when = reading.child(definition, *_PARSERS)
    if when is None:
        reading.error(
            definition, say("does not say when it fires"), say("Give it a timeDuration, timeDate or timeCycle")
        )
        return None

    def compile_timer(source: str) -> Timer:
        timer = _Computed(compile_text(source), _PARSERS[when.tag])
        return timer.schedule({}) if is_constant(source) else timer

    source = reading.formula(when)
    return reading.compiled(when, display(when.tag), compile_timer, source) if source else None
