from typing import Any

import click

from batonflow.cli.client import api_path, call, json_option, print_json, print_table, say
from batonflow.cli.options import tenant_option
from batonflow.cli.output import one_line
from batonflow.cli.wording import time_in

_STATUSES = ("succeeded", "failed", "terminated", "rerun", "skipped", "running", "pending")


@click.command()
@click.argument("job", required=False)
@click.option("--days", type=click.IntRange(1, 400), default=30, show_default=True)
@click.option("--until", metavar="DATE", help="The last business date. The default is today.")
@json_option
def stats(as_json: bool, **query: Any) -> None:
    """Show outcomes and durations by business date, for one job or for all."""
    statistics = call("GET", api_path("statistics"), query=query)
    if as_json:
        print_json(statistics)
        return
    rows = [
        [
            day["business_date"],
            *(day["outcomes"].get(status, 0) for status in _STATUSES),
            *(None if day[name] is None else f"{day[name] / 1000:.1f} s" for name in ("mean_ms", "longest_ms")),
        ]
        for day in statistics["days"]
    ]
    print_table(["business date", *_STATUSES, "mean", "longest"], rows)


@click.command()
@click.argument("date")
@click.option("--job", help="Only this job's.")
@tenant_option
@json_option
def forecast(date: str, as_json: bool, **query: str | None) -> None:
    """List the runs that a business date would bring. It starts nothing."""
    from batonflow.schemas.values import as_text

    reply = call("GET", api_path("forecast", date), query=query)
    if as_json:
        print_json(reply)
    else:
        for run in reply["runs"]:
            at = time_in(run["scheduled_at"], run["timezone"])
            say(f"{at}  {run['job']}  ({run['trigger'] or 'delayed start'})")
            details = [f"{name} = {as_text(value)}" for name, value in run["parameters"].items()]
            details += [f"waits for {awaited}" for awaited in run["awaits"].values()]
            for line in details + ([f"would fail: {run['error']}"] if run["error"] else []):
                say(f"    {one_line(line)}")
        for gap in reply["left_out"]:
            say(one_line(f"Left out: {gap['job']} ({gap['trigger']}): {gap['reason']}"))
        say(f"Runs for {reply['business_date']}: {len(reply['runs'])}")
    if any(run["error"] for run in reply["runs"]):
        raise SystemExit(1)
