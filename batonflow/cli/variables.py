"""`-p name=value`."""

from collections.abc import Callable
from typing import Any

import click

from batonflow.cli.client import api_path, call

_NULLS = {"null": None, '"null"': "null"}


def _pairs(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise click.BadParameter(f"write name=value, not {text!r}")
        pairs[name.strip()] = value
    return pairs


variables_option = click.option(
    "-p", "--param", "texts", multiple=True, metavar="NAME=VALUE", callback=_pairs, help="Set a variable. Repeatable."
)


def undeclared_value(text: str) -> Any:
    from batonflow.engine.typed_text import typed_from_text

    return _NULLS[text.strip()] if text.strip() in _NULLS else typed_from_text(text)


def variables_for(job: str, texts: dict[str, str], ask: Callable[[str, str], Any] = call) -> dict[str, Any]:
    """A declared parameter goes as text, for the server to read as its type."""
    definition = ask("GET", api_path("jobs", job)) if texts else {}
    declared = {*definition.get("parameters", ()), *definition.get("shared_parameters", ())}
    return {name: text if name in declared else undeclared_value(text) for name, text in texts.items()}


def corrections_for(run_id: str, texts: dict[str, str]) -> dict[str, Any]:
    return variables_for(call("GET", api_path("runs", run_id))["job"], texts) if texts else {}
