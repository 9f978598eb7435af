"""Reading the times that people give when they start a run."""

from datetime import datetime
from zoneinfo import ZoneInfo

from batonflow.engine.calendars.spellings import parse_date
from batonflow.engine.schedules.fields import read_field
from batonflow.schemas.errors import BadInput
from batonflow.schemas.sentences import at_field, say


def parse_business_date(text: str) -> str:
    return read_field("business_date", parse_date, text).isoformat()


def parse_start_time_ms(text: str, timezone: str) -> int:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        moment = None
    if moment is None or not 1970 < moment.year < 9000:
        raise BadInput(
            at_field("at", say("{text} is not a time. Write it as 2027-01-04T15:30:00+08:00", text=repr(text[:40])))
        )
    return round(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).timestamp() * 1000)
