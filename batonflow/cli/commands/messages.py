import secrets

import click

from batonflow.cli.administering import Columns, print_page, time_of
from batonflow.cli.client import api_path, call, json_option, print_json, say
from batonflow.cli.options import FILLED
from batonflow.cli.variables import undeclared_value, variables_option

_DELIVERY_SECONDS = 5
_name_option = click.option("--name", type=FILLED, help="Only those of this name.")
_key_option = click.option("--key", type=FILLED, help="Only those with this key.")
_limit_option = click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)


@click.command()
@click.argument("name")
@click.option("--key", type=FILLED, help="Whom it is for, such as an order's number.")
@variables_option
@click.option("--id", type=FILLED, help="The same name, key and id again change nothing.")
@click.option("--business-date", type=FILLED, metavar="DATE", help="It matches only runs of this date.")
@click.option("--keep-for", type=FILLED, metavar="DURATION", help="If it comes early. The default is P7D.")
@json_option
def send(name: str, key: str | None, texts: dict[str, str], id: str | None, as_json: bool, **body: str | None) -> None:
    """Publish a message, which starts runs, meets conditions or reaches waiting nodes."""
    variables = {variable: undeclared_value(text) for variable, text in texts.items()}
    request = {"key": key or "", "id": id or secrets.token_hex(16), "variables": variables, **body}
    receipt = call("POST", api_path("messages", name), request, query={"wait": _DELIVERY_SECONDS})
    if as_json:
        print_json(receipt)
    elif receipt["repeated"]:
        say(f"message {receipt['message']} had come before, so nothing has changed")
    else:
        runs = receipt["runs"]
        say(f"message {receipt['message']} " + (f"has reached run {', '.join(runs)}" if runs else "is stored"))


@click.group()
def messages() -> None:
    """See what messages did, and which runs wait for one."""


@messages.command("list")
@_name_option
@_key_option
@click.option("--state", type=click.Choice(["kept", "matched", "expired", "discarded"]))
@_limit_option
@json_option
def list_messages(as_json: bool, **query: str | int | None) -> None:
    """List messages, newest first."""
    columns: Columns = {
        "message": "message",
        "received": time_of("received_at"),
        **{field: field for field in ("name", "key", "state")},
        "what it did": lambda message: (
            message["reason"]
            or ", ".join(f"{each['kind']} {each['at']} of {each['job']} ({each['run']})" for each in message["matches"])
        ),
    }
    print_page(call("GET", api_path("messages"), query=query), as_json, columns)


@messages.command("waiting")
@_name_option
@_key_option
@_limit_option
@json_option
def list_waiting(as_json: bool, **query: str | int | None) -> None:
    """List the nodes that wait for a message."""
    columns: Columns = {field: field for field in ("name", "key", "job", "run", "node")}
    print_page(call("GET", api_path("subscriptions"), query=query), as_json, {**columns, "since": time_of("since")})


@messages.command("discard")
@click.argument("message")
def discard(message: str) -> None:
    """Keep a message from reaching any further run."""
    call("POST", api_path("messages", message, "discard"))
    say(f"message {message} is discarded")
