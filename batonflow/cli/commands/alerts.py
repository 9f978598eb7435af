from typing import Any

import click

from batonflow.cli.administering import Columns, print_page, time_of
from batonflow.cli.client import api_path, call, json_option, say


def _deliveries(alert: Any) -> str:
    return ", ".join(f"{each['channel']} ({each['state']})" for each in alert["deliveries"])


@click.command()
@click.option("--job")
@click.option("--kind")
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
@json_option
def alerts(as_json: bool, **query: Any) -> None:
    """List alerts, newest first."""
    columns: Columns = {
        "raised": time_of("raised_at"),
        "job": "job",
        "kind": "kind",
        "run": "run",
        "channels": _deliveries,
        "text": "text",
    }
    print_page(call("GET", api_path("alerts"), query=query), as_json, columns)


@click.group()
def channels() -> None:
    """Manage where alerts go."""


@channels.command("list")
@json_option
def list_channels(as_json: bool) -> None:
    """List channels, with what each has yet to take."""
    columns = {"name": "name", "type": "type", "default": "default", "unsent": "unsent", "last error": "last_error"}
    print_page(call("GET", api_path("channels")), as_json, columns)


@channels.command("set")
@click.argument("name")
@click.argument("type", type=click.Choice(["mail", "dingtalk", "wecom", "slack", "webhook"]))
@click.option("--to", help="Mail: the recipients.")
@click.option("--connection", help="Mail: the SMTP connection. The default is the one named mail.")
@click.option("--url", envvar="BATONFLOW_CHANNEL_URL", show_envvar=True, help="Chat and webhook: the address.")
@click.option(
    "--secret", envvar="BATONFLOW_CHANNEL_SECRET", show_envvar=True, help="DingTalk and webhook: for signing."
)
@click.option("--kind", "kinds", multiple=True, help="An alert that it carries. The default is all.")
@click.option("--approver", "approvers", multiple=True, help="A user or group whose approvals it is also told of.")
@click.option("--default/--no-default", default=True, help="Whether it serves jobs that name no channels.")
@click.option("--language", type=click.Choice(["en", "zh"]), help="Of its messages. The default is English.")
@click.option("--summary-at", metavar="TIME", help="Send a summary of the day at this time.")
@click.option("--timezone", help="Of the summary. The default is the server's.")
def set_channel(name: str, **fields: Any) -> None:
    """Create or replace a channel."""
    given = {field: value for field, value in fields.items() if value not in (None, ())}
    call("PUT", api_path("channels", name), given)
    say(f"channel {name} is saved")


@channels.command("test")
@click.argument("name")
def test_channel(name: str) -> None:
    """Send a sample alert."""
    call("POST", api_path("channels", name, "test"))
    say(f"channel {name} took the message")


@channels.command("delete")
@click.argument("name")
def delete_channel(name: str) -> None:
    """Delete a channel."""
    call("DELETE", api_path("channels", name))
    say(f"channel {name} is deleted")
