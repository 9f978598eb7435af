from pathlib import Path

import click

from batonflow.cli.client import say
from batonflow.cli.commands.serve import data_option, database_option, secret_key_option


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@data_option
@database_option
@secret_key_option
@click.option("--with-key", is_flag=True, help="Put the secret key in the file too.")
def command(file: Path, data: Path, database: str | None, secret_key: str | None, with_key: bool) -> None:
    """Write a server's whole database to FILE. The server may be running."""
    from batonflow import backups
    from batonflow.serving import run_async

    say("\n".join(run_async(lambda: backups.back_up(file, data, database, secret_key, with_key))))
