"""Finds a weekday that a trigger names and its calendar drops every week."""

from calendar import day_name
from datetime import date, timedelta
from itertools import product

from batonflow.engine.schedules.clock import day_clock
from batonflow.engine.schedules.schedule import Schedule
from batonflow.engine.schedules.wording import clock_time
from batonflow.schemas.sentences import say

# One in each half of the year, as two zones may differ by an hour more in summer.
_MONDAYS = (date(2027, 1, 11), date(2027, 7, 12))


def closed_weekday_warning(schedule: Schedule) -> str | None:
    rule = schedule.rule
    calendar, (weekdays, times) = rule.calendar, rule.weekly_times()
    if len(weekdays) == 7:  # it leaves the choice of days to the calendar
        return None
    sometimes_open = {day.weekday() for day in calendar.included_dates}
    for weekday, time_of_day, monday in product(sorted(weekdays), times, _MONDAYS):
        dated = rule.days.date_of(day_clock(rule.zone, monday + timedelta(weekday)).resolve(time_of_day)).weekday()
        if dated in calendar.open_weekdays:
            continue
        drops = say(
            "calendar {name} drops the fire on {day_name} every week",
            name=calendar.name,
            day_name=say(day_name[weekday]),
        )
        if dated != weekday:
            return say(
                "{drops}: at {time_of_day} the job's business date is {day_name}, which is closed. A "
                "trigger's weekdays follow the clock, so let it fire every day and leave the choice to the "
                "calendar",
                drops=drops,
                time_of_day=clock_time(time_of_day),
                day_name=say(day_name[dated]),
            )
        if dated not in sometimes_open:
            return say("{drops}, because that day is closed", drops=drops)
    return None
