import os
from pathlib import Path

import click

from batonflow.cli.client import say
from batonflow.cli.commands.serve import data_option, database_option


@click.command("rotate-key")
@data_option
@database_option
@click.option("--finish", is_flag=True, help="Drop every key but BATONFLOW_SECRET_KEY. A server with another stops.")
def command(data: Path, database: str | None, finish: bool) -> None:
    """Change the keys that protect secrets, while servers keep running.

    An embedded server's generated key is replaced in one step. Otherwise set BATONFLOW_SECRET_KEY and
    BATONFLOW_NEW_SECRET_KEY, run this, restart every server with the new key, and run this with --finish.
    """
    from batonflow.key_rotation import rotate_key
    from batonflow.serving import run_async

    # Trimmed as a server trims its key, or it could not start with the new one.
    current, new = (os.environ.get(f"BATONFLOW_{name}_KEY", "").strip() or None for name in ("SECRET", "NEW_SECRET"))
    say(run_async(lambda: rotate_key(data, database, current, new, finish)))
