"""Dates and times in a test, which are in its job's zone."""

import re
from datetime import date, datetime, timedelta

from batonflow.engine.calendars.spellings import parse_date
from batonflow.engine.schedules.business_days import BusinessDays, business_days
from batonflow.engine.schedules.fields import parse_time
from batonflow.engine.starts import parse_start_time_ms
from batonflow.schemas.errors import BadInput
from batonflow.schemas.jobs import Job
from batonflow.testing.reading import Case

_DATED = re.compile(r"(.+?)(?:\s+|T)(\d\d?)(:.+)")
DEFAULT_DATE = date(2025, 1, 15)  # not today, or a test would fail on holidays


def date_of(case: Case) -> date:
    return case.test.day or case.test.business_date or DEFAULT_DATE


def days_of(job: Job | None) -> BusinessDays:
    return business_days((job and job.timezone) or "UTC", job.day_starts if job else None)


def moment_ms(text: str, case: Case, job: Job | None) -> int:
    """A time of day lies in the test's business date, so it may be on the morning after."""
    days, day = days_of(job), date_of(case)
    try:
        if dated := _DATED.fullmatch(text.strip()):
            return parse_start_time_ms(f"{parse_date(dated[1])} {dated[2].zfill(2)}{dated[3]}", days.zone.key)
        time_of_day = timedelta(seconds=parse_time(text))
    except BadInput:
        raise BadInput(f"{text[:40]!r} is not a time. Write it as 15:30 or 2025-09-30 15:30") from None
    moment = datetime(day.year, day.month, day.day, tzinfo=days.zone) + time_of_day
    if moment.timestamp() < days.first_instant(day):
        moment += timedelta(days=1)
    return round(moment.timestamp() * 1000)


def local_text(ms: int | None, job: Job) -> str | None:
    if ms is None:
        return None
    moment = datetime.fromtimestamp(ms / 1000, days_of(job).zone).replace(tzinfo=None)
    return moment.isoformat(" ", "milliseconds" if ms % 1000 else "seconds")
