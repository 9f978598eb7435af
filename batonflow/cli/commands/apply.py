from pathlib import Path
from typing import Any

import click

from batonflow.cli.client import api_path, call, json_option, print_json, print_problems, say

_LONGEST_VALUE = 80


@click.command("apply")
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Show the difference, and change nothing.")
@json_option
def command(path: Path, dry_run: bool, as_json: bool) -> None:
    """Send a folder of definitions to the server, all or nothing.

    PATH is a folder of .bpmn and YAML files, or one of them. What it leaves out stays on the server as it is.
    """
    import msgspec

    from batonflow.definitions import read_folder
    from batonflow.schemas.definitions import Applied

    reply = call("POST", api_path("apply"), read_folder(path), {"dry_run": "true" if dry_run else None})
    if as_json:
        print_json(reply)
        return
    applied = msgspec.convert(reply, Applied)
    print_problems(applied.warnings)
    for change in applied.changes:
        say(f"{change.action} {change.kind} {change.name}")
        for field in change.fields if change.action == "update" else ():
            for line in _difference(field.field, field.before, field.after):
                say(f"    {line}")
    done = "would change" if dry_run else "changed"
    say(f"{len(applied.changes)} {done}, {applied.unchanged} unchanged")


def _difference(field: str, before: Any, after: Any) -> list[str]:
    import difflib

    from batonflow.schemas.values import encode_json

    sides = ["(not set)" if value is None else encode_json(value).decode() for value in (before, after)]
    if isinstance(before, str) and isinstance(after, str) and max(map(len, sides)) > _LONGEST_VALUE:
        lines = difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm="", n=1)
        return [f"{field}:", *list(lines)[2:]]
    return [f"{field}: {' -> '.join(sides)}"]
