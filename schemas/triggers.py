"""Triggers: when a job fires. Dates and times are text as people type it, which `batonflow.engine.schedules` reads."""

from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from batonflow.schemas.calendars import MAX_CALENDAR_DATES, Weekday
from batonflow.schemas.values import Variables

Misfire = Literal["once", "all", "skip"]
ClockUnit = Literal["second", "minute", "hour"]
PeriodUnit = Literal["week", "month", "quarter", "half_year", "year"]
IntervalUnit = Literal["second", "minute", "hour", "day", "week", "month", "quarter", "half_year", "year"]

MAX_REPEAT_COUNT = 1_000_000_000

Interval = Annotated[int, Meta(ge=1, le=1_000_000_000, description="How many units lie between two fires")]


class BaseTrigger(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="type"):
    timezone: Annotated[str | None, Meta(description="Such as Asia/Shanghai. Empty means the job's")] = None
    start: Annotated[str | None, Meta(description="No fire before this: 2027-01-04 or 2027-01-04T09:00")] = None
    end: Annotated[str | None, Meta(description="No fire after this. A date alone includes that whole day")] = None
    calendar: Annotated[str | None, Meta(description="Count only this calendar's open days, such as XSHG")] = None
    misfire: Annotated[Misfire, Meta(description="After missed fires: run once, run all, or skip them")] = "once"
    variables: Annotated[dict[str, Any], Meta(description="Given to each run that this trigger starts")] = (
        msgspec.field(default_factory=dict)
    )
    paused: Annotated[bool, Meta(description="A paused trigger does not fire")] = False


class CountedTrigger(BaseTrigger, frozen=True, kw_only=True):
    repeat_count: Annotated[
        Annotated[int, Meta(ge=0, le=MAX_REPEAT_COUNT)] | None,
        Meta(description="How many more fires follow the first, counted from start. Empty means no limit"),
    ] = None


class CronTrigger(BaseTrigger, frozen=True, kw_only=True, tag="cron"):
    """Fires at the times that a cron expression matches."""

    expression: Annotated[
        str,
        Meta(
            max_length=1000, description="Quartz cron (0 30 15 ? * MON-FRI), a crontab line (30 15 * * 1-5) or @daily"
        ),
    ]
    excluded_dates: Annotated[
        tuple[str, ...], Meta(max_length=MAX_CALENDAR_DATES, description="Dates on which it does not fire")
    ] = ()


class DailyIntervalTrigger(CountedTrigger, frozen=True, kw_only=True, tag="daily_interval"):
    """Fires at a fixed interval within a window of each day."""

    interval: Interval = 1
    unit: Annotated[ClockUnit, Meta(description="The unit of the interval, which is at most 24 hours")] = "minute"
    start_time_of_day: Annotated[str, Meta(description="Each day's first fire, such as 09:30")] = "00:00:00"
    end_time_of_day: Annotated[str, Meta(description="No fire later in the day than this")] = "23:59:59"
    days_of_week: Annotated[tuple[Weekday, ...] | None, Meta(description="Leave out for every day")] = None


class CalendarIntervalTrigger(CountedTrigger, frozen=True, kw_only=True, tag="calendar_interval"):
    """Fires at its start and then every so many units, always counted from the start."""

    start: Annotated[str, Meta(description="The first fire, such as 2027-01-04T09:00")]
    interval: Interval = 1
    unit: Annotated[IntervalUnit, Meta(description="Days and longer units keep the start's time of day")] = "day"
    preserve_hour_of_day: Annotated[bool, Meta(description="Needed for skip_day_if_hour_missing to apply")] = True
    skip_day_if_hour_missing: Annotated[
        bool, Meta(description="Drop a fire whose time the clocks jump over, instead of firing right after the jump")
    ] = False


class CalendarOffsetTrigger(CountedTrigger, frozen=True, kw_only=True, tag="calendar_offset"):
    """Fires on the first, nth or last open day of each period."""

    unit: Annotated[PeriodUnit, Meta(description="The period")] = "month"
    week_start: Annotated[Weekday, Meta(description="The day on which a week begins")] = "MON"
    time_of_day: Annotated[str, Meta(description="Such as 15:30")] = "08:00:00"
    inner_offset: Annotated[int, Meta(ge=0, description="Which open day: 0 is the first, 1 the second")] = 0
    reversed: Annotated[bool, Meta(description="Count from the period's end, so that 0 is its last open day")] = False
    outer_offset: Annotated[
        int, Meta(ge=-3660, le=3660, description="Then move this many plain days later (earlier if negative)")
    ] = 0


class MessageTrigger(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="type", tag="message"
):
    """Starts one run for each message of a name."""

    message: Annotated[str, Meta(description="The message's name")]
    key_variable: Annotated[str | None, Meta(description="The run gets the message's key under this name")] = None
    variables: Annotated[dict[str, Any], Meta(description="Given to each run that this trigger starts")] = (
        msgspec.field(default_factory=dict)
    )
    paused: Annotated[bool, Meta(description="A paused trigger does not fire")] = False

    # To the scheduler it is a trigger that is never due.
    timezone: ClassVar[None] = None
    calendar: ClassVar[None] = None
    misfire: ClassVar[Misfire] = "skip"


TimedTrigger = CronTrigger | DailyIntervalTrigger | CalendarIntervalTrigger | CalendarOffsetTrigger
Trigger = TimedTrigger | MessageTrigger


SHORTEST_DELAY_MS = 5000


class Delay(msgspec.Struct, frozen=True):
    """A start of a job that a service orders for later. Delays have names of their own, apart from triggers."""

    job: str
    nonce: str  # tells it from an earlier delay with the same id
    variables: Variables
    started_by: str
    last_at: int  # no start is due after this
    every_ms: int
    misfire: Misfire
    calendars: list[str]
