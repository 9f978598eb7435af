"""The command line."""

import atexit
import gc
import io
import os
import pkgutil
import sys

import click

from batonflow.cli.output import print_problems, say

# Each command, by its module in commands/ and its name there. A module is imported only when it is needed.
COMMANDS = {
    "alerts": "alerts:alerts",
    "apply": "definitions:apply",
    "approve": "steering:approve",
    "audit": "audit:audit",
    "backfill": "backfill:command",
    "backup": "database:backup",
    "bulk": "steering:bulk",
    "calendar": "calendar:command",
    "changes": "changes:changes",
    "channels": "alerts:channels",
    "cluster": "cluster:command",
    "complete": "steering:complete",
    "conditions": "starting:conditions",
    "connection": "connection:command",
    "copy": "database:copy",
    "day": "day:command",
    "drain": "drain:command",
    "export": "definitions:export",
    "fire": "steering:fire",
    "forecast": "reports:forecast",
    "hold": "steering:hold",
    "holds": "steering:holds",
    "import": "import_:command",
    "init": "folders:init",
    "jobs": "jobs:jobs",
    "lift-four-eyes": "database:lift_four_eyes",
    "login": "login:login",
    "logout": "login:logout",
    "logs": "runs:logs",
    "mark-done": "overrides:mark_done",
    "messages": "messages:messages",
    "redo": "redo:command",
    "reject": "steering:reject",
    "release": "steering:release",
    "rerun": "starting:rerun",
    "resources": "resources:resources",
    "restore": "database:restore",
    "resume": "steering:resume",
    "retry": "steering:retry",
    "rotate-key": "database:rotate_key",
    "run": "run:command",
    "runs": "runs:runs",
    "schema": "folders:schema",
    "send": "messages:send",
    "serve": "serve:command",
    "set": "steering:set_variables",
    "show": "runs:show",
    "visits": "runs:visits",
    "skip": "steering:skip",
    "start": "starting:start",
    "stats": "reports:stats",
    "tenants": "access:tenants",
    "terminate": "steering:terminate",
    "test": "test:command",
    "tokens": "access:tokens",
    "triggers": "triggers:command",
    "update-conditions": "steering:update_conditions",
    "users": "access:users",
    "validate": "definitions:validate",
    "versions": "jobs:versions",
    "waive": "overrides:waive",
    "webhooks": "webhooks:webhooks",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return pkgutil.resolve_name(f"batonflow.cli.commands.{COMMANDS[cmd_name]}") if cmd_name in COMMANDS else None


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
