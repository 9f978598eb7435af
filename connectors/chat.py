import base64
import contextlib
import functools
import hmac
import html
import re
import time
from typing import Any
from urllib.parse import urlencode

from batonflow.connectors.base import Task, TaskFailed
from batonflow.connectors.replies import HttpResponse
from batonflow.connectors.templates import fill_in
from batonflow.connectors.web import WebConnector, locate
from batonflow.engine.plan import Scope
from batonflow.engine.templates import compile_template
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.chat import ChatInputs
from batonflow.schemas.values import decode_json, encode_json

_SERVICES = {"dingtalk": "DingTalk", "wecom": "WeCom", "slack": "Slack"}
_HEADERS = {"Content-Type": "application/json; charset=utf-8"}
_LINE_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
# Only what can start markup, so that dates, amounts and names such as end_of_day go out as they are.
_MARKDOWN = re.compile(
    r"[*`\[\]]|~(?=~)|<(?=[A-Za-z/@!])|&(?=#?\w+;)|\\(?![\w ])|\\(?=_)|(?<![^\W_])_|_(?![^\W_])|^>|^#(?=#* )",
    re.MULTILINE,
)
_SLACK_CUTS_AT = 40_000


class ChatConnector(WebConnector):
    """The chat node: posts to a DingTalk, WeCom or Slack webhook and checks the answer."""

    async def run(self, task: Task[ChatInputs]) -> None:
        inputs, assignment = task.inputs, task.assignment
        service = _SERVICES[inputs.kind]
        if "://" not in inputs.url:
            raise TaskFailed(f"the {service} webhook's URL must start with https:// or http://", "bad_input")
        try:
            text = fill_in(functools.partial(_render, inputs), assignment)
        except BadInput as error:
            raise TaskFailed(f"the message cannot be written: {error}", "bad_input") from None
        if not text.strip():
            raise TaskFailed("the message is empty", "bad_input")
        if inputs.kind == "slack" and len(inputs.title + text) > _SLACK_CUTS_AT:
            raise TaskFailed(
                f"the message is over {_SLACK_CUTS_AT:,} characters, where Slack would cut it", "bad_input"
            )
        secret = inputs.secret.strip()
        urls = locate(inputs.url, query=_dingtalk_signature(secret) if secret and inputs.kind == "dingtalk" else "")

        payload = encode_json(_payload(inputs, text))
        reply = await self.client.send(task, "POST", urls, _HEADERS, payload, name=f"the {service} webhook")

        if not _accepted(inputs, reply):
            answer = reply.quoted([*(assignment.masked or ()), secret, str(reply.url)], length=500)
            verdict = "refused" if reply.status < 500 else "did not confirm"
            raise reply.failure(f"{service} {verdict} the message (status {reply.status}): {answer}", "chat_refused")


def _render(inputs: ChatInputs, data: Scope) -> str:
    # <br> is replaced in the template, not in its output, so that one in a value stays as it is.
    template = compile_template(_LINE_BREAK.sub("\n\n" if inputs.kind == "dingtalk" else "\n", inputs.text))
    return template.render(data, html=True, escape=_escape_slack if inputs.kind == "slack" else _escape_markdown)


def _escape_slack(text: str) -> str:
    """Slack's mentions and links are in angle brackets, and it undoes HTML's escapes for & < > but not for quotes."""
    return html.escape(text, quote=False)


def _escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)


def _payload(inputs: ChatInputs, text: str) -> dict[str, Any]:
    title = inputs.title.strip()
    match inputs.kind:
        case "dingtalk":
            title = title or text.strip().splitlines()[0][:64]  # DingTalk insists on one
            return {"msgtype": "markdown", "markdown": {"title": title, "text": text}}
        case "wecom":
            return {
                "msgtype": "markdown",
                "markdown": {"content": f"{_escape_markdown(title)}\n{text}" if title else text},
            }
        case "slack":
            # Slack has no escape for * _ ~ and `, so a value is only safe from them with formatting off.
            text = f"{_escape_slack(title)}\n{text}" if title else text
            return {"text": text, "mrkdwn": inputs.formatting}


def _dingtalk_signature(secret: str) -> str:
    milliseconds = time.time_ns() // 1_000_000
    digest = hmac.digest(secret.encode(), f"{milliseconds}\n{secret}".encode(), "sha256")
    return urlencode({"timestamp": milliseconds, "sign": base64.b64encode(digest)})


def _accepted(inputs: ChatInputs, reply: HttpResponse) -> bool:
    if not reply.ok:
        return False
    body: Any = reply.text(errors="backslashreplace")
    with contextlib.suppress(BadInput):
        body = decode_json(body)
    if inputs.kind == "slack":
        return body.get("ok") is True if isinstance(body, dict) else str(body).strip() == "ok"
    return isinstance(body, dict) and body.get("errcode") in (0, "0")
