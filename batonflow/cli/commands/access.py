from typing import Any, get_args

import click

from batonflow.cli.administering import Columns, ask_for_password, print_items, role_choice, state_of, time_of
from batonflow.cli.client import api_path, call, each_item, json_option, print_json, say
from batonflow.cli.options import change_options, tenant_option
from batonflow.schemas.access import TenantRole, TokenAction

_NARROWED = ("jobs", "actions", "messages")


@click.group()
def users() -> None:
    """Manage users."""


class _GrantType(click.ParamType[dict[str, str]]):
    name = "role:project"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> dict[str, str]:
        role, _, project = (part.strip() for part in value.partition(":"))
        if not project:
            self.fail("write a role and a project, as in operator:cash", param, ctx)
        return {"role": role_choice.convert(role, param, ctx), "project": project}


_tenant_role_choice = click.Choice(get_args(TenantRole))


def _grants_of(user: Any) -> str:
    return ", ".join(f"{grant['role']}:{grant['project']}" for grant in user["grants"])


def _rights_of(user: Any) -> str:
    return f"the role {user['role']}" + (f" and the grants {_grants_of(user)}" if user["grants"] else "")


def _replacing(what: str, given: tuple[Any, ...], none: bool) -> tuple[Any, ...] | None:
    if given and none:
        raise click.UsageError(f"give --{what} or --no-{what}s, not both")
    return given if given or none else None


@users.command("list")
@tenant_option
@json_option
def list_users(as_json: bool, **query: str | None) -> None:
    """List the tenant's users."""
    columns: Columns = {
        "user": "name",
        "role": "role",
        "grants": _grants_of,
        "groups": lambda user: ", ".join(user["groups"]),
        "state": state_of,
        "source": "source",
        "display name": "display_name",
    }
    print_items(each_item(api_path("users"), query), as_json, columns)


@users.command("add")
@click.argument("name")
@click.option(
    "--role", type=_tenant_role_choice, help="For the whole tenant. The default is viewer or, with --grant, none."
)
@click.option("--grant", "grants", type=_GrantType(), multiple=True, help="A role for one project and those below it.")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="A group that approval steps may name.")
@click.option("--display-name")
@change_options
def add(name: str, tenant: str | None, reason: str | None, **body: object) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    query = {"tenant": tenant, "reason": reason}
    if any(user["name"] == name for user in each_item(api_path("users"), query)):
        raise click.UsageError("there is already a user with this name. Change it with `batonflow users set`")
    user = call("PUT", api_path("users", name), body | {"password": ask_for_password(new=True)}, query)
    say(f"Added {name}, with {_rights_of(user)}.")


@users.command("set")
@click.argument("name")
@click.option("--role", type=_tenant_role_choice, help="For the whole tenant. With none, only its grants count.")
@click.option("--grant", "grants", type=_GrantType(), multiple=True, help="These grants, in place of its present ones.")
@click.option("--no-grants", is_flag=True, help="Take all its grants away.")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="These groups, in place of its present ones.")
@click.option("--no-groups", is_flag=True, help="Take it out of all groups.")
@click.option("--display-name")
@click.option("--password", is_flag=True, help="Ask for a new password, or read it from standard input.")
@click.option("--enable/--disable", "enabled", default=None)
@change_options
def change_user(name: str, password: bool, tenant: str | None, reason: str | None, **body: Any) -> None:
    """Change a user."""
    for what in ("grant", "group"):
        body[f"{what}s"] = _replacing(what, body[f"{what}s"], body.pop(f"no_{what}s"))
    body["password"] = ask_for_password(new=True) if password else None
    user = call("PUT", api_path("users", name), body, {"tenant": tenant, "reason": reason})
    say(f"{name} is {state_of(user)}, with {_rights_of(user)}.")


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


def _narrowing_of(token: Any) -> str:
    return "; ".join(f"{field} {', '.join(token[field])}" for field in _NARROWED if token[field])


@tokens.command("list")
@tenant_option
@json_option
def list_tokens(as_json: bool, **query: str | None) -> None:
    """List your tokens or, as an admin, all of the tenant's."""
    columns: Columns = {
        "id": "id",
        "name": "name",
        "role": "role",
        "only": _narrowing_of,
        "user": "user",
        "expires": time_of("expires_at"),
    }
    print_items(each_item(api_path("tokens"), query), as_json, columns)


@tokens.command("create")
@click.argument("name")
@click.option("--role", type=role_choice, help="The default is your own.")
@click.option("--days", type=click.IntRange(1), help="Days until it expires.")
@click.option("--job", "jobs", multiple=True, metavar="NAME", help="It sees and acts on only these jobs.")
@click.option(
    "--action",
    "actions",
    type=click.Choice(get_args(TokenAction)),
    multiple=True,
    metavar="NAME",
    help=f"It may do only these: {', '.join(get_args(TokenAction))}.",
)
@click.option("--message", "messages", multiple=True, metavar="NAME", help="It may send only these messages.")
@change_options
@json_option
def create(name: str, role: str | None, days: int | None, as_json: bool, **query: Any) -> None:
    """Make a token and print it. It cannot be shown again."""
    narrowed = {field: query.pop(field) or None for field in _NARROWED}
    token = call("POST", api_path("tokens"), {"name": name, "role": role, "days": days, **narrowed}, query)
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


def _four_eyes(tenant: Any) -> str:
    return "off" if not tenant["four_eyes"] else "on, with nodes" if tenant["four_eyes_on_nodes"] else "on"


@tenants.command("list")
@json_option
def list_tenants(as_json: bool) -> None:
    """List tenants."""
    columns: Columns = {
        "tenant": "name",
        "state": state_of,
        "pools": lambda tenant: ",".join(tenant["pools"]),
        "four eyes": _four_eyes,
        "display name": "display_name",
    }
    print_items(each_item(api_path("tenants")), as_json, columns)


@tenants.command("set")
@click.argument("name")
@click.option("--pool", "pools", multiple=True, metavar="NAME", help="Grant these pools, in place of its present ones.")
@click.option("--no-pools", is_flag=True, help="Take all its pools away.")
@click.option("--display-name")
@click.option("--enable/--disable", "enabled", default=None)
@click.option("--four-eyes/--no-four-eyes", default=None, help="Whether its changes wait for a second person.")
@click.option("--four-eyes-on-nodes/--no-four-eyes-on-nodes", default=None, help="Skipping and completing nodes too.")
@click.option("--reason", help="Why, for the audit log.")
def change_tenant(name: str, pools: tuple[str, ...], no_pools: bool, reason: str | None, **fields: object) -> None:
    """Create or change a tenant."""
    body = fields | {"pools": _replacing("pool", pools, no_pools)}
    tenant = call("PUT", api_path("tenants", name), body, {"reason": reason})
    say(f"{name} is {state_of(tenant)}. Its pools: {', '.join(tenant['pools']) or 'none'}.")
    if tenant["four_eyes"]:
        say(f"Four eyes is {_four_eyes(tenant)}.")
