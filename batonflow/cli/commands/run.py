from pathlib import Path
from typing import Any

import click

from batonflow.cli.client import json_option
from batonflow.cli.commands import serve
from batonflow.cli.options import FILLED, business_date_option, env_option
from batonflow.cli.variables import variables_option
from batonflow.schemas.settings import Settings


@click.command("run")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--job", type=FILLED, help="Which job, where PATH has several.")
@variables_option
@business_date_option
@env_option
@click.option("--pool", "pools", multiple=True, metavar="NAME", help="Also run this pool's tasks here. Repeatable.")
@click.option("--no-conditions", is_flag=True, help="Start without waiting for the job's conditions.")
@json_option
def command(
    path: Path, job: str | None, env: str | None, pools: tuple[str, ...], no_conditions: bool, **options: Any
) -> None:
    """Run a job to its end, with no server to set up.

    PATH is a .bpmn file or a folder of definitions.
    """
    from batonflow.cli.trial.running import run_trial
    from batonflow.cli.trial.selection import Selection

    selection = Selection(path, job, with_conditions=not no_conditions, env=env)
    if not run_trial(selection, pools=(*Settings.pools, *pools), **options):
        raise SystemExit(1)


command.params += [option for option in serve.command.params if option.name in ("timezone", "interpreters")]
