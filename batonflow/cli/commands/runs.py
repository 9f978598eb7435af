from typing import Any

import click

from batonflow.cli.administering import Columns, print_items, time_of
from batonflow.cli.client import api_path, call, first_items, json_option, print_json, print_table, say
from batonflow.cli.options import failing_option, limit_option
from batonflow.cli.output import one_line
from batonflow.cli.wording import View, duration, local_time, run_line, run_status, visit_detail, visit_label


@click.command()
@click.option("--job", help="Only this job's.")
@click.option("--status", help="Only pending, running, succeeded, failed, terminated or skipped ones.")
@failing_option
@click.option("--business-date", metavar="DATE", help="Only this date's.")
@limit_option
@json_option
def runs(limit: int, as_json: bool, failing: bool, **filters: str | None) -> None:
    """List runs, newest first."""
    columns: Columns = {
        "run": "id",
        "job": "job",
        "business date": "business_date",
        "status": run_status,
        "started": time_of("started_at"),
        "took": duration,
    }
    filters["failing"] = "true" if failing else None
    print_items(first_items(api_path("runs"), filters, limit), as_json, columns)


_LONGEST_VALUE = 100


@click.command()
@click.argument("run_id", metavar="RUN")
@json_option
def show(run_id: str, as_json: bool) -> None:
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


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--node", help="Only this node's.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@json_option
def logs(run_id: str, node: str | None, follow: bool, as_json: bool) -> None:
    """Print what a run's tasks have logged."""
    from batonflow.cli.endpoint import find_endpoint
    from batonflow.cli.log_reader import LogReader
    from batonflow.schemas.errors import NotFound
    from batonflow.schemas.runs import LIVE

    reader, source, wait_seconds = LogReader(find_endpoint(), run_id), None, 0.0
    while True:
        run = call("GET", api_path("runs", run_id), query={"wait": wait_seconds})
        visits = [visit for visit in run["nodes"] if node in (None, visit["id"])]
        for visit, attempt, lines in reader.new_lines(visits):
            if as_json:
                for line in lines:
                    print_json({"node": visit["id"], "visit": visit["visit"], "attempt": attempt, "line": line}, -1)
                continue
            if source != (visit["visit"], attempt) and (source or node is None):
                say(f"== {visit_label(visit)}, attempt {attempt} ==")
            source = visit["visit"], attempt
            say("\n".join(lines))
        if not follow or run["status"] not in LIVE:
            break
        wait_seconds = 0.25 + len(run["nodes"]) / 10_000
    if node is not None and not visits:
        raise NotFound(f"run {run_id} has not reached a node {node}. `batonflow show {run_id}` lists its nodes")
