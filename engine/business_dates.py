"""The one date that a run is about."""

from datetime import datetime
from zoneinfo import ZoneInfo


def business_date_of(ms: int, timezone: str, day_starts: str | None) -> str:
    return datetime.fromtimestamp(ms / 1000, ZoneInfo(timezone)).date().isoformat()
