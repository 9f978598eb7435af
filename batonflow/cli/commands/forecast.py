import click

from batonflow.cli.client import api_path, call, json_option, print_json, say
from batonflow.cli.options import tenant_option
from batonflow.cli.output import one_line
from batonflow.cli.wording import local_time


@click.command("forecast")
@click.argument("date")
@click.option("--job", help="Only this job's.")
@tenant_option
@json_option
def command(date: str, as_json: bool, **query: str | None) -> None:
    """List the runs that a business date would bring. It starts nothing."""
    from batonflow.schemas.values import as_text

    forecast = call("GET", api_path("forecast", date), query=query)
    if as_json:
        print_json(forecast)
    else:
        for run in forecast["runs"]:
            say(f"{local_time(run['scheduled_at'])}  {run['job']}  ({run['trigger'] or 'delayed start'})")
            details = [f"{name} = {as_text(value)}" for name, value in run["parameters"].items()]
            details += [f"waits for {awaited}" for awaited in run["awaits"].values()]
            for line in details + ([f"would fail: {run['error']}"] if run["error"] else []):
                say(f"    {one_line(line)}")
        for gap in forecast["left_out"]:
            say(one_line(f"Left out: {gap['job']} ({gap['trigger']}): {gap['reason']}"))
        say(f"Runs for {forecast['business_date']}: {len(forecast['runs'])}")
    if any(run["error"] for run in forecast["runs"]):
        raise SystemExit(1)
