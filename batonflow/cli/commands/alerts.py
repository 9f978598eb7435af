from typing import Any

import click

from batonflow.cli.administering import Columns, print_page, time_of
from batonflow.cli.client import api_path, call, json_option


@click.command("alerts")
@click.option("--job")
@click.option("--kind")
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
@json_option
def command(as_json: bool, **query: Any) -> None:
    """List alerts, newest first."""
    columns: Columns = {"raised": time_of("raised_at"), "job": "job", "kind": "kind", "run": "run", "text": "text"}
    print_page(call("GET", api_path("alerts"), query=query), as_json, columns)
