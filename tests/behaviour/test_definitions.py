"""Saving, reading and deleting definitions through the API."""

import pytest

from tests.support.callers import bearer, etag_of
from tests.support.diagrams import chain, script, task
from tests.support.stacks import embedded_only

CRON = {"type": "cron", "expression": "0 30 15 1 1 ? 2099"}


async def test_a_job_is_saved_before_its_flow_and_survives_a_restart(stack):
    await stack.put("projects/ops", {"addresses": ["http://127.0.0.1:1"]})
    saved = await stack.put("jobs/settle", {"project": "ops", "triggers": {"close": CRON}, "description": "清算"})
    await stack.restart()
    assert await stack.get("jobs/settle") == saved == await stack.put("jobs/settle", saved)
    [item] = (await stack.get("jobs", text="清算"))["items"]
    assert (item["version"], item["project"], item["trigger_count"], item["enabled"]) == (None, "ops", 1, True)
    await stack.publish(chain(task("a"), job="settle"), "settle")
    assert (await stack.get("jobs"))["items"][0]["version"] == 1
    assert await stack.get("jobs/settle") == saved


@embedded_only
async def test_lists_are_paged_and_filtered(stack):
    for name in ("e", "ab", "d", "Ba", "c"):
        await stack.put(f"jobs/{name}", {})
    names, cursor = [], ""
    while cursor is not None:
        page = await stack.get("jobs", limit=2, cursor=cursor)
        names, cursor = names + [item["name"] for item in page["items"]], page["next"]
    assert names == ["Ba", "ab", "c", "d", "e"]
    assert [item["name"] for item in (await stack.get("jobs", text="b"))["items"]] == ["Ba", "ab"]


@embedded_only
@pytest.mark.parametrize(
    ("path", "first", "second"),
    [
        ("jobs/j", {}, {"once": True}),
        ("projects/root", {}, {"pool": "night"}),
        ("connections/c", {"url": "ftp://h", "password": "one"}, {"url": "ftp://h", "password": "two"}),
        ("parameters/p", {"type": "integer", "value": 1}, {"type": "integer", "value": 2}),
        ("channels/c", {"type": "slack", "url": "http://127.0.0.1:1"}, {"type": "slack", "default": False}),
        ("snippets/s", {"text": "one"}, {"text": "two"}),
    ],
)
async def test_the_second_of_two_editors_gets_a_conflict(stack, path, first, second):
    await stack.put(path, first)
    seen = await etag_of(bearer(stack, stack.token), path)
    saved = await stack.put(path, second, headers=seen)
    await stack.put(path, first, headers=seen, status=409)
    assert await stack.get(path) == saved


def parameter(type, value=None, **options):
    return {"parameters": {"p": {"type": type, "value": value, **options}}}


BAD = [
    ("jobs/a b", {}, None),
    ("jobs/j", {"timezone": "Asia/Beijing"}, "timezone"),
    ("jobs/j", {"deadline": "25:00"}, "deadline"),
    ("jobs/j", {"day_starts": "six"}, "day_starts"),
    ("jobs/j", {"project": "nope"}, "project"),
    ("jobs/j", {"shared_parameters": ["nope"]}, "shared_parameters"),
    ("jobs/j", {"parameters": {"run": {"type": "string"}}}, "parameters.run"),
    ("jobs/j", {"parameters": {"a-b": {"type": "string"}}}, "parameters.a-b"),
    ("jobs/j", parameter("integer", "1,000"), "parameters.p.value"),
    ("jobs/j", parameter("date", "03/04/2027"), "parameters.p.value"),
    ("jobs/j", parameter("date", format="YYYYMMdd"), "parameters.p.format"),
    ("jobs/j", parameter("string", "x", calendar="XSHG"), "parameters.p.calendar"),
    ("jobs/j", parameter("trade_date", "Q-1"), "parameters.p.value"),
    ("jobs/j", parameter("trade_date", "T-1", calendar="nope"), "parameters.p.calendar"),
    ("jobs/j", parameter("sql", "select 1", connection="nope"), "parameters.p.connection"),
    ("jobs/j", parameter("sql", "select 1", connection="files"), "parameters.p.connection"),
    ("jobs/j", parameter("snippet", "nope"), "parameters.p.value"),
    ("jobs/j", {"triggers": {"t": CRON | {"expression": "61 * * * *"}}}, "triggers.t.expression"),
    ("jobs/j", {"triggers": {"t": CRON | {"calendar": "nope"}}}, "triggers.t.calendar"),
    ("jobs/j", parameter("integer") | {"triggers": {"t": CRON | {"variables": {"p": "x"}}}}, "triggers.t.variables.p"),
    ("jobs/j", parameter("secret") | {"triggers": {"t": CRON | {"variables": {"p": "x"}}}}, "triggers.t.variables.p"),
    ("jobs/j", {"conditions": {"c": {"type": "local_file", "path": "a", "every": "5m"}}}, "conditions.c.every"),
    ("jobs/j", {"conditions": {"c": {"type": "sql", "connection": "x", "sql": "select 1"}}}, "conditions.c.connection"),
    ("projects/top", {"parent": "below"}, "parent"),
    ("projects/p", {"parent": "nope"}, "parent"),
    ("projects/p", {"addresses": ["host:8080"]}, "addresses.0"),
    ("projects/p", {"addresses": ["http://me:hunter2@host"]}, "addresses.0"),
    ("projects/p", {"pool": "a.b"}, "pool"),
    ("connections/c", {"url": "redis://me:hunter2@host"}, "url"),
    ("connections/c", {"url": "ftp://me:hunter2/x@host"}, "url"),
    ("connections/c", {"url": "ftp://me:12/hunter2@host"}, "url"),
    ("connections/c", {"url": "ftp://me:12?hunter2@host"}, "url"),
    ("connections/c", {"url": "ftp://me@host?ssl=true"}, "url"),
    ("connections/c", {"url": "mssql://host/db;password=hunter2"}, "url"),
    ("connections/c", {"url": "sqlite://books.db"}, "url"),
    ("connections/c", {"url": "ftp://host", "encoding": "klingon"}, "encoding"),
]


@embedded_only
async def test_a_bad_definition_is_refused_naming_its_field(stack):
    await stack.put("connections/files", {"url": "ftp://host"})
    await stack.put("projects/top", {})
    await stack.put("projects/below", {"parent": "top"})
    before = await stack.get("export")
    for path, body, field in BAD:
        reply = await stack.put(path, body, status=422)
        assert [problem.get("element") for problem in reply["problems"]] == [field], reply
        assert "hunter2" not in str(reply)
    assert await stack.get("export") == before


@embedded_only
async def test_what_is_in_use_cannot_be_deleted(stack):
    used = {
        "connections/books": {"url": "postgresql://host/books"},
        "connections/mail": {"url": "smtp://host"},
        "snippets/tidy": {"text": "true"},
        "parameters/market": {"type": "string"},
        "projects/ops": {},
    }
    for path, body in used.items():
        await stack.put(path, body)
    query = task("q", "sql", {"connection": "books", "sql": "select 1"})
    await stack.publish(
        chain(query, task("m", "mail", {"to": "a@b.test"}), script("s", "", inputs={"snippet": "tidy@1"}))
    )
    await stack.put("jobs/job", {"project": "ops", "shared_parameters": ["market"]})
    for path in used:
        assert "job job" in (await stack.call("DELETE", path, status=409))["detail"]
    await stack.publish(chain(task("a")))
    await stack.put("jobs/job", {})
    for path in used:
        await stack.call("DELETE", path)
        await stack.get(path, status=404)
