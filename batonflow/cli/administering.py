"""What the commands that list things or manage users share."""

import sys
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

import click

from batonflow.cli.client import print_json, print_table
from batonflow.cli.output import items_of
from batonflow.cli.wording import local_time

Columns = Mapping[str, str | Callable[[Any], object]]
"""Each heading, with the field that it shows or a function of the item."""

role_choice = click.Choice(["viewer", "auditor", "operator", "author", "admin"])


def print_page(page: Mapping[str, Any], as_json: bool, columns: Columns) -> None:
    """The whole reply as JSON, or else its items as a table."""
    if as_json:
        print_json(page)
    else:
        cells = [itemgetter(cell) if isinstance(cell, str) else cell for cell in columns.values()]
        print_table(list(columns), ([cell(item) for cell in cells] for item in items_of(page)))


def print_items(items: Iterable[Any], as_json: bool, columns: Columns) -> None:
    print_page({"items": list(items)}, as_json, columns)


def time_of(field: str) -> Callable[[Any], str]:
    return lambda item: local_time(item[field])


def state_of(item: Any) -> str:
    return "enabled" if item["enabled"] else "disabled"


def ask_for_password(*, new: bool) -> str:
    """Never an argument, which the shell's history and other users of the host would see."""
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=new, err=True))
    return sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n")
