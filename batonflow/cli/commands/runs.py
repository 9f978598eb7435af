import click

from batonflow.cli.client import api_path, first_items, json_option, print_json, print_table
from batonflow.cli.options import limit_option
from batonflow.cli.wording import duration, local_time, run_status


@click.command("runs")
@click.option("--job", help="Only this job's.")
@click.option("--status", help="Only pending, running, succeeded, failed, terminated or skipped ones.")
@click.option("--business-date", metavar="DATE", help="Only this date's.")
@limit_option
@json_option
def command(limit: int, as_json: bool, **filters: str | None) -> None:
    """List runs, newest first."""
    runs = first_items(api_path("runs"), filters, limit)
    if as_json:
        print_json({"items": runs})
        return
    print_table(
        ["run", "job", "business date", "status", "started", "took"],
        (
            [run["id"], run["job"], run["business_date"], run_status(run), local_time(run["started_at"]), duration(run)]
            for run in runs
        ),
    )
