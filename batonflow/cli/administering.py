"""What the commands for users, tokens, tenants, jobs and versions share."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import click

from batonflow.cli.client import print_json, print_table

role_choice = click.Choice(["viewer", "auditor", "operator", "author", "admin"])


def print_items(items: Iterable[Any], as_json: bool, columns: Mapping[str, Callable[[Any], object]]) -> None:
    if as_json:
        print_json({"items": list(items)})
    else:
        print_table(list(columns), ([cell(item) for cell in columns.values()] for item in items))


def state_of(item: Any) -> str:
    return "enabled" if item["enabled"] else "disabled"
