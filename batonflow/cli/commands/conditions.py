import click

from batonflow.cli.client import api_path, call, json_option, print_json, print_table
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
    if as_json:
        print_json(result)
    else:
        rows = [[item["name"], item["state"], item["waiting_for"], item["seen"]] for item in result["items"]]
        print_table(["condition", "state", "waits for", "seen"], rows)
    if not result["met"]:
        raise SystemExit(1)
