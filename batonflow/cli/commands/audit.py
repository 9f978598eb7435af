import click

from batonflow.cli.administering import Columns, print_items, time_of
from batonflow.cli.client import api_path, first_items, json_option
from batonflow.cli.options import limit_option, tenant_option


@click.command("audit")
@click.option("--user", help="Only this user's.")
@click.option("--action", help="Only this action, such as publish_flow.")
@click.option("--about", metavar="TEXT", help="Only those that name this job, run or other thing.")
@click.option("--since", metavar="TIME", help="Only from this date or time.")
@click.option("--until", metavar="TIME", help="Only before this date or time.")
@limit_option
@tenant_option
@json_option
def command(limit: int, as_json: bool, **filters: str | None) -> None:
    """List changes and interventions, newest first."""
    columns: Columns = {
        "time": time_of("at"),
        "user": "user",
        "action": "action",
        "what": lambda entry: "; ".join(entry["changes"]) or entry["request"],
        "reason": "reason",
    }
    print_items(first_items(api_path("audit"), filters, limit), as_json, columns)
