"""Attemper's triggers as ours, paused, with the same fire times."""

import re
from datetime import UTC, datetime
from typing import Any

import msgspec

from batonflow.attemper.export import TriggerEntry
from batonflow.schemas.attemper import LAST_MOMENT_MS, MISFIRES
from batonflow.schemas.errors import BadInput
from batonflow.schemas.triggers import Trigger

_DAYS = dict(zip("1234567", ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"), strict=True))
_SIMPLE_MISFIRES = MISFIRES | {2: "once", 3: "once", 4: "skip", 5: "skip"}
_OFFSET_ZONE = re.compile(r"(?:GMT|UTC)([+-])0?(\d\d?)(?::?00)?")
_SECOND_MS = 1000


def zone_of(entry: TriggerEntry) -> str | None:
    """Java also takes GMT+08:00, which the zone database spells with the other sign."""
    if offset := _OFFSET_ZONE.fullmatch(entry.time_zone_id or ""):
        return f"Etc/GMT{'-' if offset[1] == '+' else '+'}{offset[2]}"
    return entry.time_zone_id or None


def trigger_from(kind: str, entry: TriggerEntry, calendar: str | None, now_ms: int) -> Trigger:
    fields: dict[str, Any] = {
        "paused": True,
        "calendar": calendar,
        "timezone": zone_of(entry),
        "start": _moment(entry.start_time),
        "end": _moment(entry.end_time),
        "misfire": MISFIRES.get(entry.misfire_instruction, "skip"),
    }
    if kind == "cron_triggers":
        fields |= {"type": "cron", "expression": entry.expression or ""}
    else:
        fields |= _counted_fields(kind, entry)
        fields["repeat_count"] = None if entry.repeat_count == -1 else entry.repeat_count
        if fields["repeat_count"] is not None or fields["type"] == "calendar_interval":
            fields["start"] = fields["start"] or _moment(now_ms)
    try:
        trigger: Trigger = msgspec.convert(fields, Trigger)
    except msgspec.ValidationError as error:
        raise BadInput(str(error)) from None
    return trigger


def _counted_fields(kind: str, entry: TriggerEntry) -> dict[str, Any]:
    unit, interval = (entry.time_unit or "").lower().replace("season", "quarter"), entry.repeat_interval or 1
    if kind == "calendar_offset_triggers":
        return {
            "type": "calendar_offset",
            "unit": unit or "week",
            "week_start": "SUN",
            "time_of_day": entry.start_time_of_day or "08:00:00",
            "reversed": bool(entry.reversed),
            "inner_offset": entry.inner_offset or 0,
            "outer_offset": entry.outer_offset or 0,
        }
    if entry.trigger_type == "SIMPLE" or unit == "millisecond":
        if interval % _SECOND_MS and entry.repeat_count != 0:
            raise BadInput(
                f"it repeats every {interval} ms, and triggers count whole seconds. Change it and export again"
            )
        misfire = _SIMPLE_MISFIRES.get(entry.misfire_instruction, "skip")
        return {
            "type": "calendar_interval",
            "unit": "second",
            "interval": interval // _SECOND_MS or 1,
            "misfire": misfire,
        }
    if kind == "calendar_interval_triggers":
        return {
            "type": "calendar_interval",
            "unit": unit or "day",
            "interval": interval,
            "preserve_hour_of_day": bool(entry.preserve_day_light),
            "skip_day_if_hour_missing": bool(entry.skip_day_if_no_hour),
        }
    return {
        "type": "daily_interval",
        "unit": unit or "minute",
        "interval": interval,
        "start_time_of_day": entry.start_time_of_day or "00:00:00",
        "end_time_of_day": entry.end_time_of_day or "23:59:59",
        "days_of_week": [_DAYS.get(day, day) for day in (entry.days_of_week or "").replace(",", " ").split()] or None,
    }


def _moment(ms: int | None) -> str | None:
    if not ms or not 0 < ms <= LAST_MOMENT_MS:
        return None
    return datetime.fromtimestamp(ms // _SECOND_MS, UTC).isoformat()
