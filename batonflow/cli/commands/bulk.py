from typing import Any

import click

from batonflow.cli.client import api_path, call, json_option, print_json, print_table
from batonflow.cli.commands.steering import reason_option
from batonflow.cli.options import FILLED


@click.command("bulk")
@click.argument("action", type=click.Choice(["terminate", "resume", "retry", "skip", "complete", "hold", "release"]))
@click.argument("node", required=False)
@click.option("--job", type=FILLED)
@click.option("--status", type=FILLED, help="The default is pending, running and failed.")
@click.option("--business-date", type=FILLED, metavar="DATE")
@click.option("--dry-run", is_flag=True, help="Only list the runs that match.")
@reason_option
@json_option
def command(as_json: bool, **body: Any) -> None:
    """Take one action on every run that matches a filter."""
    reply = call("POST", api_path("runs", "actions"), body)
    if as_json:
        print_json(reply)
    else:
        done = "matches" if body["dry_run"] else "done"
        rows = [
            [run["id"], run["job"], run["business_date"], run["status"], run["refusal"] or done]
            for run in reply["items"]
        ]
        print_table(["run", "job", "business date", "was", "outcome"], rows)
    if any(run["refusal"] for run in reply["items"]):
        raise SystemExit(1)
