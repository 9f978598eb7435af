import os
from pathlib import Path

import click

from batonflow.cli.client import say


@click.command("rotate-key")
@click.option("--data", envvar="BATONFLOW_DATA", type=Path, default="batonflow-data", help="An embedded server's.")
@click.option("--database", envvar="BATONFLOW_DATABASE", metavar="URL", help="A cluster's PostgreSQL.")
@click.option("--finish", is_flag=True, help="Stop accepting every key but BATONFLOW_SECRET_KEY.")
def command(data: Path, database: str | None, finish: bool) -> None:
    """Change the key that protects secrets, while servers keep running.

    An embedded server's generated key is replaced in one step. Otherwise set BATONFLOW_SECRET_KEY and
    BATONFLOW_NEW_SECRET_KEY, run this, give every server the new key, and run this with --finish.
    """
    from batonflow.key_rotation import rotate_key
    from batonflow.serving import run_async

    current, new = (os.environ.get(name) or None for name in ("BATONFLOW_SECRET_KEY", "BATONFLOW_NEW_SECRET_KEY"))
    say(run_async(lambda: rotate_key(data, database, current, new, finish)))
