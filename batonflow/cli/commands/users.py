import sys

import click

from batonflow.cli.administering import Columns, print_items, role_choice, state_of
from batonflow.cli.client import api_path, call, each_item, json_option, say
from batonflow.cli.options import change_options, tenant_option


@click.group("users")
def command() -> None:
    """Manage users."""


def _ask_for_password() -> str:
    """Never an argument, which the shell's history and other users of the host would see."""
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")


@command.command("list")
@tenant_option
@json_option
def list_users(as_json: bool, **query: str | None) -> None:
    """List the tenant's users."""
    columns: Columns = {"user": "name", "role": "role", "state": state_of, "display name": "display_name"}
    print_items(each_item(api_path("users"), query), as_json, columns)


@command.command("add")
@click.argument("name")
@click.option("--role", type=role_choice, default="viewer", show_default=True)
@click.option("--display-name")
@change_options
def add(name: str, role: str, display_name: str | None, **query: str | None) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    if any(user["name"] == name for user in each_item(api_path("users"), query)):
        raise click.UsageError("there is already a user with this name. Change it with `batonflow users set`")
    body = {"password": _ask_for_password(), "role": role, "display_name": display_name}
    call("PUT", api_path("users", name), body, query)
    say(f"Added {name}, with the role {role}.")


@command.command("set")
@click.argument("name")
@click.option("--role", type=role_choice)
@click.option("--display-name")
@click.option("--password", is_flag=True, help="Ask for a new password, or read it from standard input.")
@click.option("--enable/--disable", "enabled", default=None)
@change_options
def change(name: str, password: bool, tenant: str | None, reason: str | None, **body: object) -> None:
    """Change a user."""
    body["password"] = _ask_for_password() if password else None
    user = call("PUT", api_path("users", name), body, {"tenant": tenant, "reason": reason})
    say(f"{name} is {state_of(user)}, with the role {user['role']}.")


@command.command("delete")
@click.argument("name")
@change_options
def delete(name: str, **query: str | None) -> None:
    """Delete a user, with its sessions and tokens."""
    call("DELETE", api_path("users", name), query=query)
    say(f"Deleted {name}.")
