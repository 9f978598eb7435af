from pathlib import Path
from typing import Any

import click

from batonflow.cli.commands import serve
from batonflow.cli.options import FILLED, env_option


@click.command("test")
@click.argument("path", default=".", type=click.Path(exists=True, path_type=Path))
@click.option("--only", type=FILLED, metavar="TEXT", help="Only the tests whose name or file holds this text.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Also write the results as JUnit XML.")
@click.option("--from-run", type=FILLED, metavar="ID", help="Instead, write a test of this run on the server to PATH.")
@click.option("--timezone", default="UTC", show_default=True, metavar="ZONE", help="The zone of jobs that name none.")
@env_option
def command(path: Path, from_run: str | None, **options: Any) -> None:
    """Test jobs with stubs, on a virtual clock and with no server.

    PATH is a folder of definitions with JOB.test.yaml files, or one such file. It exits with 1 if a test fails.
    """
    if from_run:
        from batonflow.cli.recording import write_test

        write_test(from_run, path)
        return
    from batonflow.cli.testing import run_tests

    if not run_tests(path, **options):
        raise SystemExit(1)


command.params += [option for option in serve.command.params if option.name == "interpreters"]
