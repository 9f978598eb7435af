import time
from typing import Any

import click

from batonflow.cli.administering import print_items
from batonflow.cli.client import api_path, call, each_item, json_option, print_json, print_table, say
from batonflow.cli.options import FILLED, change_options

_OVERLAP = {
    "allow": "up to {parallel} at a time, beside any live run",
    "queue": "one at a time, each after any live run",
    "skip": "one at a time. None is skipped, and a live run waits its turn",
    "replace": "one at a time. A live run that arrives terminates the one that is going",
}


def _progress(view: Any) -> str:
    counts = ", ".join(f"{count} {status.replace('_', ' ')}" for status, count in sorted(view["counts"].items()))
    return f"{view['total']} runs" + (f": {counts}" if counts else "")


def _follow(view: Any, tenant: str | None) -> Any:
    from batonflow.schemas.errors import Unavailable

    path, shown = api_path("jobs", view["job"], "backfills", view["id"]), None
    say(f"Backfill {view['id']} runs on the server, and carries on if you stop watching.", err=True)
    while view["status"] == "running":
        if _progress(view) != shown:
            say(shown := _progress(view), err=True)
        time.sleep(0.2 + view["total"] / 2000)
        try:
            view = call("GET", path, query={"tenant": tenant})
        except Unavailable as error:
            raise Unavailable(f"{error}. To watch it again, use --watch {view['id']}") from None
    return view


def _print(view: Any) -> None:
    fields = ("business_date", "scheduled_at", "trigger", "run", "status")
    print_table([name.replace("_", " ") for name in fields], ([run[name] for name in fields] for run in view["runs"]))
    for day, run in view["left_out"].items():
        why = f"was {run}" if run.startswith("marked") else f"already has run {run}"
        say(f"Left out {day}, which {why}. Give --key to run it again.")
    if not view["id"]:
        say(f"With overlap {view['overlap']}, the runs go {_OVERLAP[view['overlap']].format(**view)}.")
        if skipped := [run["business_date"] for run in view["runs"] if run["once_skips"]]:
            dates = ", ".join(dict.fromkeys(skipped))
            say(f"The job runs once for a date, so {len(skipped)} of these will be skipped, on {dates}.")
    title = f"Backfill {view['id']}: {view['status']}" if view["id"] else "Dry run"
    say(". ".join(filter(None, [title, _progress(view), view["error"]])))


@click.command("backfill")
@click.argument("job")
@click.option("--from", "first", metavar="DATE", help="The first business date.")
@click.option("--to", "last", metavar="DATE", help="The last business date.")
@click.option("--trigger", type=FILLED, metavar="NAME", help="Only this trigger's fires.")
@click.option("--parallel", type=int, default=1, show_default=True, help="How many runs may be live at once.")
@click.option("--keep-going", is_flag=True, help="Go on after a run that fails.")
@click.option("--key", type=FILLED, help="Run again the fires that already have a run, once for each key.")
@click.option("--dependants", is_flag=True, help="Also run the jobs that follow this one.")
@click.option("--dry-run", is_flag=True, help="List the runs and start none.")
@click.option("--detach", is_flag=True, help="Return at once.")
@click.option("--list", "listing", is_flag=True, help="List the job's backfills.")
@click.option("--watch", metavar="ID", help="Follow a backfill.")
@click.option("--cancel", metavar="ID", help="Start no more of a backfill's runs.")
@change_options
@json_option
def command(job: str, as_json: bool, tenant: str | None, reason: str | None, **given: Any) -> None:
    """Start the runs that a job's triggers would have on past business dates."""
    query = {"tenant": tenant, "reason": reason}
    if given["listing"]:
        columns = {name: name for name in ("id", "from", "to", "status", "error")}
        print_items(each_item(api_path("jobs", job, "backfills"), query), as_json, columns)
        return
    if given["cancel"]:
        view = call("POST", api_path("jobs", job, "backfills", given["cancel"], "cancel"), query=query)
    elif given["watch"]:
        view = call("GET", api_path("jobs", job, "backfills", given["watch"]), query=query)
    elif given["first"] and given["last"]:
        body = {name: given[name] for name in ("trigger", "parallel", "keep_going", "key", "dependants", "dry_run")}
        body |= {"from": given["first"], "to": given["last"]}
        view = call("POST", api_path("jobs", job, "backfills"), body, query)
    else:
        raise click.UsageError("give --from and --to, or one of --list, --watch and --cancel")
    if view["status"] == "running" and not given["detach"]:
        view = _follow(view, tenant)
    (print_json if as_json else _print)(view)
    if view["status"] in ("failed", "cancelled") and not given["cancel"]:
        raise SystemExit(1)
