import sys
import time
from collections import Counter
from typing import Any

import click

from batonflow.cli.administering import print_items
from batonflow.cli.client import api_path, call, each_item, json_option, print_json, print_table, say
from batonflow.cli.old_messages import print_choices, same_messages_option
from batonflow.cli.options import FILLED, change_options

_NOTES = {
    "accepted": "Accepted as they are",
    "later": "Other dates that will be flagged",
    "stops_at": "The redo stops at these, which are marked done",
    "flagged_inputs": "These inputs are flagged, so redo or accept them first",
}


def _progress(view: Any) -> str:
    counts = Counter(item["status"].replace("_", " ") for item in view["items"])
    return ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))


def _follow(view: Any, tenant: str | None) -> Any:
    from batonflow.schemas.errors import Unavailable

    shown = None
    say(f"Redo {view['id']} runs on the server, and carries on if you stop watching.", err=True)
    while view["status"] == "running":
        if _progress(view) != shown:
            say(shown := _progress(view), err=True)
        time.sleep(0.2 + len(view["items"]) / 2000)
        try:
            view = call("GET", api_path("redos", view["id"]), query={"tenant": tenant})
        except Unavailable as error:
            raise Unavailable(f"{error}. To watch it again, use --watch {view['id']}") from None
    return view


def _effects(item: Any) -> str:
    return ", ".join(
        f"{each['name'] or each['node']} ({each['type']})" + (f" x{each['times']}" if each["times"] > 1 else "")
        for each in item["effects"]
    )


def _print(view: Any, same_messages: bool) -> None:
    rows = ([item["job"], item["business_date"], item["status"], _effects(item)] for item in view["items"])
    print_table(["job", "business date", "status", "effects that repeat"], rows)
    for field, title in _NOTES.items():
        if view[field]:
            say(f"{title}: " + ", ".join(f"{each['job']} {each['business_date']}" for each in view[field]))
    print_choices(view["messages"], same_messages)
    for each in view["replaced"]:
        say(f"Run {each['run']} would act on an old message. A later one with its key has started run {each['later']}.")
    if view["replaced"] and not same_messages:
        say("If both messages are to act, give --same-messages.")
    for each in view["instalments"]:
        say(f"The key of run {each['run']} has come again with other variables, in run {each['later']}.")
    if view["instalments"]:
        say("--same-messages repeats both. --latest-messages repeats only the later, and leaves the earlier as it is.")
    if view["id"]:
        say(". ".join(filter(None, [f"Redo {view['id']}: {view['status']}", view["error"]])))


@click.command("redo")
@click.argument("job", required=False)
@click.option("--business-date", type=FILLED, metavar="DATE", help="The date to redo.")
@click.option("--through", type=FILLED, metavar="DATE", help="Also redo what depends on it, up to this later date.")
@click.option("--except", "left_out", multiple=True, metavar="JOB", help="Accept this job as it is. Repeat for more.")
@same_messages_option
@click.option("--latest-messages", is_flag=True, help="Of a key's messages, repeat only the last one's run.")
@click.option("--dry-run", is_flag=True, help="List what would repeat, and start nothing.")
@click.option("--yes", "-y", is_flag=True, help="At a terminal, do not ask first.")
@click.option("--detach", is_flag=True, help="Return at once.")
@click.option("--list", "listing", is_flag=True, help="List the redos.")
@click.option("--watch", metavar="ID", help="Follow a redo.")
@click.option("--resume", metavar="ID", help="Resume a redo's failed runs.")
@click.option("--cancel", metavar="ID", help="Skip a redo's runs that have not started.")
@change_options
@json_option
def command(job: str | None, as_json: bool, tenant: str | None, reason: str | None, **given: Any) -> None:
    """Run a job again for a business date, and then all that depends on it."""
    query, body = {"tenant": tenant}, {"reason": reason or ""}
    if given["listing"]:
        columns = {name.replace("_", " "): name for name in ("id", "job", "business_date", "status", "error")}
        print_items(each_item(api_path("redos"), query), as_json, columns)
        return
    if action := next((name for name in ("cancel", "resume") if given[name]), None):
        view = call("POST", api_path("redos", given[action], action), body, query)
    elif given["watch"]:
        view = call("GET", api_path("redos", given["watch"]), query=query)
    elif job and given["business_date"]:
        asked = {name: given[name] for name in ("business_date", "through", "dry_run", "same_messages")}
        asked |= {"except": given["left_out"], "latest_messages": given["latest_messages"]}
        path = api_path("jobs", job, "redo")
        if sys.stdin.isatty() and not (given["dry_run"] or given["yes"] or as_json):
            _print(plan := call("POST", path, asked | {"dry_run": True}, query), given["same_messages"])
            instalments = plan["instalments"] and not given["latest_messages"]
            if (plan["messages"] or plan["replaced"] or instalments) and not given["same_messages"]:
                raise click.Abort
            click.confirm("Redo these?", abort=True)
        view = call("POST", path, asked | body, query)
    else:
        raise click.UsageError("give JOB and --business-date, or one of --list, --watch, --resume and --cancel")
    if view["status"] == "running" and not given["detach"]:
        view = _follow(view, tenant)
    if as_json:
        print_json(view)
    else:
        _print(view, given["same_messages"])
    if view["status"] in ("failed", "cancelled") and not given["cancel"]:
        raise SystemExit(1)
