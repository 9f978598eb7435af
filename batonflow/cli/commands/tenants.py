import click

from batonflow.cli.administering import Columns, print_items, state_of
from batonflow.cli.client import api_path, call, each_item, json_option, say


@click.group("tenants")
def command() -> None:
    """Manage tenants and their pools."""


@command.command("list")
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


@command.command("set")
@click.argument("name")
@click.option("--pool", "pools", multiple=True, metavar="NAME", help="Grant these pools, in place of its present ones.")
@click.option("--no-pools", is_flag=True, help="Take all its pools away.")
@click.option("--display-name")
@click.option("--enable/--disable", "enabled", default=None)
@click.option("--reason", help="Why, for the audit log.")
def change(name: str, pools: tuple[str, ...], no_pools: bool, reason: str | None, **fields: object) -> None:
    """Create or change a tenant."""
    if pools and no_pools:
        raise click.UsageError("give --pool or --no-pools, not both")
    body = fields | {"pools": pools if pools or no_pools else None}
    tenant = call("PUT", api_path("tenants", name), body, {"reason": reason})
    say(f"{name} is {state_of(tenant)}. Its pools: {', '.join(tenant['pools']) or 'none'}.")
