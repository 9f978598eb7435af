import click

from batonflow.cli.client import api_path, call, json_option, print_json, say


@click.group("connection")
def command() -> None:
    """Try a connection."""


@command.command("test")
@click.argument("name")
@click.option("--pool", help="Whose executor tries it. The default is the root project's.")
@json_option
def try_connection(name: str, pool: str | None, as_json: bool) -> None:
    """Log in from an executor, and say what was found."""
    result = call("POST", api_path("connections", name, "test"), query={"pool": pool})
    if as_json:
        print_json(result)
    else:
        say(result["message"], err=not result["ok"])
    if not result["ok"]:
        raise SystemExit(1)
