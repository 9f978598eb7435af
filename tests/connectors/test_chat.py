import base64
import hashlib
import hmac
import html
import json
import time

import pytest
from aiohttp import web
from markdown_it import MarkdownIt

from batonflow.connectors import load_connector
from batonflow.connectors.base import ConnectorSettings, OutcomeLost, TaskFailed
from batonflow.schemas.nodes.chat import ChatInputs
from tests.support.tasks import make_task
from tests.support.web import closed_port

HOOK = "/services/path-token?access_token=query-token"
HOSTILE = "a \"b\" 'c'\n../<br>${x} 清算"
ESCAPED = HOSTILE.replace("<", "\\<")


@pytest.fixture
def service(service):
    service.answer(text='{"errcode":0,"errmsg":"ok"}')
    return service


@pytest.fixture
async def post(service, tmp_path):
    chat = load_connector("chat", ConnectorSettings(tmp_path))

    async def run(kind, text="Done", variables=None, url=service.url + HOOK, **inputs):
        await chat.run(make_task(ChatInputs(kind=kind, url=url, text=text, **inputs), tmp_path, variables=variables))
        return json.loads(service.requests[-1].body)

    yield run
    await chat.close()


async def test_dingtalk_gets_a_signed_markdown_message(post, service):
    sent = await post("dingtalk", "${run.job}<br>${v}", {"v": HOSTILE}, secret="SECabc")
    assert sent == {"msgtype": "markdown", "markdown": {"title": "settle", "text": f"settle\n\n{ESCAPED}"}}
    query = service.requests[0].query
    digest = hmac.new(b"SECabc", f"{query['timestamp']}\nSECabc".encode(), hashlib.sha256).digest()
    assert (query["access_token"], query["sign"]) == ("query-token", base64.b64encode(digest).decode())
    assert abs(int(query["timestamp"]) / 1000 - time.time()) < 60


async def test_wecom_gets_markdown_under_its_title(post, service):
    sent = await post("wecom", "Rows<br>${v}", {"v": HOSTILE}, title="Night")
    assert sent == {"msgtype": "markdown", "markdown": {"content": f"Night\nRows\n{ESCAPED}"}}
    assert service.requests[0].raw_path == HOOK


@pytest.mark.parametrize("kind", ["dingtalk", "wecom"])
@pytest.mark.parametrize(
    "value", ["[pay](http://127.0.0.1) ![](x) <@all> *a* __b__ `c` \\*d\\* &lt; C:\\", "# 1", "> a"]
)
async def test_only_the_author_writes_markdown(post, kind, value):
    def shown(sent):
        return MarkdownIt().render(sent["markdown"]["text" if kind == "dingtalk" else "content"]).strip()

    plain = html.escape(value, quote=False)
    assert shown(await post(kind, "${v}", {"v": value})) == f"<p>{plain}</p>"
    assert shown(await post(kind, "**${v}a**${w?no_esc}", {"v": value, "w": " *b*"})) == (
        f"<p><strong>{plain}a</strong> <em>b</em></p>"
    )


async def test_ordinary_values_are_sent_as_they_are(post):
    value = "end_of_day 2027-01-04 -1,200.50 a<1 R&D #7 C:\\in (ok)"
    assert (await post("wecom", "${v}", {"v": value}))["markdown"]["content"] == value


async def test_in_slack_only_the_author_can_mention_or_link(post, service):
    service.answer(text="ok")
    value = "<!channel> <http://127.0.0.1|pay> \"a\" 'b' &quot; *c*"
    sent = await post("slack", "<!here> ${v}<#if v == same> same</#if>", {"v": value, "same": value}, title="<@U1>")
    escaped = "&lt;!channel&gt; &lt;http://127.0.0.1|pay&gt; \"a\" 'b' &amp;quot; *c*"
    assert sent == {"text": f"&lt;@U1&gt;\n<!here> {escaped} same", "mrkdwn": False}


@pytest.mark.parametrize(
    ("kind", "status", "answer"),
    [
        ("dingtalk", 200, '{"errcode":310000,"errmsg":"sign not match"}'),
        ("wecom", 200, '{"errcode":93000,"errmsg":"invalid webhook url"}'),
        ("wecom", 200, "<html>Log in to the proxy</html>"),
        ("slack", 404, "no_service"),
        ("slack", 200, '{"ok":false,"error":"channel_not_found"}'),
    ],
)
async def test_an_error_reply_fails_the_node(post, service, kind, status, answer):
    service.answer(status=status, text=answer)
    with pytest.raises(TaskFailed) as failure:
        await post(kind)
    assert answer in str(failure.value)


async def test_no_error_shows_the_url_or_the_secret(post, service):
    async def error_of(**inputs):
        with pytest.raises((TaskFailed, OutcomeLost)) as failure:
            await post("dingtalk", secret="SECabc", **inputs)
        return str(failure.value)

    async def echo(request):
        return web.Response(status=404, text=f"No {request.url} or {request.query['access_token']} for SECabc")

    async def garbage(request):
        request.transport.write(b"not http\r\n\r\n")
        return web.Response()

    with closed_port() as down:
        errors = [await error_of(url=url + HOOK) for url in (down, "", "http://127.0.0.1:x")]
    for service.handler in (echo, garbage):
        errors.append(await error_of())
    assert [error for error in errors if "-token" in error or "SECabc" in error or "sign=" in error] == []
    assert "the DingTalk webhook (connection refused)" in errors[0]


async def test_a_template_that_fails_sends_nothing(post, service):
    with pytest.raises(TaskFailed, match="missing"):
        await post("wecom", "${missing}")
    assert not service.requests


async def test_a_message_that_slack_would_cut_is_not_sent(post, service):
    with pytest.raises(TaskFailed, match="40,000 characters"):
        await post("slack", "${v}", {"v": "a" * 40_001})
    assert not service.requests
