import click

from batonflow.cli.administering import Columns, print_items, time_of
from batonflow.cli.client import api_path, call, call_raw, each_item, json_option, print_problems, say
from batonflow.cli.options import change_options, tenant_option


@click.group("versions")
def command() -> None:
    """List, read and roll back the versions of a job's flow."""


@command.command("list")
@click.argument("job")
@tenant_option
@json_option
def list_versions(job: str, as_json: bool, **query: str | None) -> None:
    """List a job's versions, newest first."""
    columns: Columns = {
        "version": "version",
        "published": time_of("created_at"),
        "by": "created_by",
        "state": lambda each: "current" if each["current"] else "",
    }
    print_items(each_item(api_path("jobs", job, "versions"), query), as_json, columns)


@command.command("save")
@click.argument("job")
@click.argument("version", type=click.IntRange(1))
@click.argument("file", type=click.Path(dir_okay=False))
@tenant_option
def save(job: str, version: int, file: str, tenant: str | None) -> None:
    """Write a version's diagram to a new file."""
    xml = call_raw("GET", api_path("jobs", job, "flow"), query={"version": version, "tenant": tenant})
    with open(file, "xb") as output:
        output.write(xml)


@command.command("rollback")
@click.argument("job")
@click.argument("version", type=click.IntRange(1))
@change_options
def roll_back(job: str, version: int, **query: str | None) -> None:
    """Publish an earlier version's diagram again. Live runs keep their version."""
    published = call("POST", api_path("jobs", job, "rollback"), {"version": version}, query)
    print_problems(published["warnings"])
    say(f"{job} is at version {published['version']}, with the diagram of version {version}.")
