from pathlib import Path

import click

from batonflow.cli.client import api_path, call, json_option, print_json, say


@click.group("connection")
def command() -> None:
    """Try a connection."""


@command.command("test")
@click.argument("name")
@click.option("--pool", help="Whose executor tries it. The default is the root project's.")
@click.option("--from", "path", type=click.Path(path_type=Path), help="Try it as this folder or file has it, unsaved.")
@json_option
def try_connection(name: str, pool: str | None, path: Path | None, as_json: bool) -> None:
    """Log in from an executor, and say what was found."""
    if path:
        from batonflow.definitions import read_folder

        connections = read_folder(path).connections
        if name not in connections:
            raise click.UsageError(f"{path} defines no connection named {name}")
        result = call("POST", api_path("connections", name, "try"), connections[name], {"pool": pool})
    else:
        result = call("POST", api_path("connections", name, "test"), query={"pool": pool})
    if as_json:
        print_json(result)
    else:
        say(result["message"], err=not result["ok"])
    if not result["ok"]:
        raise SystemExit(1)
