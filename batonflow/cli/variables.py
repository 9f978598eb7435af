"""`-p name=value`."""

from collections.abc import Callable
from typing import Any

import click

from batonflow.cli.client import api_path, call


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


def variables_for(job: str, texts: dict[str, str], ask: Callable[[str, str], Any] = call) -> dict[str, Any]:
    """A declared parameter goes as text, for the server to read as its type."""
    from engine.typed_text import typed_from_text

    definition = ask("GET", api_path("jobs", job)) if texts else {}
    declared = {*definition.get("parameters", ()), *definition.get("shared_parameters", ())}
    return {name: text if name in declared else typed_from_text(text) for name, text in texts.items()}


def corrections_for(run_id: str, texts: dict[str, str]) -> dict[str, Any]:
    """An action's variables are stored as they are sent, so declared ones are converted here."""
    from datetime import date

    import msgspec

    from engine.parameters import Sources, convert
    from engine.typed_text import typed_from_text
    from schemas.errors import BadInput
    from schemas.parameters import Parameter

    def no_calendar(name: str) -> Any:
        raise BadInput(f"it counts days on calendar {name}. Write the date itself")

    run = call("GET", api_path("runs", run_id))
    job = call("GET", api_path("jobs", run["job"]))
    sources = Sources(date.fromisoformat(run["business_date"]), no_calendar, str)
    shared = texts.keys() & job.get("shared_parameters", ())
    declared = {name: call("GET", api_path("parameters", name)) for name in shared} | job.get("parameters", {})
    variables = {name: typed_from_text(text) for name, text in texts.items()}
    for name in texts.keys() & declared.keys():
        parameter = msgspec.convert(declared[name], Parameter)
        try:
            if parameter.type == "secret":
                raise BadInput("it is a secret, which the run's history would keep. Change it in its definition")
            if parameter.type != "sql":
                variables[name] = convert(parameter, texts[name], sources)
        except BadInput as error:
            raise BadInput(f"parameter {name}: {error}") from None
    return variables
