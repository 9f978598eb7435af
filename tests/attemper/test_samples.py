"""The six sample diagrams, unchanged, against real servers.

Attemper's known faults, W1 to W23, are tested here or in these places. A number in a test's name refers to one.

W4   behaviour/test_recovery, faults/test_processes     W5   behaviour/test_script_nodes (s1), test_flows (terminating)
W6   behaviour/test_admission (runs_never_overlap)      W7   behaviour/test_admission (once_...)
W8   behaviour/test_conditions (keeps_the_host)         W9   behaviour/test_parameters, test_versions (disabled)
W10  behaviour/test_recovery (f3, reruns)               W12  connectors/test_script, engine/test_expressions
W16  behaviour/test_logins, test_route_guards           W18  behaviour/test_nodes_together (next_address, pool)
W22  behaviour/test_alerts, connectors/test_chat        W23  faults/test_isolation (never_lost_for_its_age)
"""

import json
from decimal import Decimal

import pytest

from tests.support import ftp_servers, mail_server
from tests.support.attemper import parameters, secret
from tests.support.corpus import corpus_path
from tests.support.programs import require
from tests.support.stacks import embedded_only

DAY = 20200123


async def publish(stack, job, **values):
    xml = corpus_path(f"attemper/diagrams/{job}.bpmn").read_bytes()
    await stack.put(f"jobs/{job}", {"parameters": parameters(**values)})
    await stack.publish(xml, job)
    assert (await stack.get(f"jobs/{job}/flow")).encode() == xml


async def succeeds(stack, job):
    run = await stack.start(job, wait=60)
    assert run["status"] == "succeeded", run["error"]
    return run


async def test_http_serial_and_w17_no_secret_goes_out(stack, java):
    java.results = {"prepare": {"paramMap": {"batch": 7}, "logText": "ready"}, "settle": {"paramMap": {"paid": True}}}
    await publish(stack, "http_serial", tradeDate=DAY, dbPassword=secret("hidden-1"))
    run = await succeeds(stack, "http_serial")
    assert [(call["method"], call["path"], call.get("beanParam")) for call in java.calls] == [
        ("POST", "/api/router/sync", {"beanName": "orderTask", "methodName": "prepare"}),
        ("POST", "/api/router/async", {"beanName": "settleTask", "methodName": None}),
        ("GET", "/orders/check", None),
        ("PUT", "/orders/archive", None),
        ("POST", "/api/router/sync", {"beanName": "http_serial", "methodName": None}),
    ]
    assert java.call_of("check")["bizParam"] == run["variables"] == {"tradeDate": DAY, "batch": 7, "paid": True}
    meta = java.call_of("prepare")["metaParam"]
    assert (meta["requestPath"], meta["procInstId"], meta["actName"]) == (stack.url, run["id"], "准备")
    assert "ready" in await stack.get(f"runs/{run['id']}/logs")


@embedded_only
async def test_parallel_join(stack, java):
    await publish(stack, "parallel_join", region="all")
    assert (await succeeds(stack, "parallel_join"))["variables"] == {"region": "all"}
    sent = {id: java.call_of(id).get("bizParamMap") for id in ("north", "east", "merge")}
    assert sent == {"north": {"region": "north"}, "east": {"region": "east"}, "merge": {"region": "all"}}
    assert (java.call_of("south")["path"], java.calls[-1]) == ("/report/south", java.call_of("merge"))


async def test_parent_child(stack, java):
    java.results = {"open": {"paramMap": {"opened": 1}}, "merge": {"paramMap": {"merged": 2}}}
    for job in ("http_serial", "parallel_join", "parent_child"):
        await publish(stack, job)
    assert len((await succeeds(stack, "parent_child"))["children"]) == 2
    assert java.call_of("prepare")["bizParamMap"] == {"opened": 1}
    assert java.call_of("close")["bizParamMap"] == {"opened": 1, "merged": 2}


