from pathlib import Path

import click

from batonflow.cli.client import say
from batonflow.cli.commands.serve import data_option, secret_key_option


@click.command("copy")
@data_option
@click.option(
    "--database", envvar="BATONFLOW_DATABASE", show_envvar=True, required=True, metavar="URL", help="Where to."
)
@secret_key_option
def command(data: Path, database: str, secret_key: str | None) -> None:
    """Move a stopped embedded server's data to an empty PostgreSQL database."""
    from batonflow import backups
    from batonflow.serving import run_async

    say("\n".join(run_async(lambda: backups.copy_to_postgres(data, database, secret_key))))
