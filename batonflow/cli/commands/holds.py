import click

from batonflow.cli.client import api_path, call, json_option, print_json, print_table, say
from batonflow.cli.commands.steering import reason_option


@click.group("holds")
def command() -> None:
    """Hold a job's nodes for a business date, ahead of time."""


@command.command("list")
@click.argument("job")
@json_option
def list_holds(job: str, as_json: bool) -> None:
    """List a job's holds."""
    holds = call("GET", api_path("jobs", job, "holds"))
    if as_json:
        print_json(holds)
    else:
        print_table(["business date", "nodes"], [[day, ", ".join(nodes)] for day, nodes in holds["by_date"].items()])


def _changing(name: str, method: str, done: str, help: str) -> None:
    @command.command(name, help=help)
    @click.argument("job")
    @click.argument("day", metavar="DATE")
    @click.argument("node")
    @reason_option
    def change(job: str, day: str, node: str, reason: str) -> None:
        reply = call(method, api_path("jobs", job, "holds", day, node), {"reason": reason})
        say(f"{node} is {done} for {day}")
        for run in reply["items"]:
            say(f"run {run['id']}: {run['refusal'] or done}")


_changing("add", "PUT", "held", "Hold a node in every run for a date.")
_changing("release", "DELETE", "released", "Release a node that was held for a date.")
