"""The commands that act on a run or one of its nodes."""

from typing import Any

import click

from batonflow.cli.administering import print_page
from batonflow.cli.client import api_path, call, json_option, print_json, print_table, say
from batonflow.cli.old_messages import same_messages_option
from batonflow.cli.options import FILLED, failing_option
from batonflow.cli.variables import corrections_for, variables_option
from batonflow.cli.wording import View, run_line

reason_option = click.option("--reason", default="", help="Why, for the run's history.")
wait_option = click.option("--wait", is_flag=True, help="Wait for the run to end, and exit with 1 unless it succeeds.")


def _steering_command(action: str, help: str, *, on_node: bool = True, sets_variables: bool = True) -> click.Command:
    def act(run_id: str, as_json: bool, node: str | None = None, wait: bool = False, **body: Any) -> None:
        if texts := body.pop("texts", None):
            body["variables"] = corrections_for(run_id, texts)
        target = () if node is None else ("nodes", node)
        report_run(call("POST", api_path("runs", run_id, *target, action), body), wait, as_json)

    decorators: list[Any] = [click.argument("run_id", metavar="RUN")]
    if on_node:
        visit_help = "Which token, where the node has several: its number in `show`."
        decorators += [click.argument("node"), click.option("--visit", type=click.IntRange(1), help=visit_help)]
    if sets_variables:
        decorators += [variables_option, wait_option]
    if action in ("resume", "retry", "complete", "skip", "fire"):
        decorators.append(same_messages_option)
    for decorate in reversed([*decorators, reason_option, json_option]):
        decorate(act)
    return click.command(action, help=help)(act)


def report_run(run: View, wait: bool, as_json: bool) -> None:
    from batonflow.schemas.runs import LIVE

    if wait and run["status"] in LIVE:
        say(run_line(run), err=True)
    while wait and run["status"] in LIVE:
        run = call("GET", api_path("runs", run["id"]), query={"wait": 30})
    if as_json:
        print_json(run)
    else:
        say(run_line(run))
    if wait and run["status"] != "succeeded":
        raise SystemExit(1)


approve = _steering_command("approve", "Let a run go on past a user task.")
complete = _steering_command("complete", "Mark a waiting, failed or unknown node as done.")
fire = _steering_command("fire", "Fire a timer now.")
hold = _steering_command("hold", "Keep a node from starting until it is released.", sets_variables=False)
reject = _steering_command("reject", "Refuse a user task, which throws the error `rejected`.")
release = _steering_command("release", "Let a held node start.")
resume = _steering_command("resume", "Retry every failed node of a run.", on_node=False)
retry = _steering_command("retry", "Try a failed or unknown node again.")
skip = _steering_command("skip", "Go on past a node without doing its work.")
terminate = _steering_command(
    "terminate", "Stop a run for good, with its tasks and called runs.", on_node=False, sets_variables=False
)


@click.command("set")
@click.argument("run_id", metavar="RUN")
@variables_option
@reason_option
@json_option
def set_variables(run_id: str, texts: dict[str, str], reason: str, as_json: bool) -> None:
    """Correct the variables of a live or failed run."""
    if not texts:
        raise click.UsageError("give at least one -p name=value")
    body = {"variables": corrections_for(run_id, texts), "reason": reason}
    report_run(call("POST", api_path("runs", run_id, "variables"), body), False, as_json)


@click.command()
@click.argument("action", type=click.Choice(["terminate", "resume", "retry", "skip", "complete", "hold", "release"]))
@click.argument("node", required=False)
@click.option("--job", type=FILLED)
@click.option("--status", type=FILLED, help="The default is pending, running and failed.")
@failing_option
@click.option("--business-date", type=FILLED, metavar="DATE")
@click.option("--dry-run", is_flag=True, help="Only list the runs that match.")
@same_messages_option
@reason_option
@json_option
def bulk(as_json: bool, **body: Any) -> None:
    """Take one action on every run that matches a filter."""
    reply = call("POST", api_path("runs", "actions"), body)
    done = "matches" if body["dry_run"] else "done"
    columns = {"run": "id", "job": "job", "business date": "business_date", "was": "status"}
    print_page(reply, as_json, {**columns, "outcome": lambda run: run["refusal"] or done})
    if any(run["refusal"] for run in reply["items"]):
        raise SystemExit(1)


@click.group()
def holds() -> None:
    """Hold a job's nodes for a business date, ahead of time."""


@holds.command("list")
@click.argument("job")
@json_option
def list_holds(job: str, as_json: bool) -> None:
    """List a job's holds."""
    held = call("GET", api_path("jobs", job, "holds"))
    if as_json:
        print_json(held)
        return
    details = {
        (each["business_date"], each["node"]): [each["user"], each["reason"], ", ".join(each["refused"])]
        for each in held["details"]
    }
    places = [(day, node) for day, nodes in held["by_date"].items() for node in nodes]
    rows = [[*place, *details.get(place, [""] * 3)] for place in places]
    print_table(["business date", "node", "user", "reason", "not held in"], rows)


def _changing(name: str, method: str, done: str, help: str) -> None:
    @holds.command(name, help=help)
    @click.argument("job")
    @click.argument("day", metavar="DATE")
    @click.argument("node")
    @reason_option
    def change(job: str, day: str, node: str, reason: str) -> None:
        reply = call(method, api_path("jobs", job, "holds", day, node), {"reason": reason})
        say(f"{node} is {done} for {day}")
        for run in reply["items"]:
            say(f"run {run['id']}: {run['refusal'] or done}")
        if done == "held" and any(run["refusal"] for run in reply["items"]):
            raise SystemExit(1)


_changing("add", "PUT", "held", "Hold a node in every run for a date.")
_changing("release", "DELETE", "released", "Release a node that was held for a date.")


@click.command("update-conditions")
@click.argument("run_id", metavar="RUN")
@reason_option
@json_option
def update_conditions(run_id: str, reason: str, as_json: bool) -> None:
    """Give a run that has not started its job's present conditions."""
    report_run(call("POST", api_path("runs", run_id, "conditions", "update"), {"reason": reason}), False, as_json)
