import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from schemas.settings import ROLES, Settings


def _option(name: str, help: str, **options: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    variable = f"BATONFLOW_{name.upper().replace('-', '_')}"
    field = options.pop("field", name.replace("-", "_"))
    options.setdefault("default", getattr(Settings, field, None))
    return click.option(f"--{name}", field, envvar=variable, show_envvar=True, show_default=True, help=help, **options)


def _roles(context: click.Context, parameter: click.Parameter, text: str) -> tuple[str, ...]:
    given = {role.strip() for role in text.split(",")}
    if not given <= set(ROLES):
        raise click.BadParameter(f"choose from {', '.join(ROLES)}")
    return tuple(role for role in ROLES if role in given)


@click.command("serve")
@_option("data", "The folder for this server's files.", type=Path, default="batonflow-data")
@_option("listen", "The HTTP address.", metavar="HOST:PORT")
@_option("database", "PostgreSQL, for a cluster.", metavar="URL")
@_option("nats", "NATS, for a cluster. Separate several with commas.", metavar="URL")
@_option("roles", "What this server does.", default=",".join(ROLES), callback=_roles)
@_option("pool", "A pool whose tasks this executor runs.", field="pools", multiple=True, metavar="NAME")
@_option("slots", "How many tasks this executor runs at once.", type=click.IntRange(1))
@_option("public-url", "Where called services reach the API.", metavar="URL")
@_option("claim-timeout", "Seconds of silence before a task counts as lost.", type=click.FloatRange(0.1))
def command(**options: Any) -> None:
    """Run a server."""
    from batonflow.serving import serve

    secrets = {"token": os.environ.get("BATONFLOW_TOKEN"), "secret_key": os.environ.get("BATONFLOW_SECRET_KEY")}
    serve(Settings(**options, **{name: value or None for name, value in secrets.items()}))  # type: ignore[arg-type]
