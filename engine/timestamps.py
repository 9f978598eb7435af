"""Instants are kept as epoch milliseconds, and shown as ISO 8601 in UTC."""

import functools
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

DAY_MS = 86_400_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@functools.lru_cache(4096)
def iso(ms: int) -> str:
    return (_EPOCH + timedelta(milliseconds=ms)).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def optional_iso(ms: int | None) -> str | None:
    return None if ms is None else iso(ms)


def local_minute(ms: int, zone: str) -> str:
    """For a message to people, as in 2027-01-05 06:20 Asia/Shanghai."""
    return f"{datetime.fromtimestamp(ms // 1000, ZoneInfo(zone.strip())):%Y-%m-%d %H:%M} {zone}"


def id_prefix(ms: int) -> str:
    """How an id made at this instant begins, so that a span of time is a range of ids."""
    return f"{max(ms, 0):011x}"


def time_of_id(id: str) -> int:
    return int(id[:11], 16)
