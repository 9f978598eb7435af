"""The business dates on which a `job` condition needs the other job to have succeeded."""

from calendar import MONDAY
from datetime import date

from batonflow.engine.calendars.calendar import EVERY_DAY, Calendar
from batonflow.engine.calendars.periods import period_holding
from batonflow.engine.calendars.trade_dates import trade_date
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import say


def awaited_dates(business_date: str, other: str | None, period: str | None, calendar: Calendar | None) -> list[str]:
    """`other` is a trade date. A period ends at that date. Raises BadInput, as for a date beyond the calendar."""
    day = date.fromisoformat(business_date)
    if other:
        if (number := trade_date(other, day, calendar)) is None:
            raise BadInput(say("{business_date} has no trade date {other}", business_date=business_date, other=other))
        day = date(number // 10_000, number // 100 % 100, number % 100)
    if not period:
        return [day.isoformat()]
    try:
        first = period_holding(day, period, MONDAY)[0]
    except (ValueError, OverflowError):
        raise BadInput(say("the {period} of {day} is outside the years 1 to 9999", period=period, day=day)) from None
    days = map(date.fromordinal, range(first.toordinal(), day.toordinal() + 1))
    return [each.isoformat() for each in days if (calendar or EVERY_DAY).includes(each)]
