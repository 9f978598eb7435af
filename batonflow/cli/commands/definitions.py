from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from batonflow.cli.client import api_path, call, call_raw, json_option, print_json, print_problems, say
from batonflow.cli.options import FILLED, env_option

if TYPE_CHECKING:
    from batonflow.schemas.definitions import Bundle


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
@click.option("--dry-run", is_flag=True, help="Show the difference and change nothing. Exits with 1 if there is any.")
@click.option("--prune", is_flag=True, help="Delete what earlier applies of this folder made and it no longer holds.")
@env_option
@click.option("--no-env", is_flag=True, help="Use no environment, though the last apply did.")
@click.option("--reason", help="Why, for the audit log and each new version.")
@click.option("--commit", type=FILLED, help="The commit to record, if not the one that git gives.")
@click.option("--source", type=FILLED, metavar="NAME", help="The folder's name, if not its git remote and path.")
@json_option
def apply(path: Path, dry_run: bool, prune: bool, reason: str | None, as_json: bool, **source: Any) -> None:
    """Send a folder of definitions to the server, all or nothing.

    PATH is a folder of .bpmn and YAML files, or one of them. Without --prune, nothing is deleted.
    """
    import msgspec

    from batonflow.cli.differences import in_words
    from batonflow.schemas.definitions import Applied

    query = {"dry_run": "true" if dry_run else None, "prune": "true" if prune else None, "reason": reason}
    reply = call("POST", api_path("apply"), _with_source(path, **source), query)
    applied = msgspec.convert(reply, Applied)
    if as_json:
        print_json(reply)
    else:
        print_problems(applied.warnings)
        for change in applied.changes:
            for line in in_words(change):
                say(line)
        for left in applied.left:
            say(f"{left.kind} {left.name} has left the folder, and is still on the server")
        summary = f"{len(applied.changes)} {'would change' if dry_run else 'changed'}, {applied.unchanged} unchanged"
        say(summary + (f", {len(applied.left)} to delete with --prune" if applied.left else ""))
    if dry_run and (applied.changes or applied.left):
        raise SystemExit(1)


def _with_source(path: Path, env: str | None, no_env: bool, commit: str | None, source: str | None) -> "Bundle":
    from batonflow.definitions import read_folder
    from batonflow.definitions.checkout import source_of
    from batonflow.schemas.definitions import Source

    if env and no_env:
        raise click.UsageError("give --env or --no-env, not both")
    bundle, found = read_folder(path, env=env), source_of(path)
    bundle.source = Source(source or found.folder, "" if no_env else env, commit or found.commit)
    return bundle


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
