"""The node types in one flow, through a real server and against real services."""

import csv
import html
import json
import re
from decimal import Decimal

import msgspec
import pytest

from tests.support.diagrams import chain, element, script, task
from tests.support.ftp_servers import SERVERS
from tests.support.mail_server import MailServer
from tests.support.stacks import cluster_only, embedded_only, eventually, visit_of
from tests.support.web import Service, closed_port

HOSTILE = "a'b\"c\\ \n; drop table t; -- ${x} :x $(id) `id` %s ../<b>&amp; 清算😀"


@pytest.fixture
async def service():
    async with Service() as running:
        running.answer(text='{"errcode": 0, "errmsg": "ok"}', content_type="application/json")
        yield running


@pytest.fixture
async def files(stack):
    with next(iter(SERVERS.values()))() as server:
        await stack.put("connections/files", msgspec.to_builtins(server.connection()))
        yield server


@pytest.fixture
async def mail(stack):
    with MailServer() as server:
        await stack.put("connections/mail", msgspec.to_builtins(server.connection()))
        yield server


def sql(id, text, outputs=None, **inputs):
    return task(id, "sql", {"connection": "books", "sql": text, **inputs}, outputs)


def ftp(id, action, local, remote, outputs=None):
    return task(id, "ftp", {"connection": "files", "action": action, "local": local, "remote": remote}, outputs)


async def test_results_feed_the_next_node_and_a_hostile_value_stays_plain(stack, books, files, mail, service):
    await books.execute("create table t (note text, amount numeric, serial numeric)")
    await stack.put("projects/root", {"addresses": [service.url], "context_path": "/app/"})
    await stack.put("jobs/job", {"parameters": {"day": {"type": "trade_date"}, "amount": {"type": "decimal"}}})
    relay = """
import csv, json, os
[row] = csv.DictReader(open("back.csv", newline="", encoding="utf-8-sig"))
json.dump({"relayed": row["note"], "from_environment": os.environ["note"]}, open(os.environ["BATONFLOW_OUTPUT"], "w"))
"""
    flow = chain(
        sql("insert", "insert into t values (:note, :amount, 1909198862420847982)"),
        sql("read", "select * from t", {"row": "${result}"}, shape="row"),
        sql("export", "select * from t where note = :row.note", file="out.csv"),
        ftp("upload", "upload", "out.csv", "${day}/", {"sent": "${result.files[0]}"}),
        ftp("download", "download", "back.csv", "${sent}"),
        script("relay", relay, "python"),
        script("shell", 'printf "[%s]" "$relayed"', outputs={"printed": "${result.stdout}"}),
        task("mail", "mail", {"to": "a@example.com", "body": "<pre>${relayed}</pre>", "attachments": "back.csv"}),
        task("chat", "chat", {"kind": "wecom", "url": service.url, "text": "[${relayed}]"}),
        task("post", "http", {"url": "/notes?q=${relayed}", "body": '{"row": ${row}, "text": "[${relayed}]"}'}),
    )
    await stack.publish(flow)
    given = {"note": HOSTILE, "amount": "1234567891011.1213141"}
    run = await stack.start(variables=given, business_date="2027-01-04", wait=60)
    assert run["status"] == "succeeded", run["error"]
    row = {"note": HOSTILE, "amount": Decimal("1234567891011.1213141"), "serial": 1909198862420847982}
    variables = run["variables"]
    assert dict(await books.fetchrow("select * from t")) == variables["row"] == row
    with (files.root / "20270104/out.csv").open(newline="", encoding="utf-8-sig") as exported:
        assert list(csv.DictReader(exported)) == [{name: str(value) for name, value in row.items()}]
    assert variables["relayed"] == variables["from_environment"] == variables["printed"][1:-1] == HOSTILE
    [letter] = mail.received
    assert "<b>" not in letter.body() and HOSTILE in html.unescape(letter.body()).replace("\r\n", "\n")
    assert [part.get_filename() for part in letter.message.iter_attachments()] == ["back.csv"]
    chat, post = service.requests
    assert f"[{HOSTILE}]" in re.sub(r"\\([`<&])", r"\1", json.loads(chat.body)["markdown"]["content"])
    assert (post.path, post.query["q"]) == ("/app/notes", HOSTILE)
    assert json.loads(post.body, parse_float=Decimal) == {"row": row, "text": f"[{HOSTILE}]"}


