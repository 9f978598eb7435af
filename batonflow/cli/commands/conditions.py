import click

from batonflow.cli.administering import print_page
from batonflow.cli.client import api_path, call, json_option
from batonflow.cli.options import business_date_option
from batonflow.cli.variables import variables_for, variables_option


@click.command("conditions")
@click.argument("job")
@variables_option
@business_date_option
@json_option
def command(job: str, texts: dict[str, str], business_date: str | None, as_json: bool) -> None:
    """Check a job's conditions now, without starting a run."""
    body = {"variables": variables_for(job, texts), "business_date": business_date}
    result = call("POST", api_path("jobs", job, "conditions", "check"), body)
    print_page(result, as_json, {"condition": "name", "state": "state", "waits for": "waiting_for", "seen": "seen"})
    if not result["met"]:
        raise SystemExit(1)
