from pathlib import Path

import click

from batonflow.cli.client import say
from batonflow.cli.commands.serve import data_option, database_option, secret_key_option


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@data_option
@database_option
@secret_key_option
def command(file: Path, data: Path, database: str | None, secret_key: str | None) -> None:
    """Load a backup into a new data folder or an empty PostgreSQL database."""
    from batonflow import backups
    from batonflow.serving import run_async

    say("\n".join(run_async(lambda: backups.restore(file, data, database, secret_key))))