@embedded_only
async def test_a_value_in_a_path_is_neither_a_wildcard_nor_a_way_out(stack, files, mail):
    (files.root / "in").mkdir()
    for name in ("[*]?.csv", "[a]b.csv", "other.csv"):
        (files.root / "in" / name).write_text(name)
    flow = chain(
        ftp("download", "download", "./", "in/${name}.*"),
        script("decoy", "touch [a]b.csv"),
        task("mail", "mail", {"to": "a@example.com", "attachments": "${name}.csv"}),
    )
    run = await stack.play(flow, {"name": "[*]?"})
    assert run["status"] == "succeeded", run["error"]
    assert [part.get_filename() for part in mail.received[0].message.iter_attachments()] == ["[*]?.csv"]
    for name, cause in (("*", "no file"), ("../other", "out of its folder")):
        assert cause in (await stack.start(variables={"name": name}, wait=30))["error"]


@embedded_only
async def test_a_failure_names_the_node_the_connection_and_the_cause_but_no_password(stack, files, mail):
    with closed_port() as closed:
        cases = {
            "books": (
                {"url": closed.replace("http://", "postgresql://me@")},
                sql("n1", "select 1"),
                "Connect call failed",
            ),
            "files": (files.fields, ftp("n1", "download", "./", "a.csv"), "530"),
            "mail": (msgspec.to_builtins(mail.connection()), task("n1", "mail", {"to": "a@example.com"}), "535"),
        }
        for name, (connection, node, cause) in cases.items():
            await stack.put(f"connections/{name}", connection | {"password": "wrong-Zq7x9"})
            run = await stack.play(chain(node))
            assert all(part in run["error"] for part in ("n1", f'"{name}"', cause)), run["error"]
            assert "Zq7x9" not in str(run)


@embedded_only
async def test_a_project_moves_to_its_next_address_only_when_nothing_was_sent(stack, service):
    async with Service() as spare:
        with closed_port() as closed:
            await stack.put("projects/ops", {"addresses": [closed, service.url, spare.url], "context_path": "ops"})
            await stack.put("projects/night", {"parent": "ops"})
            await stack.put("jobs/job", {"project": "night"})
            run = await stack.play(chain(task("post", "http", {"url": "/post", "method": "POST"})))
            assert run["status"] == "succeeded"
            service.answer(status=500)
            assert (await stack.start(wait=30))["status"] == "failed"
    assert [request.path for request in service.requests] == ["/ops/post"] * 2 and not spare.requests


@cluster_only
async def test_a_projects_tasks_wait_for_its_pool(stack):
    await stack.put("projects/ops", {"pool": "night"})
    await stack.put("projects/fees", {"parent": "ops"})
    await stack.put("jobs/job", {"project": "fees"})
    await stack.publish(chain(script("where", "pwd", outputs={"folder": "${result.stdout}"})))
    run = await stack.reaches(await stack.start(), "where", "queued")
    assert "pool night; there is none" in visit_of(run, "where")["waiting_for"].replace(" that has bash", "")
    await stack.add_server(roles=("executor",), pools=("night",), database=None, data=stack.folder / "night")
    assert (await stack.run(run, 30))["variables"]["folder"].startswith(str(stack.folder / "night"))


@cluster_only
async def test_files_follow_the_run_and_its_children_with_two_executors(stack):
    await stack.restart(roles=("api", "engine"))
    for name in ("one", "two"):
        await stack.add_server(roles=("executor",), database=None, data=stack.folder / name, slots=2)
    await stack.publish(chain(script("append", "test -f a.txt; echo child >> a.txt")), "child")
    flow = chain(
        script("write", "echo parent > a.txt; sleep 0.1"),
        element("callActivity", "call", calledElement="child"),
        script("read", 'echo "folder=$PWD" > "$BATONFLOW_OUTPUT"; cat a.txt', outputs={"text": "${result.stdout}"}),
    )
    await stack.publish(flow)
    runs = [await stack.run(run, 60) for run in [await stack.start() for _ in range(10)]]
    assert [run["variables"].get("text", "").split() for run in runs] == [["parent", "child"]] * 10
    assert {run["variables"]["folder"].removeprefix(str(stack.folder)).split("/")[1] for run in runs} == {"one", "two"}


async def test_a_missing_interpreter_is_said_in_the_run(stack):
    await stack.publish(chain(script("old", "DISPLAY 1", "cobol")))
    run = await stack.reaches(await stack.start(), "old", "queued")
    assert "that has cobol; there is none" in visit_of(run, "old")["waiting_for"]


async def test_terminating_a_run_cancels_its_statement_on_the_database(stack, books):
    sleeping = "select count(*) from pg_stat_activity where wait_event = 'PgSleep' and datname = current_database()"
    await stack.publish(chain(sql("slow", "select pg_sleep(600)")))
    run = await stack.start()
    await eventually(lambda: books.fetchval(sleeping))
    await stack.act(run, "terminate")
    await stack.until(run, lambda seen: visit_of(seen, "slow")["state"] == "cancelled")
    assert await books.fetchval(sleeping) == 0
