from typing import Any, BinaryIO

import click

from batonflow.cli.administering import Columns, print_page, time_of
from batonflow.cli.client import api_path, call, json_option, say


@click.group()
def webhooks() -> None:
    """Manage the URLs at which other systems send messages in their own format."""


@webhooks.command("list")
@json_option
def list_webhooks(as_json: bool) -> None:
    """List webhooks."""
    columns = {"name": "name", "message": "message", "signed": "has_secret", "description": "description"}
    print_page(call("GET", api_path("webhooks"), query={"limit": 1000}), as_json, columns)


def _by_name(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str] | None:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"{bad[0]!r} has no =")
    return dict(pair.split("=", 1) for pair in pairs) or None


@webhooks.command("set")
@click.argument("name")
@click.argument("message")
@click.option("--key", help="Whom the message is for, such as '${body.order.id}'.")
@click.option("--id", help="The sender's id for the event. A repeat changes nothing.")
@click.option("--business-date", help="Only runs of this date receive the message.")
@click.option("-p", "variables", multiple=True, callback=_by_name, metavar="NAME=EXPRESSION", help="A variable.")
@click.option("--filter", help="Deliveries for which this is false make no message.")
@click.option("--secret", envvar="BATONFLOW_WEBHOOK_SECRET", show_envvar=True, help="Deliveries are signed with it.")
@click.option("--signature-header", help="Holds the signature, if not a usual header.")
@click.option("--description")
def set_webhook(name: str, **fields: Any) -> None:
    """Create or replace a webhook, and print its URL."""
    given = {field: value for field, value in fields.items() if value is not None}
    say(call("PUT", api_path("webhooks", name), given)["url"])


@webhooks.command("url")
@click.argument("name")
@click.option("--new", is_flag=True, help="Replace it first. The old one stops working at once.")
def webhook_url(name: str, new: bool) -> None:
    """Print a webhook's URL."""
    reply = call("POST", api_path("webhooks", name, "url")) if new else call("GET", api_path("webhooks", name))
    if "url" not in reply:
        raise click.ClickException("only an author may see a webhook's URL")
    say(reply["url"])


def _what_it_did(delivery: Any) -> str:
    message = delivery["result"]
    if not message:
        return str(delivery["cause"] or "")
    matches = ", ".join(f"{each['job']} {each['at']} {each['run'] or ''}".strip() for each in message["matches"])
    return f"{message['name']} {message['key']}: {matches or message['reason'] or message['state']}"


@webhooks.command("deliveries")
@click.argument("name")
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
@json_option
def list_deliveries(name: str, as_json: bool, **query: Any) -> None:
    """List a webhook's latest deliveries, with what each did."""
    columns: Columns = {"received": time_of("received_at"), "from": "address", "outcome": "outcome"}
    page = call("GET", api_path("webhooks", name, "deliveries"), query=query)
    print_page(page, as_json, {**columns, "what it did": _what_it_did})


@webhooks.command("try")
@click.argument("name")
@click.argument("file", type=click.File("rb"))
@click.option("--content-type", default="", help="Needed for a form, or for a charset other than UTF-8.")
@click.option("--header", "headers", multiple=True, callback=_by_name, metavar="NAME=VALUE")
@click.option("--query", default="", help="What follows the ? in the URL.")
def try_webhook(name: str, file: BinaryIO, content_type: str, headers: dict[str, str] | None, query: str) -> None:
    """Print the message that a webhook would make of the body in FILE. Nothing is sent."""
    from batonflow.engine.webhooks.bodies import text_of
    from batonflow.schemas.values import encode_json

    headers = {"Content-Type": content_type} | (headers or {})
    sample = {"body": text_of(content_type, file.read()), "headers": headers, "query": query}
    request = {"webhook": call("GET", api_path("webhooks", name)), "sample": sample}
    message = call("POST", api_path("preview", "webhook"), request)["message"]
    say(encode_json(message).decode() if message else "the filter is false, so it makes no message")


@webhooks.command("delete")
@click.argument("name")
def delete_webhook(name: str) -> None:
    """Delete a webhook."""
    call("DELETE", api_path("webhooks", name))
    say(f"webhook {name} is deleted")
