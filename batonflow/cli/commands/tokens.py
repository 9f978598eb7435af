import click

from batonflow.cli.administering import Columns, print_items, role_choice, time_of
from batonflow.cli.client import api_path, call, each_item, json_option, print_json, say
from batonflow.cli.options import change_options, tenant_option


@click.group("tokens")
def command() -> None:
    """Manage API tokens."""


@command.command("list")
@tenant_option
@json_option
def list_tokens(as_json: bool, **query: str | None) -> None:
    """List your tokens or, as an admin, all of the tenant's."""
    columns: Columns = {"id": "id", "name": "name", "role": "role", "user": "user", "expires": time_of("expires_at")}
    print_items(each_item(api_path("tokens"), query), as_json, columns)


@command.command("create")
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


@command.command("revoke")
@click.argument("id")
@change_options
def revoke(id: str, **query: str | None) -> None:
    """Revoke the token with this id."""
    call("DELETE", api_path("tokens", id), query=query)
    say(f"Revoked {id}.")
