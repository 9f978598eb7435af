from typing import Any

import click

from batonflow.cli.client import api_path, call, json_option, print_json, print_table, say
from batonflow.cli.options import FILLED, change_options
from batonflow.cli.wording import local_time


def _note(job: Any) -> str:
    late = job["late"] and ("missed its deadline" if job["state"] == "succeeded" else "will miss its deadline")
    return "; ".join(filter(None, [late, job["outdated"], job["inputs_changed"], job["marked_done"], job["advice"]]))


def _print(day: Any) -> None:
    jobs = {job["job"]: job for job in day["jobs"]}
    say(f"Business date {day['business_date']}")
    rows = (
        [
            *(name, job["state"], job["run"], local_time(job["expected_end"]), local_time(job["deadline"])),
            *("yes" if job["critical"] else "", ",".join(job["waits_for"]), _note(job)),
        ]
        for name, job in jobs.items()
    )
    print_table(["job", "state", "run", "expected end", "deadline", "critical", "waits for", "note"], rows)
    holding = {job["held_by"] for job in jobs.values() if job["critical"]}
    for name, job in jobs.items():
        if job["critical"] and job["held_by"] and name not in holding:
            path = [name]
            while earlier := jobs[path[-1]]["held_by"]:
                path.append(earlier)
            say(f"Critical path: {' > '.join(reversed(path))}")


def _start(day: str, body: dict[str, str], tenant: str | None, as_json: bool) -> None:
    started = call("POST", api_path("days", day, "start"), body, {"tenant": tenant})
    if as_json:
        print_json(started)
    else:
        say(f"Jobs started for {day}: {len(started['runs'])}. Those that follow them start by themselves")
        for job, cause in started["refused"].items():
            say(f"{job} was not started: {cause}", err=True)
    if started["refused"]:
        raise SystemExit(1)


@click.command("day")
@click.argument("date", type=FILLED, required=False)
@click.option("--start", is_flag=True, help="Start every job that is due on the date.")
@click.option("--what-if", multiple=True, metavar="JOB=TIME", help="Predict as if this job's inputs came then.")
@change_options
@json_option
def command(
    date: str | None, start: bool, what_if: tuple[str, ...], as_json: bool, tenant: str | None, reason: str | None
) -> None:
    """Show a business date's jobs, when each should end, and the critical path."""
    if start and what_if:
        raise click.UsageError("--what-if changes nothing, so it cannot go with --start")
    query = {"tenant": tenant, "what_if": ",".join(what_if) or None}
    if start:
        _start(date or "today", {"reason": reason or ""}, tenant, as_json)
    else:
        (print_json if as_json else _print)(call("GET", api_path("days", date or "current"), query=query))
