"""Runs and visits, as they come from the API, put into words."""

from datetime import UTC, datetime
from typing import Any

from batonflow.cli.output import one_line

View = dict[str, Any]

_GATES = {
    "start_time": "its start time",
    "parameters": "its parameters",
    "conditions": "its conditions",
    "place": "its turn",
}


def local_time(moment: str | None) -> str:
    """In this machine's zone, with its offset."""
    return datetime.fromisoformat(moment).astimezone().isoformat(" ", "seconds") if moment else ""


def time_in(moment: str, timezone: str) -> str:
    """A fire's time, as its trigger writes it."""
    from batonflow.engine.schedules.fields import parse_zone

    return f"{datetime.fromisoformat(moment).astimezone(parse_zone(timezone)):%Y-%m-%d %H:%M:%S} {timezone}"


def duration(view: View) -> str:
    if not view["started_at"]:
        return ""
    end = datetime.fromisoformat(view["ended_at"]) if view["ended_at"] else datetime.now(UTC)
    seconds = max(0, (end - datetime.fromisoformat(view["started_at"])).total_seconds())
    if seconds < 60:
        return f"{seconds:.2f} s"
    minutes, seconds = divmod(int(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def visit_label(visit: View) -> str:
    return one_line(visit["id"]) + (f"[{visit['index']}]" if "index" in visit else "")


def visit_detail(visit: View) -> str:
    """What it waits for, and the first line of what went wrong."""
    parts = []
    if "waiting_for" in visit:
        parts.append(f"for {visit['waiting_for']}" if visit["state"] != "running" else "stopping")
    if visit.get("completed_by"):
        parts.append(f"by {visit['completed_by']}")
    if "due_at" in visit:
        parts.append(f"until {local_time(visit['due_at'])}")
    if len(visit["attempts"]) > 1:
        parts.append(f"attempt {len(visit['attempts'])}")
    if error := visit["error"] or (visit["attempts"] and visit["attempts"][-1]["error"]):
        parts.append(error.partition("\n")[0].removesuffix(". Its last lines:"))
    return one_line(", ".join(parts))


def run_status(run: View) -> str:
    if run["waiting_for"]:
        return f"{run['status']}, waiting for {_GATES[run['waiting_for']]}"
    if run["outdated"]:
        return f"{run['status']}, outdated"
    if run["rerun_as"]:
        return f"{run['status']}, rerun as {run['rerun_as']}"
    return str(run["status"]) + (", needs a decision" if run["needs_decision"] and run["status"] == "running" else "")


def run_line(run: View) -> str:
    line = f"Run {run['id']} of {run['job']}: {run_status(run)}"
    if run["ended_at"] and run["started_at"]:
        line += f" after {duration(run)}"
    return line + (f"\n{run['error']}" if run["error"] else "")
