from typing import Any

import click

from batonflow.cli.administering import print_page
from batonflow.cli.client import api_path, call, json_option, print_json, print_table, say
from batonflow.cli.commands.steering import reason_option, report_run, wait_option
from batonflow.cli.old_messages import print_choices, print_corrected_conditions, same_messages_option
from batonflow.cli.options import FILLED, business_date_option
from batonflow.cli.variables import corrections_for, variables_for, variables_option


@click.command()
@click.argument("job")
@variables_option
@click.option("--key", type=FILLED, help="An idempotency key: the same key again gives the same run.")
@business_date_option
@click.option("--at", type=FILLED, metavar="TIME", help="Start later. With no offset, it is in the job's timezone.")
@wait_option
@json_option
def start(job: str, texts: dict[str, str], wait: bool, as_json: bool, **request: str | None) -> None:
    """Start a run of a job."""
    body = {"variables": variables_for(job, texts), **request}
    report_run(call("POST", api_path("jobs", job, "runs"), body), wait, as_json)


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--from", type=FILLED, metavar="NODE", help="Keep the results before this node.")
@click.option("--latest", is_flag=True, help="Use the published flow, not the run's own version.")
@click.option("--drop-corrections", is_flag=True, help="Start with the variables that the run started with.")
@same_messages_option
@click.option("--dry-run", is_flag=True, help="Only list the outside effects that would happen again.")
@variables_option
@wait_option
@reason_option
@json_option
def rerun(run_id: str, dry_run: bool, texts: dict[str, str], wait: bool, as_json: bool, **body: Any) -> None:
    """Run a run again as a new, linked run with the same business date."""
    path = api_path("runs", run_id, "rerun")
    preview = call("GET", path, query={"from": body["from"]})
    if as_json and dry_run:
        print_json(preview)
    elif preview["repeats"] and not as_json:
        say("These have already run, and may run again:")
        print_table(["node", "name", "type", "times"], [list(repeat.values()) for repeat in preview["repeats"]])
    elif not as_json:
        say("Nothing that has already run will run again.")
    for each in () if as_json else preview["corrections"] + preview["dropped"]:
        if each["name"] not in texts:
            fate = "is dropped" if body["drop_corrections"] else "is kept"
            say(f"The correction of {each['name']} {fate if each['can_keep'] else 'is not kept: a node sets it'}.")
    if not as_json:
        print_choices(preview["messages"], body["same_messages"])
        print_corrected_conditions(preview["corrected_conditions"], body["same_messages"])
        if later := preview["replaced_by"]:
            say(f"A later message with the same key has started run {later}. This rerun would act on the old one.")
    if not dry_run:
        body["variables"] = corrections_for(run_id, texts)
        report_run(call("POST", path, body), wait, as_json)


@click.command()
@click.argument("job")
@variables_option
@business_date_option
@json_option
def conditions(job: str, texts: dict[str, str], business_date: str | None, as_json: bool) -> None:
    """Check a job's conditions now, without starting a run."""
    body = {"variables": variables_for(job, texts), "business_date": business_date}
    result = call("POST", api_path("jobs", job, "conditions", "check"), body)
    print_page(result, as_json, {"condition": "name", "state": "state", "waits for": "waiting_for", "seen": "seen"})
    for run in result["runs_with_old_conditions"]:
        say(f"Run {run} still waits for the conditions that it began with: see `update-conditions`.", err=True)
    if not result["met"]:
        raise SystemExit(1)
