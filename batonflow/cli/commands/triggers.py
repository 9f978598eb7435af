from typing import Any

import click

from batonflow.cli.administering import Columns, print_items
from batonflow.cli.client import api_path, call, each_item, json_option, print_json, say
from batonflow.cli.options import FILLED, change_options, tenant_option


@click.group("triggers")
def command() -> None:
    """List, pause, resume and preview triggers."""


def _note(view: Any) -> str:
    missed = [f"missed {miss['count']} from {miss['first']}: {miss['reason']}" for miss in view["misses"][:1]]
    return "; ".join(filter(None, [view["reason"], view["warning"], *missed]))


def _print_views(views: Any, as_json: bool) -> None:
    columns: Columns = {
        "job": "job",
        "trigger": "name",
        "state": "state",
        "next": lambda view: next(iter(view["next"]), None),
        "when": lambda view: view["description"] and view["description"]["en"],
        "note": _note,
    }
    print_items(views, as_json, columns)


def _switch(job: str, name: str | None, action: str, body: Any, query: dict[str, str | None], as_json: bool) -> None:
    listed = each_item(api_path("jobs", job, "triggers"), {"tenant": query["tenant"]})
    names = [name] if name else [view["name"] for view in listed]
    _print_views(
        [call("POST", api_path("jobs", job, "triggers", each, action), body, query) for each in names], as_json
    )


@command.command("list")
@click.argument("job", required=False)
@tenant_option
@json_option
def list_triggers(job: str | None, as_json: bool, **query: str | None) -> None:
    """List a job's triggers, or every job's."""
    _print_views(each_item(api_path("jobs", job, "triggers") if job else api_path("triggers"), query), as_json)


@command.command("pause")
@click.argument("job")
@click.argument("name", type=FILLED, required=False)
@change_options
@json_option
def pause(job: str, name: str | None, as_json: bool, **query: str | None) -> None:
    """Pause a trigger, or all of a job's."""
    _switch(job, name, "pause", None, query, as_json)


@command.command("resume")
@click.argument("job")
@click.argument("name", type=FILLED, required=False)
@click.option(
    "--catch-up", type=click.Choice(["skip", "once", "all"]), default="skip", help="For the fires of the pause."
)
@change_options
@json_option
def resume(job: str, name: str | None, catch_up: str, as_json: bool, **query: str | None) -> None:
    """Resume a trigger, or all of a job's."""
    _switch(job, name, "resume", {"catch_up": catch_up}, query, as_json)


@command.command("preview")
@click.argument("trigger")
@click.option("--timezone", metavar="ZONE")
@click.option("--calendar", metavar="NAME")
@click.option("--day-starts", metavar="TIME", help="That of the job, such as 08:00.")
@click.option("--after", metavar="TIME", help="The default is now.")
@click.option("--count", type=int, default=10, show_default=True)
@tenant_option
@json_option
def preview(trigger: str, tenant: str | None, as_json: bool, **body: Any) -> None:
    """Describe a trigger and list its next fires. TRIGGER is a cron expression, or a trigger as JSON."""
    from batonflow.schemas.values import decode_json

    fields = decode_json(trigger) if trigger.lstrip().startswith("{") else {"type": "cron", "expression": trigger}
    fields |= {name: value for name in ("timezone", "calendar") if (value := body.pop(name))}
    reply = call("POST", api_path("preview", "trigger"), {"trigger": fields, **body}, {"tenant": tenant})
    if as_json:
        print_json(reply)
        return
    for line in (*reply["description"].values(), *reply["next"]):
        say(line)
    if reply["stopped"] or not reply["next"]:
        say(f"No more fires: {reply['stopped'] or 'its schedule has none left'}")
    if reply["warning"]:
        say(f"Warning: {reply['warning']}", err=True)
