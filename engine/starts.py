"""Reading the times that people give when they start a run."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

from schemas.errors import BadInput


def parse_business_date(text: str) -> str:
    try:
        return date.fromisoformat(text.strip()).isoformat()
    except ValueError:
        raise BadInput(f"business_date: {text[:40]!r} is not a date. Write it as 2027-01-04") from None


def parse_start_time(text: str, timezone: str) -> int:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        moment = None
    if moment is None or not 1970 < moment.year < 9000:
        raise BadInput(f"at: {text[:40]!r} is not a time. Write it as 2027-01-04T15:30:00+08:00")
    return round(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).timestamp() * 1000)
