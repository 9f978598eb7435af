import click

from batonflow.cli.administering import Columns, print_items, state_of
from batonflow.cli.client import api_path, call, each_item, json_option, say
from batonflow.cli.options import change_options, tenant_option


@click.group("jobs")
def command() -> None:
    """List, enable, disable, copy and delete jobs."""


@command.command("list")
@tenant_option
@json_option
def list_jobs(as_json: bool, **query: str | None) -> None:
    """List jobs."""
    columns: Columns = {
        "job": "name",
        "version": "version",
        "state": state_of,
        "project": "project",
        "description": "description",
    }
    print_items(each_item(api_path("jobs"), query), as_json, columns)


def _switching(action: str, help: str) -> None:
    @command.command(action, help=help)
    @click.argument("job")
    @change_options
    def switch(job: str, **query: str | None) -> None:
        call("POST", api_path("jobs", job, action), query=query)
        say(f"{job} is {action}d.")


_switching("enable", "Let a job start again.")
_switching("disable", "Stop a job's triggers and refuse its starts. Live runs carry on.")


@command.command("copy")
@click.argument("job")
@click.argument("name")
@change_options
def copy(job: str, name: str, **query: str | None) -> None:
    """Copy a job's settings and flow."""
    call("POST", api_path("jobs", job, "copy"), {"name": name}, query)
    say(f"Copied {job} to {name}. The copy's triggers are paused.")


@command.command("delete")
@click.argument("job")
@click.confirmation_option(prompt="Delete the job's settings and draft?")
@change_options
def delete(job: str, **query: str | None) -> None:
    """Delete a job. Live runs carry on, and its runs stay readable."""
    call("DELETE", api_path("jobs", job), query=query)
    say(f"Deleted {job}.")
