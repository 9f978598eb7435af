"""The command line. Each module in commands/ is one command, named `command`, and is imported only when needed."""

import importlib
import pkgutil
import sys

import click

from batonflow.cli import commands
from schemas.errors import Refusal


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name.rstrip("_").replace("_", "-") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module in pkgutil.iter_modules(commands.__path__):
            if module.name.rstrip("_").replace("_", "-") == cmd_name:
                command: click.Command = importlib.import_module(f"{commands.__name__}.{module.name}").command
                return command
        return None


@click.group(cls=_Commands)
@click.version_option(package_name="batonflow")
def cli() -> None:
    """A durable job scheduler for back-office batch teams."""


def main() -> None:
    try:
        cli(prog_name="batonflow")
    except Refusal as refusal:
        click.echo(f"batonflow: {refusal}", err=True)
        sys.exit(2)
