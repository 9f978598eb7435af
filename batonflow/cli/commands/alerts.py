from typing import Any

import click

from batonflow.cli.client import api_path, call, json_option, print_json, print_table
from batonflow.cli.wording import local_time


@click.command("alerts")
@click.option("--job")
@click.option("--kind")
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
@json_option
def command(as_json: bool, **query: Any) -> None:
    """List alerts, newest first."""
    page = call("GET", api_path("alerts"), query=query)
    if as_json:
        print_json(page)
    else:
        rows = [
            [local_time(each["raised_at"]), each["job"], each["kind"], each["run"], each["text"]]
            for each in page["items"]
        ]
        print_table(["raised", "job", "kind", "run", "text"], rows)
