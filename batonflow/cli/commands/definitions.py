from pathlib import Path

import click

from batonflow.cli.client import api_path, call, call_raw, json_option, print_json, print_problems, say
from batonflow.cli.options import env_option


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@env_option
@json_option
def validate(paths: tuple[Path, ...], env: str | None, as_json: bool) -> None:
    """Check diagrams and definitions, listing every problem."""
    from batonflow.definitions import check_offline, read_folder
    from batonflow.definitions.files import definition_files
    from batonflow.schemas.errors import BadInput, Problem

    problems: list[Problem] = []
    for path in paths:
        try:
            problems += check_offline(read_folder(path, env=env))
        except BadInput as refusal:
            if not refusal.problems or (path.is_dir() and not any(definition_files(path))):
                raise
            problems += refusal.problems
    errors = sum(problem.severity == "error" for problem in problems)
    if as_json:
        print_json({"valid": not errors, "problems": problems})
    else:
        print_problems(problems, err=False)
        say(f"{_count(errors, 'error')}, {_count(len(problems) - errors, 'warning')}")
    if errors:
        raise SystemExit(2)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Show the difference, and change nothing.")
@env_option
@json_option
def apply(path: Path, env: str | None, dry_run: bool, as_json: bool) -> None:
    """Send a folder of definitions to the server, all or nothing.

    PATH is a folder of .bpmn and YAML files, or one of them. What it leaves out stays on the server as it is.
    """
    import msgspec

    from batonflow.cli.differences import in_words
    from batonflow.definitions import read_folder
    from batonflow.schemas.definitions import Applied

    reply = call("POST", api_path("apply"), read_folder(path, env=env), {"dry_run": "true" if dry_run else None})
    if as_json:
        print_json(reply)
        return
    applied = msgspec.convert(reply, Applied)
    print_problems(applied.warnings)
    for change in applied.changes:
        for line in in_words(change):
            say(line)
    done = "would change" if dry_run else "changed"
    say(f"{len(applied.changes)} {done}, {applied.unchanged} unchanged")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@json_option
def export(folder: Path, as_json: bool) -> None:
    """Write the server's definitions to a folder that `apply` reads.

    Each secret is written as the name of an environment variable.
    """
    from decimal import Decimal

    import msgspec

    from batonflow.definitions import Bundle, write_folder

    bundle = msgspec.json.Decoder(Bundle, float_hook=Decimal).decode(call_raw("GET", api_path("export")))
    files = write_folder(bundle, folder)
    if as_json:
        print_json({"files": list(map(str, files)), "secrets": bundle.withheld, "left_behind": bundle.left_behind})
        return
    say(f"Files written to {folder}: {len(files)}")
    for note in bundle.left_behind:
        say(f"Not exported: {note}")
    if bundle.withheld:
        say(f"To apply them to another server, set {', '.join(bundle.withheld.values())}")
