"""A wrong date pattern that is written out is refused when it is saved, in the words that a run would fail with."""

import pytest

from batonflow.engine.bpmn import read_plan
from tests.support.diagrams import chain, each, element, task, timer
from tests.support.messages import receive, with_message
from tests.support.stacks import embedded_only

pytestmark = embedded_only

WRONG = "${formatDate(run.business_date, 'yyyy-mm-dd')}"
CAUSE = "m is the minute in the date pattern yyyy-mm-dd: the month is MM"


def output(text):
    return chain(task("a", outputs={"day": text}))


def request(**inputs):
    return chain(task("a", "http", {"url": "http://127.0.0.1:1/"} | inputs))


def mail(body):
    return chain(task("a", "mail", {"to": "ann@example.com", "subject": "s", "body": body}))


REFUSED = {
    "an output": output(WRONG),
    "parsing": output("${parseDate(text, 'yyyy-mm-dd')}"),
    "a choice": output("${formatDate(day, short ? 'yyMMdd' : 'yyyy-mm-dd')}"),
    "a URL": request(url=f"http://127.0.0.1:1/{WRONG}"),
    "JSON": request(method="POST", body=f'{{"day": "{WRONG}"}}'),
    "a path": request(method="POST", body_file=f"out\\{WRONG}.csv"),
    "a success rule": request(success="${formatDate(result.body.at, 'yyyy-mm-dd') == day}"),
    "a timer": chain(element("intermediateCatchEvent", "a", timer(WRONG))),
    "a list": chain(element("task", "a", each("${listOf(formatDate(day, 'yyyy-mm-dd'))}"))),
    "a called job": chain(element("callActivity", "a", calledElement=f"load-{WRONG}")),
    "a key": with_message(chain(receive()), key=WRONG),
    "a template": mail("${day?string('yyyy-mm-dd')}"),
    "a template's brackets": mail("${day?date?string['yyyy-mm-dd']}"),
    "a template's parsing": mail("${text?date('yyyy-mm-dd')}"),
    "a template's text": mail("""${"on ${day?string('yyyy-mm-dd')}"}"""),
    "a template's setting": mail("<#setting date_format='yyyy-mm-dd'>${day?date}"),
}
TAKEN = [
    output("${formatDate(day, 'yyyy-MM-dd HH:mm')} ${formatDate(day, 'mm:ss')} ${formatDate(day, pattern)}"),
    output(f"\\{WRONG}"),
    mail("${n?string('#,##0.00')} ${n?string.currency} ${n?string('0 days')} ${ok?string('yes', 'no')}"),
    mail("${day?string.long} ${day?date('iso')} ${day?string(pattern)} <#setting date_format='short'>"),
    mail("<#-- ${day?string('yyyy-mm-dd')} --><#noparse>${day?string('yyyy-mm-dd')}</#noparse>"),
]


@pytest.mark.parametrize("place", REFUSED)
async def test_it_is_refused_in_a_flow_and_a_stored_version_still_loads(stack, place):
    assert CAUSE in (await stack.publish(REFUSED[place], status=422))["detail"]
    [warning] = read_plan(REFUSED[place]).warnings
    assert CAUSE in warning.cause


async def test_right_patterns_and_plain_text_are_taken(stack):
    for xml in TAKEN:
        assert "pattern" not in str((await stack.publish(xml))["warnings"])


async def test_one_from_a_variable_fails_the_node_in_the_same_words(stack):
    run = await stack.play(output("${formatDate(run.business_date, pattern)}"), {"pattern": "yyyy-mm-dd"})
    assert run["status"] == "failed" and CAUSE in str(run["error"])


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("jobs/job", {"conditions": {"c": {"type": "local_file", "path": f"/in/{WRONG}.csv"}}}),
        ("jobs/job", {"conditions": {"c": {"type": "message", "message": "ready", "key": WRONG}}}),
        ("jobs/job", {"parameters": {"day": {"type": "date", "format": "yyyy-mm-dd"}}}),
        ("jobs/job", {"parameters": {"day": {"type": "date", "format": "yyyy-mm-dd", "required": True}}}),
        ("webhooks/w", {"message": "m", "variables": {"days": ["${formatDate(body.at, 'yyyy-mm-dd')}"]}}),
    ],
)
async def test_it_is_refused_in_other_definitions(stack, path, body):
    await stack.publish(chain(task("a")))
    assert CAUSE in (await stack.put(path, body, status=422))["detail"]
