import click

from batonflow.cli.administering import print_items
from batonflow.cli.client import api_path, first_items, json_option
from batonflow.cli.options import limit_option, tenant_option
from batonflow.cli.wording import local_time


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
    print_items(
        first_items(api_path("audit"), filters, limit),
        as_json,
        {
            "time": lambda entry: local_time(entry["at"]),
            "user": lambda entry: entry["user"],
            "action": lambda entry: entry["action"],
            "what": lambda entry: "; ".join(entry["changes"]) or entry["request"],
            "reason": lambda entry: entry["reason"],
        },
    )