@embedded_only
async def test_branch_notify(stack, java, smtp, service):
    service.answer(text='{"errcode": 0, "errmsg": "ok"}', content_type="application/json")
    await publish(
        stack,
        "branch_notify",
        tradeDate=DAY,
        accounts=["A1", "<B2>"],
        dingUrl=secret(f"{service.url}/ding?access_token=abc"),
        dingSecret=secret("SEC-signing"),
        wecomUrl=f"{service.url}/wecom",
        alarm_0_host="127.0.0.1",
        alarm_0_username=mail_server.USER,
        alarm_0_password=secret(mail_server.PASSWORD),
        alarm_0_properties={"mail.smtp.port": smtp.port},
    )
    for score, level in [(90, "high"), (60, "middle"), (5, "low")]:
        java.results = {"score": {"paramMap": {"score": score, "level": level}}}
        await succeeds(stack, "branch_notify")
    ding, wecom = service.requests
    assert json.loads(ding.body)["markdown"] == {"title": "Risk high", "text": "Score 90\n\nLevel high"}
    assert set(ding.query) == {"access_token", "timestamp", "sign"}
    assert json.loads(wecom.body)["markdown"] == {"content": "All clear, score 5"}
    [mail] = smtp.received
    assert (mail.sender, mail.message["Subject"]) == (mail_server.USER, f"Risk report {DAY}")
    assert mail.body().strip() == f"<p>Day {DAY}</p><b>review</b><ul><li>A1</li><li>&lt;B2&gt;</li></ul>"


@embedded_only
async def test_sql_copy(stack, database):
    books = await database(
        "books",
        f"""create table trade (id int, amount numeric(12,2), trade_day int);
        insert into trade values (1, 10.5, {DAY}), (2, 99.25, {DAY}), (3, 1, {DAY - 1});
        create table run_log (trade_day int, total int, hi numeric(12,2), note text);
        insert into run_log (trade_day) values ({DAY})""",
    )
    archive = await database("archive", "create table trade_archive (id int, amount numeric(12,2))")
    await publish(stack, "sql_copy", dbName="books", tradeDate=DAY, operator="O'Neil'; --")
    variables = (await succeeds(stack, "sql_copy"))["variables"]
    rows = [{"id": 1, "amount": Decimal("10.50")}, {"id": 2, "amount": Decimal("99.25")}]
    assert list(map(dict, await archive.fetch("select * from trade_archive order by id"))) == rows
    assert (variables["total"], variables["resultList"]) == (2, rows)
    assert variables["resultMap"] == {"lo": Decimal("10.50"), "hi": Decimal("99.25")}
    assert tuple(await books.fetchrow("select * from run_log")) == (DAY, 2, Decimal("99.25"), "O'Neil'; --")
    assert await books.fetchval("select count(*) from trade") == 2


@embedded_only
@pytest.mark.timeout(180)
async def test_ftp_scripts_and_w14_the_extension_picks_the_interpreter(stack, files, tmp_path, monkeypatch):
    require("groovy")
    monkeypatch.chdir(tmp_path)
    verify = tmp_path / "scripts/verify.sh"
    verify.parent.mkdir()
    verify.write_text('#!/bin/sh\necho "verified $tradeDate"\n')
    verify.chmod(0o755)
    (files.root / f"in/{DAY}").mkdir(parents=True)
    (files.root / f"in/{DAY}/quotes.csv").write_text("a\nb\nc\n")
    await stack.put("snippets/cleanup", {"text": 'echo "cleaned ${markets_1}"'})
    login = {"Ip": "127.0.0.1", "Port": files.port, "Username": ftp_servers.USER}
    login["Password"] = secret(ftp_servers.PASSWORD)
    await publish(
        stack,
        "ftp_scripts",
        tradeDate=DAY,
        workDir=str(tmp_path / "work"),
        markets=["SH", "SZ"],
        cleanupCode={"type": "snippet", "value": "cleanup"},
        **{f"{stem}{field}": value for stem in ("ftp", "mainFtp") for field, value in login.items()},
    )
    run = await succeeds(stack, "ftp_scripts")
    assert (files.root / f"out/count_{DAY}.txt").read_text().strip() == "3"
    log = await stack.get(f"runs/{run['id']}/logs")
    assert all(line in log for line in (f"日期 {DAY} SH", f"verified {DAY}", "cleaned SZ"))
    assert ftp_servers.PASSWORD not in log + str(run)
