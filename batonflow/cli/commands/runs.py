import click

from batonflow.cli.administering import Columns, print_items, time_of
from batonflow.cli.client import api_path, first_items, json_option
from batonflow.cli.options import limit_option
from batonflow.cli.wording import duration, run_status


@click.command("runs")
@click.option("--job", help="Only this job's.")
@click.option("--status", help="Only pending, running, succeeded, failed, terminated or skipped ones.")
@click.option("--business-date", metavar="DATE", help="Only this date's.")
@limit_option
@json_option
def command(limit: int, as_json: bool, **filters: str | None) -> None:
    """List runs, newest first."""
    columns: Columns = {
        "run": "id",
        "job": "job",
        "business date": "business_date",
        "status": run_status,
        "started": time_of("started_at"),
        "took": duration,
    }
    print_items(first_items(api_path("runs"), filters, limit), as_json, columns)
