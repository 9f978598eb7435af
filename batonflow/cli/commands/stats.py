from typing import Any

import click

from batonflow.cli.client import api_path, call, json_option, print_json, print_table

_STATUSES = ("succeeded", "failed", "terminated", "skipped", "running", "pending")


@click.command("stats")
@click.argument("job", required=False)
@click.option("--days", type=click.IntRange(1, 400), default=30, show_default=True)
@click.option("--until", metavar="DATE", help="The last business date. The default is today.")
@json_option
def command(as_json: bool, **query: Any) -> None:
    """Show outcomes and durations by business date, for one job or for all."""
    statistics = call("GET", api_path("statistics"), query=query)
    if as_json:
        print_json(statistics)
        return
    rows = [
        [
            day["business_date"],
            *(day["outcomes"].get(status, 0) for status in _STATUSES),
            *(None if day[name] is None else f"{day[name] / 1000:.1f} s" for name in ("mean_ms", "longest_ms")),
        ]
        for day in statistics["days"]
    ]
    print_table(["business date", *_STATUSES, "mean", "longest"], rows)
