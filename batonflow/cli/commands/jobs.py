import re

import click

from batonflow.cli.administering import Columns, print_items, state_of, time_of
from batonflow.cli.client import api_path, call, call_raw, each_item, json_option, print_json, print_problems, say
from batonflow.cli.options import change_options, tenant_option


@click.group()
def jobs() -> None:
    """List, enable, disable, copy and delete jobs."""


@jobs.command("list")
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
    @jobs.command(action, help=help)
    @click.argument("job")
    @change_options
    def switch(job: str, **query: str | None) -> None:
        call("POST", api_path("jobs", job, action), query=query)
        say(f"{job} is {action}d.")


_switching("enable", "Let a job start again.")
_switching("disable", "Stop a job's triggers and refuse its starts. Live runs carry on.")


@jobs.command("copy")
@click.argument("job")
@click.argument("name")
@change_options
def copy(job: str, name: str, **query: str | None) -> None:
    """Copy a job's settings and flow."""
    call("POST", api_path("jobs", job, "copy"), {"name": name}, query)
    say(f"Copied {job} to {name}. The copy's triggers are paused.")


@jobs.command("delete")
@click.argument("job")
@click.confirmation_option(prompt="Delete the job's settings and draft?")
@change_options
def delete(job: str, **query: str | None) -> None:
    """Delete a job. Live runs carry on, and its runs stay readable."""
    call("DELETE", api_path("jobs", job), query=query)
    say(f"Deleted {job}.")


@click.group()
def versions() -> None:
    """List, read, compare and roll back the versions of a job's flow."""


@versions.command("list")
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
        "commit": lambda each: re.sub(r"^([0-9a-f]{12})[0-9a-f]{28,}", r"\1", each["commit"]),
        "reason": "reason",
    }
    print_items(each_item(api_path("jobs", job, "versions"), query), as_json, columns)


@versions.command("save")
@click.argument("job")
@click.argument("version", type=click.IntRange(1))
@click.argument("file", type=click.Path(dir_okay=False))
@tenant_option
def save(job: str, version: int, file: str, tenant: str | None) -> None:
    """Write a version's diagram to a new file."""
    xml = call_raw("GET", api_path("jobs", job, "flow"), query={"version": version, "tenant": tenant})
    with open(file, "xb") as output:
        output.write(xml)


@versions.command("diff")
@click.argument("job")
@click.argument("before", type=click.IntRange(1))
@click.argument("after", type=click.IntRange(1), required=False)
@tenant_option
@json_option
def diff(job: str, before: int, after: int | None, tenant: str | None, as_json: bool) -> None:
    """Say what changed from one version to another, by default the current one."""
    import msgspec

    from batonflow.cli.differences import details
    from batonflow.schemas.differences import Difference

    xml = call_raw("GET", api_path("jobs", job, "flow"), query={"version": after, "tenant": tenant})
    reply = call("POST", api_path("jobs", job, "flow", "compare"), xml, {"version": before, "tenant": tenant})
    if as_json:
        print_json(reply)
        return
    for line in details(msgspec.convert(reply, Difference)):
        say(line)


@versions.command("rollback")
@click.argument("job")
@click.argument("version", type=click.IntRange(1))
@change_options
def roll_back(job: str, version: int, **query: str | None) -> None:
    """Publish an earlier version's diagram again. Live runs keep their version."""
    published = call("POST", api_path("jobs", job, "rollback"), {"version": version}, query)
    print_problems(published["warnings"])
    say(f"{job} is at version {published['version']}, with the diagram of version {version}.")
