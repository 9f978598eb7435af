from typing import Any

import click

from batonflow.cli.client import api_path, call, json_option, print_json, print_table, say
from batonflow.cli.commands.steering import reason_option, report_run, wait_option
from batonflow.cli.options import FILLED
from batonflow.cli.variables import corrections_for, variables_option


@click.command("rerun")
@click.argument("run_id", metavar="RUN")
@click.option("--from", type=FILLED, metavar="NODE", help="Keep the results before this node.")
@click.option("--latest", is_flag=True, help="Use the published flow, not the run's own version.")
@click.option("--dry-run", is_flag=True, help="Only list the outside effects that would happen again.")
@variables_option
@wait_option
@reason_option
@json_option
def command(run_id: str, dry_run: bool, texts: dict[str, str], wait: bool, as_json: bool, **body: Any) -> None:
    """Run a run again as a new, linked run with the same business date."""
    path = api_path("runs", run_id, "rerun")
    preview = call("GET", path, query={"from": body["from"]})
    if as_json and dry_run:
        print_json(preview)
    elif preview["repeats"] and not as_json:
        say("These have already run, and may run again:")
        print_table(["node", "name", "type", "times"], [list(repeat.values()) for repeat in preview["repeats"]])
    elif not as_json:
        say("Nothing that has already run will run again.")
    if not dry_run:
        body["variables"] = corrections_for(run_id, texts)
        report_run(call("POST", path, body), wait, as_json)
