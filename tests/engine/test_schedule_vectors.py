"""Answers recorded from Quartz, with our deliberate departures."""

import json
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path

import msgspec
import pytest

from batonflow.engine.calendars import calendar_from
from batonflow.engine.schedules import compile_schedule, describe
from batonflow.schemas.calendars import CalendarDefinition
from batonflow.schemas.errors import BadInput
from batonflow.schemas.triggers import Trigger
from tests.support.firing import fires_after

VECTORS = Path(__file__).parents[1] / "vectors"
DEFINITIONS = msgspec.json.decode((VECTORS / "calendars.json").read_bytes(), type=dict[str, CalendarDefinition])
# Quartz's calendars answer for every date, and some of its answers lie outside the years that they list.
CALENDARS = {
    name: replace(calendar_from(name, each), covers_from=None, covers_until=None) for name, each in DEFINITIONS.items()
}
CASES = [
    {"type": kind, **json.loads(line)}
    for kind in ("cron", "daily_interval", "calendar_interval", "calendar_offset")
    for line in (VECTORS / f"{kind}.jsonl").read_text(encoding="utf-8").splitlines()
]
NOT_TRIGGER_FIELDS = {"id", "after", "next", "error", "reference", "why"}
NOON_THOUGH_QUARTZ_REFUSES = ("0 12 * * *", "0 0 12 * * ？")  # a crontab line, and a full-width question mark


def trigger_of(case):
    return msgspec.convert({name: case[name] for name in case.keys() - NOT_TRIGGER_FIELDS}, Trigger)


@pytest.mark.parametrize("case", [case for case in CASES if "next" in case], ids=lambda case: case["id"])
def test_fires(case):
    trigger = trigger_of(case)
    schedule = compile_schedule(trigger, CALENDARS.get(trigger.calendar), "UTC")
    after = datetime.fromisoformat(case["after"])

    assert [fire.isoformat() for fire in islice(fires_after(schedule, after), 8)] == case["next"]
    for expected in case["next"]:
        after = next(fires_after(schedule, after))
        assert after.isoformat() == expected
    assert describe(trigger, "en") != describe(trigger, "zh")


@pytest.mark.parametrize("case", [case for case in CASES if "next" not in case], ids=lambda case: case["id"])
def test_refusals(case):
    if case.get("expression") in NOON_THOUGH_QUARTZ_REFUSES:
        assert describe(trigger_of(case), "en") == "Every day at 12:00"
        return
    with pytest.raises((BadInput, msgspec.ValidationError)):
        compile_schedule(trigger_of(case), None, "UTC")
