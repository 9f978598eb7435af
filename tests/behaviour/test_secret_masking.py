"""A secret is hidden however it is spelt, and data that resembles one stays whole."""

import json
import logging

import pytest

from tests.support.diagrams import chain, script, task
from tests.support.stacks import embedded_only, eventually
from tests.support.web import closed_port


async def play(stack, secret, node):
    await stack.put("jobs/job", {"parameters": {"k": {"type": "secret", "value": secret}}})
    run = await stack.play(chain(node))
    return run, f"{run} {await stack.get('runs/' + run['id'] + '/logs')}"


@embedded_only
@pytest.mark.parametrize("secret", ["8888", "88888888", "account", "1"])
async def test_data_that_holds_a_short_secrets_characters_arrives_unchanged(stack, service, secret):
    data = {"account": "6228888888801", "amount": 8888, "rows": [1], "note": "account 8888, line 1"}
    service.answer(text=json.dumps(data | {"echo": secret}))
    node = task("n", "http", {"url": service.url, "headers": "X-Pin: ${k}"}, {"got": "${result.body}"})
    run, shown = await play(stack, secret, node)
    assert run["variables"]["got"] == data | {"echo": "******"} and "the result held a secret" in shown


@embedded_only
async def test_a_longer_word_in_a_result_is_not_taken_for_a_password(stack, service):
    service.answer(text="admin1234@example.com xadmin123 pw=admin123&a=b%20admin123")
    node = task("n", "http", {"url": service.url, "headers": "X-Pin: ${k}"}, {"got": "${result.body}"})
    run, _ = await play(stack, "admin123", node)
    assert run["variables"]["got"] == "admin1234@example.com xadmin123 pw=******&a=b%20******"


@embedded_only
async def test_a_log_hides_a_short_secret_but_not_within_a_number(stack):
    _, shown = await play(stack, "8888", script("n", 'echo "-p$k 6228888001"', inputs={"secrets": "k"}))
    assert "-p****** 6228888001" in shown


@pytest.mark.parametrize(
    "url",
    ["{}/hook/Zq7x?key=Wv3y#part", "{}/Zq7x 上/", "{}/a/Zq7x\n", "http://me:Wv3y@{host}/Zq7x", "HTTP://{host}/Zq7x"],
)
async def test_a_secret_url_is_in_no_error_alert_or_log(stack, caplog, url):
    caplog.set_level(logging.INFO)
    with closed_port() as down:
        secret = url.format(down, host=down.removeprefix("http://"))
        run, shown = await play(stack, secret, task("n", "http", {"url": "${k}"}))

    async def alerts():
        return (await stack.get("alerts"))["items"]

    shown += f"{await eventually(alerts)} {await stack.get('runs')} {caplog.text}"
    assert "connection refused" in run["error"] and "Zq7x" not in shown and "Wv3y" not in shown


@embedded_only
@pytest.mark.parametrize(
    "secret", ["Zq7x9\n", "Zq7x'Wv3y", "'Zq7x Wv3y'", 'Zq7x"$\\Wv3y', "Zq7x  Wv3y", "Zq7x\nWv3y\r\n", "Zq7x密\tWv3y"]
)
@pytest.mark.parametrize("language", ["bash", "sh"])
async def test_a_shell_shows_a_secret_in_no_spelling(stack, language, secret):
    source = 'echo $k; set -x; test -n "$k"; copy=$k; : "Bearer $k" $k; export -p | grep -A2 " k="; exit 3'
    run, shown = await play(stack, secret, script("n", source, language=language, inputs={"secrets": "k"}))
    assert run["status"] == "failed" and "test -n" in shown
    assert "Zq7x" not in shown and "Wv3y" not in shown


@embedded_only
@pytest.mark.parametrize(
    ("node_type", "inputs", "cause"),
    [
        ("http", {"url": "{down}", "query": "n=${number(k.substring(8))}"}, "number(k.substring(8))"),
        ("http", {"url": "{down}", "method": "${k.substring(8)}"}, "is not one of"),
        ("http", {"url": "{down}", "body": '{"k": "${k}", "n": ${missing}}'}, "missing"),
        ("http", {"url": "{down}", "mode": "${k.substring(8).toUpperCase()}"}, "input 'mode'"),
        ("http", {"url": "{down}/${k.substring(8)}"}, "connection refused"),
        ("http", {"url": "{down}", "body": "${k.startsWith('sk') ? number(k.substring(8)) : 1}"}, "input 'body'"),
        ("sql", {"connection": "${k}", "sql": "select 1"}, "no connection named"),
        ("mail", {"connection": "${k.substring(8)}", "to": "a@example.com"}, "no connection named"),
        ("chat", {"kind": "slack", "url": "{down}", "text": "<#assign p = k[8..]>${p?number}"}, "line 1"),
        ("script", {"language": "python", "source": "import os; int(os.environ['k'][8:])", "secrets": "k"}, "int()"),
        ("script", {"language": "bash", "source": "echo $1; exit 3", "args": "${k.substring(8)}"}, "3"),
    ],
)
async def test_no_error_shows_a_value_that_comes_from_a_secret(stack, node_type, inputs, cause):
    with closed_port() as down:
        inputs = {name: text.replace("{down}", down) for name, text in inputs.items()}
        run, shown = await play(stack, "sk-live-Zq7x9", task("n", node_type, inputs))
    assert cause in run["error"] and "zq7x9" not in shown.lower()


@embedded_only
async def test_a_callback_that_echoes_a_secret_does_not_store_it(stack, service):
    await stack.put("jobs/job", {"parameters": {"k": {"type": "secret", "value": "sk-live-Zq7x9"}}})
    await stack.publish(chain(task("n", "http", {"url": service.url, "headers": "X-Key: ${k}", "mode": "async"})))
    for outcome in ({"success": False, "message": "bad key sk-live-Zq7x9"}, {"variables": {"used": "sk-live-Zq7x9"}}):
        run = await stack.reaches(await stack.start(), "n", "waiting")
        await stack.post(service.requests[-1].headers["Batonflow-Callback"].removeprefix(stack.url), outcome)
        shown = str(await stack.run(run, wait=10))
        assert "******" in shown and "Zq7x9" not in shown
