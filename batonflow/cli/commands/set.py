import click

from batonflow.cli.client import api_path, call, json_option
from batonflow.cli.steering import reason_option, report_run
from batonflow.cli.variables import corrections_for, variables_option


@click.command("set")
@click.argument("run_id", metavar="RUN")
@variables_option
@reason_option
@json_option
def command(run_id: str, texts: dict[str, str], reason: str, as_json: bool) -> None:
    """Correct the variables of a live or failed run."""
    if not texts:
        raise click.UsageError("give at least one -p name=value")
    variables = corrections_for(run_id, texts)
    report_run(
        call("POST", api_path("runs", run_id, "variables"), {"variables": variables, "reason": reason}), False, as_json
    )
