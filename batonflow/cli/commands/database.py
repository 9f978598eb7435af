"""The commands that work on a database itself, with no server in between."""

import os
from pathlib import Path

import click

from batonflow.cli.client import say
from batonflow.cli.commands.serve import data_option, database_option, secret_key_option
from batonflow.cli.options import FILLED


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@data_option
@database_option
@secret_key_option
@click.option("--with-key", is_flag=True, help="Put the secret key in the file too.")
def backup(file: Path, data: Path, database: str | None, secret_key: str | None, with_key: bool) -> None:
    """Write a server's whole database to FILE. The server may be running."""
    from batonflow import backups
    from batonflow.serving import run_async

    say("\n".join(run_async(lambda: backups.back_up(file, data, database, secret_key, with_key))))


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@data_option
@database_option
@secret_key_option
def restore(file: Path, data: Path, database: str | None, secret_key: str | None) -> None:
    """Load a backup into a new data folder or an empty PostgreSQL database."""
    from batonflow import backups
    from batonflow.serving import run_async

    say("\n".join(run_async(lambda: backups.restore(file, data, database, secret_key))))


@click.command("copy")
@data_option
@click.option(
    "--database", envvar="BATONFLOW_DATABASE", show_envvar=True, required=True, metavar="URL", help="Where to."
)
@secret_key_option
def copy(data: Path, database: str, secret_key: str | None) -> None:
    """Move a stopped embedded server's data to an empty PostgreSQL database."""
    from batonflow import backups
    from batonflow.serving import run_async

    say("\n".join(run_async(lambda: backups.copy_to_postgres(data, database, secret_key))))


@click.command("rotate-key")
@data_option
@database_option
@click.option("--finish", is_flag=True, help="Drop every key but BATONFLOW_SECRET_KEY. A server with another stops.")
def rotate_key(data: Path, database: str | None, finish: bool) -> None:
    """Change the keys that protect secrets, while servers keep running.

    An embedded server's generated key is replaced in one step. Otherwise set BATONFLOW_SECRET_KEY and
    BATONFLOW_NEW_SECRET_KEY, run this, restart every server with the new key, and run this with --finish.
    """
    from batonflow.key_rotation import rotate_key as rotate
    from batonflow.serving import run_async

    # Trimmed as a server trims its key, or it could not start with the new one.
    current, new = (os.environ.get(f"BATONFLOW_{name}_KEY", "").strip() or None for name in ("SECRET", "NEW_SECRET"))
    say(run_async(lambda: rotate(data, database, current, new, finish)))


@click.command("lift-four-eyes")
@click.argument("tenant")
@data_option
@database_option
@click.option("--reason", type=FILLED, required=True, help="Why, for the audit log.")
def lift_four_eyes(tenant: str, data: Path, database: str | None, reason: str) -> None:
    """Turn four eyes off with no approval, on the server's host."""
    from batonflow import lifting
    from batonflow.serving import run_async

    say(run_async(lambda: lifting.lift_four_eyes(data, database, tenant, reason)))
