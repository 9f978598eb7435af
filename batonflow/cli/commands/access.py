import sys

import click

from batonflow.cli.administering import Columns, print_items, role_choice, state_of, time_of
from batonflow.cli.client import api_path, call, each_item, json_option, print_json, say
from batonflow.cli.options import change_options, tenant_option


@click.group()
def users() -> None:
    """Manage users."""


def _ask_for_password() -> str:
    """Never an argument, which the shell's history and other users of the host would see."""
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")


@users.command("list")
@tenant_option
@json_option
def list_users(as_json: bool, **query: str | None) -> None:
    """List the tenant's users."""
    columns: Columns = {"user": "name", "role": "role", "state": state_of, "display name": "display_name"}
    print_items(each_item(api_path("users"), query), as_json, columns)


@users.command("add")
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


@users.command("set")
@click.argument("name")
@click.option("--role", type=role_choice)
@click.option("--display-name")
@click.option("--password", is_flag=True, help="Ask for a new password, or read it from standard input.")
@click.option("--enable/--disable", "enabled", default=None)
@change_options
def change_user(name: str, password: bool, tenant: str | None, reason: str | None, **body: object) -> None:
    """Change a user."""
    body["password"] = _ask_for_password() if password else None
    user = call("PUT", api_path("users", name), body, {"tenant": tenant, "reason": reason})
    say(f"{name} is {state_of(user)}, with the role {user['role']}.")


@users.command("delete")
@click.argument("name")
@change_options
def delete(name: str, **query: str | None) -> None:
    """Delete a user, with its sessions and tokens."""
    call("DELETE", api_path("users", name), query=query)
    say(f"Deleted {name}.")


@click.group()
def tokens() -> None:
    """Manage API tokens."""


@tokens.command("list")
@tenant_option
@json_option
def list_tokens(as_json: bool, **query: str | None) -> None:
    """List your tokens or, as an admin, all of the tenant's."""
    columns: Columns = {"id": "id", "name": "name", "role": "role", "user": "user", "expires": time_of("expires_at")}
    print_items(each_item(api_path("tokens"), query), as_json, columns)


@tokens.command("create")
@click.argument("name")
@click.option("--role", type=role_choice, help="The default is your own.")
@click.option("--days", type=click.IntRange(1), help="Days until it expires.")
@change_options
@json_option
def create(name: str, role: str | None, days: int | None, as_json: bool, **query: str | None) -> None:
    """Make a token and print it. It cannot be shown again."""
    token = call("POST", api_path("tokens"), {"name": name, "role": role, "days": days}, query)
    if as_json:
        print_json(token)
    else:
        say(token["token"])


@tokens.command("revoke")
@click.argument("id")
@change_options
def revoke(id: str, **query: str | None) -> None:
    """Revoke the token with this id."""
    call("DELETE", api_path("tokens", id), query=query)
    say(f"Revoked {id}.")


@click.group()
def tenants() -> None:
    """Manage tenants and their pools."""


@tenants.command("list")
@json_option
def list_tenants(as_json: bool) -> None:
    """List tenants."""
    columns: Columns = {
        "tenant": "name",
        "state": state_of,
        "pools": lambda tenant: ",".join(tenant["pools"]),
        "display name": "display_name",
    }
    print_items(each_item(api_path("tenants")), as_json, columns)


@tenants.command("set")
@click.argument("name")
@click.option("--pool", "pools", multiple=True, metavar="NAME", help="Grant these pools, in place of its present ones.")
@click.option("--no-pools", is_flag=True, help="Take all its pools away.")
@click.option("--display-name")
@click.option("--enable/--disable", "enabled", default=None)
@click.option("--reason", help="Why, for the audit log.")
def change_tenant(name: str, pools: tuple[str, ...], no_pools: bool, reason: str | None, **fields: object) -> None:
    """Create or change a tenant."""
    if pools and no_pools:
        raise click.UsageError("give --pool or --no-pools, not both")
    body = fields | {"pools": pools if pools or no_pools else None}
    tenant = call("PUT", api_path("tenants", name), body, {"reason": reason})
    say(f"{name} is {state_of(tenant)}. Its pools: {', '.join(tenant['pools']) or 'none'}.")
