"""Sends alerts down a channel, through the connectors that nodes use."""

import asyncio
import hashlib
from typing import NamedTuple

import msgspec

from batonflow.connectors import load_connector
from batonflow.connectors.base import ConnectorSettings, Task
from batonflow.engine.masking import Mask
from batonflow.schemas.alerts import Alert, Channel
from batonflow.schemas.errors import Refusal
from batonflow.schemas.nodes.base import NodeInputs
from batonflow.schemas.nodes.chat import ChatInputs
from batonflow.schemas.nodes.http import HttpInputs
from batonflow.schemas.nodes.mail import MailInputs
from batonflow.schemas.sentences import joined, plain, say, shortened, translated
from batonflow.schemas.tasks import TaskAssignment
from batonflow.services.app import App
from batonflow.storage.catalog.connections import unsealed_connection

_SEND_SECONDS = 60
_LINES_SHOWN = 20
_CHAT_BYTES = 3500  # WeCom takes 4,096
_HEADINGS = {
    "failure": "failed",
    "unknown_outcome": "needs a decision",
    "approval": "waits for an approval",
    "conditions_gave_up": "gave up waiting for its conditions",
    "input_replaced": "used a file or message that has been replaced",
    "missed_fire": "missed its time",
    "broken_trigger": "has a broken trigger",
    "wrong_clock": "met a wrong clock",
    "calendar_running_out": "has a calendar that is running out",
    "no_executor": "has no executor",
    "stalled": "is making no progress",
    "unreadable_run": "has a run that cannot be read",
    "not_stored": "has something that the database refuses",
    "deadline": "missed its deadline",
    "late": "is likely to miss its deadline",
    "undelivered": "has a mail that did not reach everyone",
}


class Sent(NamedTuple):
    error: str | None = None  # why the channel did not take the message
    undelivered: str | None = None  # whom it missed, if it took it


def _heading(alert: Alert) -> str:
    if alert.kind == "summary":
        return say("summary of the day")
    if alert.kind == "change":
        return say("a change waits for approval")
    if alert.kind == "message_expired":
        return say("a message has expired unmatched")
    return say("{job} {heading}", job=alert.job, heading=say(_HEADINGS[alert.kind]))


def _links(alert: Alert, console: str | None) -> list[str]:
    if alert.run:
        return [f"{console}/#/runs/{alert.run}" if console else say("Run {run}", run=alert.run)]
    return [f"{console}/#/changes/{alert.key}"] if console and alert.kind == "change" else []


def _wording(alerts: list[Alert], console: str | None) -> tuple[str, list[str]]:
    if len(alerts) == 1:
        [alert] = alerts
        return say("Batonflow: {heading}", heading=_heading(alert)), [alert.text, *_links(alert, console)]
    lines = [
        joined(": ", [_heading(alert), alert.text if alert.kind == "summary" else shortened(alert.text, 200)])
        for alert in sorted(alerts, key=lambda alert: alert.kind != "summary")[:_LINES_SHOWN]
    ]
    if len(alerts) > _LINES_SHOWN:
        lines.append(say("And {count} more: see `batonflow alerts`.", count=len(alerts) - _LINES_SHOWN))
    return say("Batonflow: {count} alerts", count=len(alerts)), lines


def _assignment(app: App, tenant: str, channel: Channel, alerts: list[Alert]) -> TaskAssignment:
    heading, body_lines = _wording(alerts, app.router.peers.public_url())
    subject, *lines = (translated(line, channel.language) for line in (heading, *body_lines))
    key = hashlib.blake2b(" ".join(alert.id for alert in alerts).encode(), digest_size=16).hexdigest()
    assignment = TaskAssignment("", 0, 1, "", "alert", "", None, key, {"id": "", "job": alerts[0].job})
    url, secret = (app.vault.unseal(sealed) if sealed else "" for sealed in (channel.url, channel.secret))
    inputs: NodeInputs
    if channel.type == "mail":
        body = "<#list lines as line><p style='white-space: pre-wrap'>${line}</p></#list>"
        inputs = MailInputs(connection=channel.connection, to=channel.to or "", subject=subject, body=body)
        assignment.connection = unsealed_connection(app.catalog, app.vault, tenant, channel.connection, None)
    elif channel.type == "webhook":
        items = [msgspec.to_builtins(each, enc_hook=plain) for each in alerts]
        for item, alert in zip(items, alerts, strict=True):
            item["text"] = translated(alert.text, channel.language)
        inputs = HttpInputs(url=url, body={"tenant": tenant, "subject": subject, "alerts": items})
        assignment.signing_key = secret or None
    else:
        inputs = ChatInputs(kind=channel.type, url=url, secret=secret, title=subject, text="${text}")
    text = "\n\n".join(lines).encode()[:_CHAT_BYTES].decode(errors="ignore")
    assignment.node_type, assignment.inputs = inputs.node_type, inputs
    assignment.variables = {"lines": lines, "text": text}
    assignment.masked = [url, secret]
    return assignment


async def send_alerts(app: App, tenant: str, channel: Channel, alerts: list[Alert]) -> Sent:
    """Send them as one message."""
    try:
        assignment = _assignment(app, tenant, channel, alerts)
    except Refusal as refusal:
        return Sent(str(refusal))
    settings = ConnectorSettings(app.settings.data, ask_engine=app.router.ask)
    connector = load_connector(assignment.node_type, settings)
    task = Task(assignment, assignment.inputs, settings)
    try:
        async with asyncio.timeout(_SEND_SECONDS):
            await connector.run(task)
    except Exception as error:
        cause = "it did not answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
        masked = Mask(assignment.masked or ()).text(cause, "(the channel's address)")
        return Sent(shortened(masked.replace("\0", " ") if "\0" in masked else masked, 1000))
    finally:
        await connector.close()
    return Sent(undelivered=task.undelivered)
