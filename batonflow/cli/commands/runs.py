import itertools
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
_VISIT_HEADINGS = ["visit", "node", "name", "state", "took", "detail"]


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
    _section(_VISIT_HEADINGS, [_visit_row(visit) for visit in run["nodes"]])
    if counts := run["visit_counts"]:
        say(f"\nThose are the open and the latest visits. `batonflow visits {run_id}` lists the others.")
        totals = {
            node: ", ".join(f"{count:,} {state}" for state, count in each.items()) for node, each in counts.items()
        }
        _section(["node", "visits"], [[node, total] for node, total in totals.items()])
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


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--node", help="Only this node's.")
@click.option("--state", help="Only those in this state, such as failed.")
@click.option("--after", "cursor", type=click.IntRange(0), metavar="VISIT", help="Only those after this visit.")
@limit_option
@json_option
def visits(run_id: str, limit: int, as_json: bool, **filters: str | int | None) -> None:
    """List a run's visits, oldest first."""
    found = first_items(api_path("runs", run_id, "visits"), filters, limit)
    if as_json:
        print_json({"items": found})
    else:
        print_table(_VISIT_HEADINGS, [_visit_row(visit) for visit in found])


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
        "Outdated": run["outdated"],
        "Inputs changed": run["inputs_changed"],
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
    from batonflow.cli.visit_reader import VisitReader
    from batonflow.schemas.errors import NotFound
    from batonflow.schemas.runs import LIVE

    endpoint, source, wait_seconds = find_endpoint(), None, 0.0
    reader, changes = LogReader(endpoint, run_id), VisitReader(endpoint)
    while True:
        run = call("GET", api_path("runs", run_id), query={"wait": wait_seconds})
        pages = ([visit for visit in page if node in (None, visit["id"])] for page in changes.visits(run))
        for visit, attempt, lines in itertools.chain.from_iterable(map(reader.new_lines, pages)):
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
    if node is not None and node not in (run["visit_counts"] or [visit["id"] for visit in run["nodes"]]):
        raise NotFound(f"run {run_id} has not reached a node {node}. `batonflow show {run_id}` lists its nodes")
