import click

from batonflow.cli.client import api_path, call, json_option, print_json, say
from batonflow.cli.options import FILLED, change_options


@click.command("waive")
@click.argument("run")
@click.argument("condition")
@change_options
@json_option
def waive(run: str, condition: str, as_json: bool, tenant: str | None, reason: str | None) -> None:
    """Stop one run's waiting for a condition, or for a job in its `after`."""
    path = api_path("runs", run, "conditions", condition, "waive")
    view = call("POST", path, {"reason": reason or ""}, {"tenant": tenant})
    if as_json:
        print_json(view)
    else:
        say(f"Run {view['id']} no longer waits for {condition}. It is {view['status']}")


@click.command("mark-done")
@click.argument("job")
@click.option("--business-date", type=FILLED, required=True, metavar="DATE", help="The date that counts as done.")
@click.option("--no-dependants", is_flag=True, help="Do not start the jobs that follow it.")
@change_options
def mark_done(job: str, business_date: str, no_dependants: bool, tenant: str | None, reason: str | None) -> None:
    """Count a job as succeeded for a date without running it, or accept its outdated run."""
    body = {"business_date": business_date, "dependants": not no_dependants, "reason": reason or ""}
    call("POST", api_path("jobs", job, "mark-done"), body, {"tenant": tenant})
    say(f"Job {job} counts as done for {business_date}")
