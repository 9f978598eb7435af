from typing import Any

import click

from batonflow.cli.administering import print_page
from batonflow.cli.client import api_path, call, json_option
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
    done = "matches" if body["dry_run"] else "done"
    columns = {"run": "id", "job": "job", "business date": "business_date", "was": "status"}
    print_page(reply, as_json, {**columns, "outcome": lambda run: run["refusal"] or done})
    if any(run["refusal"] for run in reply["items"]):
        raise SystemExit(1)
