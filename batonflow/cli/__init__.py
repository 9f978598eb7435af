"""The command line. Each module in commands/ is one command, named `command`, and is imported only when needed."""

import atexit
import gc
import importlib
import io
import os
import pkgutil
import sys

import click

from batonflow.cli import commands
from batonflow.cli.output import print_problems, say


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
    if sys.getfilesystemencoding() == "ascii":  # which could hold neither arguments nor file names in other scripts
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass  # a standard stream was closed, and no socket or database may take its number
    os.close(descriptor)
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000, 20, 20)  # imports make many objects, and next to no garbage
    atexit.register(gc.freeze)  # or Python would spend longer tearing modules down than most commands take
    try:
        cli(prog_name="batonflow")
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except UnicodeEncodeError as error:
        _refuse(f"{error.object!a} is not text in this locale's encoding. Use a UTF-8 locale")
    except Exception as error:
        from batonflow.schemas.errors import Refusal

        if not isinstance(error, Refusal):
            raise
        errors = [problem for problem in error.problems if problem.severity == "error"]
        if len(errors) > 1:
            print_problems(error.problems)
        _refuse(f"{len(errors)} errors" if len(errors) > 1 else str(error))


def _refuse(message: str) -> None:
    say(f"batonflow: {message}", err=True)
    sys.exit(2)
