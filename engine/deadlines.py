"""When a job's deadline falls, which business date it is for, and what stands in a run's way."""

from collections.abc import Callable
from datetime import date, timedelta
from itertools import islice
from typing import Any

from batonflow.engine.calendars import BeyondCalendar
from batonflow.engine.schedules import Schedule
from batonflow.engine.schedules.business_days import business_days
from batonflow.engine.schedules.clock import DAY
from batonflow.schemas.sentences import joined, say

_GATES = {
    "start_time": say("its start time"),
    "parameters": say("its SQL parameters"),
    "conditions": say("its conditions"),
    "place": say("an earlier run to end"),
}
_NODES_NAMED = 10


def next_deadline_ms(after_ms: int, time_of_day: str, timezone: str) -> int:
    days = business_days(timezone, time_of_day)
    return days.first_instant(days.date_of(after_ms // 1000) + timedelta(days=1)) * 1000


def date_due(deadline_ms: int, schedules: list[Schedule] | None, timezone: str, day_starts: str | None) -> str | None:
    """The business date that must have succeeded by then, or None if no fire was due in the day before it.

    A job with no triggers, whose `schedules` are None, is due every day.
    """
    days, deadline_s = business_days(timezone, day_starts), deadline_ms // 1000
    today = days.date_of((deadline_ms - 1) // 1000)
    if schedules is None:
        return today.isoformat()
    for since_s in (days.first_instant(today), deadline_s - DAY + 1):
        fires: list[int] = []
        for schedule in schedules:
            try:
                fires += islice(schedule.instants(since_s, deadline_s), 1)
            except BeyondCalendar:
                fires.append(deadline_s)  # it may have been due, and it cannot have fired
        if fires:
            return days.date_of(min(fires)).isoformat()
    return None


def date_due_after(deadline_ms: int, today: str, last_fire_s: Callable[[str], int | None]) -> str | None:
    """For a job that follows others: the business date whose last fire has this as the first deadline after it."""
    for days in (0, -1, 1, -2):  # those jobs may have other zones
        day = (date.fromisoformat(today) + timedelta(days=days)).isoformat()
        if (fire_s := last_fire_s(day)) is not None and 0 < deadline_ms // 1000 - fire_s <= DAY:
            return day
    return None


def what_blocks(run: dict[str, Any]) -> str:
    """`run` is the run as the API gives it."""
    if run["status"] == "pending":
        unmet = [f"{item['name']} ({item['waiting_for']})" for item in run["awaited"] or () if item["state"] != "met"]
        return joined(
            "",
            [
                say("it is waiting for {gates}", gates=_GATES[run["waiting_for"]]),
                say(": {unmet}", unmet=", ".join(unmet)) if unmet else "",
            ],
        )
    if run["status"] != "running":
        return joined(
            "",
            [say("its run is {run}", run=say(run["status"])), say(": {run}", run=run["error"]) if run["error"] else ""],
        )
    places = dict.fromkeys(
        joined(
            "",
            [
                say(
                    "{visit} ({visit2}) is {visit3}",
                    visit=visit["name"] or visit["id"],
                    visit2=visit["id"],
                    visit3=say(visit["state"]),
                ),
                say(", waiting for {visit}", visit=say(visit["waiting_for"])) if visit.get("waiting_for") else "",
            ],
        )
        for visit in run["nodes"]
        if visit["state"] in ("failed", "unknown") or not visit["ended_at"]
    )
    return joined("; ", list(places)[:_NODES_NAMED])
