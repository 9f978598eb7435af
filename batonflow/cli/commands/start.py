import click

from batonflow.cli.client import api_path, call, json_option
from batonflow.cli.commands.steering import report_run, wait_option
from batonflow.cli.options import FILLED, business_date_option
from batonflow.cli.variables import variables_for, variables_option


@click.command("start")
@click.argument("job")
@variables_option
@click.option("--key", type=FILLED, help="An idempotency key: the same key again gives the same run.")
@business_date_option
@click.option("--at", type=FILLED, metavar="TIME", help="Start later. With no offset, it is in the job's timezone.")
@wait_option
@json_option
def command(job: str, texts: dict[str, str], wait: bool, as_json: bool, **request: str | None) -> None:
    """Start a run of a job."""
    body = {"variables": variables_for(job, texts), **request}
    report_run(call("POST", api_path("jobs", job, "runs"), body), wait, as_json)
