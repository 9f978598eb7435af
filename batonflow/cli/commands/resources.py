import click

from batonflow.cli.administering import Columns, print_page, time_of
from batonflow.cli.client import api_path, call, json_option, say


@click.group()
def resources() -> None:
    """Manage the limits on how many tasks run at once."""


@resources.command("list")
@json_option
def list_resources(as_json: bool) -> None:
    """List resources, with how many tasks hold each and wait for it."""
    columns: Columns = {name: name for name in ("name", "capacity", "held", "waiting", "description")}
    print_page(call("GET", api_path("resources"), query={"limit": 1000}), as_json, columns)


@resources.command("show")
@click.argument("name")
@click.option("--limit", type=click.IntRange(1, 1000), default=100, show_default=True)
@json_option
def show_resource(name: str, limit: int, as_json: bool) -> None:
    """List the tasks that hold a resource, and then those that wait for it."""
    use = call("GET", api_path("resources", name, "claims"), query={"limit": limit})
    columns: Columns = {
        "state": lambda claim: "holds" if claim["held"] else "waits",
        "since": time_of("since"),
        **{field: field for field in ("job", "run", "node", "priority")},
    }
    if not as_json:
        say(f"{name}: {use['held']} of {use['capacity']} held, {use['waiting']} waiting")
    if as_json or use["claims"]:
        print_page(use if as_json else {"items": use["claims"]}, as_json, columns)


@resources.command("set")
@click.argument("name")
@click.argument("capacity", type=click.IntRange(0))
@click.option("--description", help="The default is the one that it has.")
def set_resource(name: str, capacity: int, description: str | None) -> None:
    """Create a resource, or change its capacity. With 0, every task that needs it waits."""
    if description is None:
        found = call("GET", api_path("resources"), query={"text": name, "limit": 1000})["items"]
        description = next((each["description"] for each in found if each["name"] == name), "")
    call("PUT", api_path("resources", name), {"capacity": capacity, "description": description})
    say(f"resource {name} has the capacity {capacity}")


@resources.command("delete")
@click.argument("name")
def delete_resource(name: str) -> None:
    """Delete a resource that nothing names."""
    call("DELETE", api_path("resources", name))
    say(f"resource {name} is deleted")
