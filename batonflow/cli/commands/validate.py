from pathlib import Path

import click

from batonflow.cli.client import json_option, print_json, print_problems, say


@click.command("validate")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@json_option
def command(paths: tuple[Path, ...], as_json: bool) -> None:
    """Check diagrams and definitions, listing every problem."""
    from batonflow.definitions import check_offline, read_folder
    from batonflow.definitions.reading import definition_files
    from batonflow.schemas.errors import BadInput, Problem

    problems: list[Problem] = []
    for path in paths:
        try:
            problems += check_offline(read_folder(path))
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
