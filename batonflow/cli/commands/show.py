from typing import Any

import click

from batonflow.cli.client import api_path, call, json_option, print_json, print_table, say
from batonflow.cli.output import one_line
from batonflow.cli.wording import View, duration, local_time, run_line, visit_detail, visit_label

_LONGEST_VALUE = 100


@click.command("show")
@click.argument("run_id", metavar="RUN")
@json_option
def command(run_id: str, as_json: bool) -> None:
    """Show a run, with its nodes and variables."""
    run = call("GET", api_path("runs", run_id))
    if as_json:
        print_json(run)
        return
    say(run_line(run) + "\n")
    for name, fact in _facts(run).items():
        if fact:
            say(f"{name:15}{one_line(fact)}")
    _section(
        ["condition", "state", "awaits", "seen"],
        [[item["name"], item["state"], item["waiting_for"], item["seen"]] for item in run["awaited"] or ()],
    )
    _section(["visit", "node", "name", "state", "took", "detail"], [_visit_row(visit) for visit in run["nodes"]])
    _section(["variable", "value"], [[name, _short(value)] for name, value in run["variables"].items()])
    _section(
        ["visit", "local", "value"],
        [
            [visit["visit"], name, _short(value)]
            for visit in run["nodes"]
            for name, value in visit.get("locals", {}).items()
        ],
    )
    _section(
        ["at", "action", "node", "user", "reason"],
        [[local_time(act["at"]), act["action"], act["node"], act["user"], act["reason"]] for act in run["actions"]],
    )


def _facts(run: View) -> dict[str, Any]:
    return {
        "Version": run["version"],
        "Business date": run["business_date"],
        "Scheduled": local_time(run["scheduled_at"]),
        "Started": local_time(run["started_at"]),
        "Ended": local_time(run["ended_at"]),
        "Started by": run["started_by"],
        "Trigger": run["trigger"],
        "Called by": run["parent"],
        "Rerun of": run["rerun_of"],
        "Holds": ", ".join(run["holds"]),
    }


def _visit_row(visit: View) -> list[object]:
    detail = visit_detail(visit) or (f"run {visit['child']}" if "child" in visit else "")
    if "item" in visit and visit["item"] not in detail:
        detail = f"{visit['item']}: {detail}".removesuffix(": ")
    return [visit["visit"], visit_label(visit), visit["name"], visit["state"], duration(visit), detail]


def _short(value: Any) -> str:
    from batonflow.schemas.values import encode_json

    text = encode_json(value).decode()
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}... (--json shows it whole)"


def _section(headings: list[str], rows: list[list[Any]]) -> None:
    if rows:
        say()
        print_table(headings, rows)
