"""Runs that wait for rows, files and other jobs."""

import asyncio
import os
import time

import pytest

from batonflow.services.conditions.probing import Prober
from tests.support.databases import db, everywhere  # noqa: F401
from tests.support.diagrams import element, script, task
from tests.support.ftp_servers import PASSWORD, AsyncSsh, Pyftpdlib
from tests.support.gates import DAY, awaits, becomes, checks_again, define, define_held, finish
from tests.support.stacks import cluster_only, embedded_only, eventually


@pytest.fixture
async def ftp(stack, request):
    with getattr(request, "param", Pyftpdlib)() as server:
        await stack.put("connections/exchange", server.fields)
        yield server


def sql(text="select note from ready where day = :run.business_date", **options):
    return {"type": "sql", "connection": "books", "sql": text, **options}


def remote(path, **options):
    return {"type": "ftp_file", "connection": "exchange", "path": path, **options}


def local(path, **options):
    return {"type": "local_file", "path": str(path), **options}


async def journal_rows(stack, run):
    return len(await stack.server.app.database.fetch("SELECT 1 FROM journal WHERE run = $1", run["id"]))


@pytest.mark.parametrize("ftp", [Pyftpdlib, AsyncSsh], indirect=True)
async def test_a_growing_file_is_not_met_and_the_second_look_does_not_wait_for_every(stack, ftp):
    await define(stack, conditions={"trades": remote("${market}_*.csv", every="PT1H", stable_for="PT1M")})
    run = await stack.start(variables={"market": "SH"})
    assert (await awaits(stack, run, "no file"))["waiting_for"] == "file SH_*.csv on connection exchange"
    (ftp.root / "SH_1.csv").write_text("a")
    assert "watching" in (await checks_again(stack, run, 3600))[0]["seen"]
    (ftp.root / "SH_1.csv").write_text("ab")
    assert (await checks_again(stack, run, 61))[0]["seen"] == "found SH_1.csv, still changing"
    stack.advance(61)
    await becomes(stack, run, "succeeded")


async def test_a_flag_says_that_the_files_are_whole(stack, ftp):
    (ftp.root / "in").mkdir()
    (ftp.root / "in/a.csv").write_text("a")
    await define(stack, conditions={"trades": remote("in/*", flag="done")})
    run = await stack.start()
    await awaits(stack, run, "found a.csv, but not the flag")
    (ftp.root / "in/done").touch()
    stack.advance(30)
    await becomes(stack, run, "succeeded")


@pytest.mark.parametrize("ftp", [Pyftpdlib, AsyncSsh], indirect=True)
async def test_yesterdays_flag_does_not_vouch_for_todays_file(stack, ftp):
    for name, age in (("done", 86400), ("a.csv", 0)):
        (ftp.root / name).touch()
        os.utime(ftp.root / name, (time.time() - age,) * 2)
    await define(stack, conditions={"here": local(ftp.root / "a.csv", flag="done"), "there": remote("*", flag="done")})
    run = await stack.start()
    await stack.until(run, lambda seen: sum("flag is older" in item["seen"] for item in seen["awaited"] or ()) == 2)
    assert {item["seen"] for item in await checks_again(stack, run, 3600)} == {"found a.csv, but the flag is older"}
    (ftp.root / "done").touch()
    stack.advance(30)
    await becomes(stack, run, "succeeded")


async def test_a_local_file_is_watched_by_default_and_may_have_a_minimum_age(stack, tmp_path):
    for name, age in (("old", 7200), ("new", 0)):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - age,) * 2)
    await define(stack, conditions={"file": local(tmp_path / "${name}", min_age="PT1H", every="PT5H")})
    old, new = [await stack.start(variables={"name": name}) for name in ("old", "new")]
    await awaits(stack, old, "watching")
    await awaits(stack, new, "not yet PT1H old")
    stack.advance(60)
    await becomes(stack, old, "succeeded")
    stack.advance(3600)
    await becomes(stack, new, "succeeded")


async def test_a_row_of_nulls_meets_a_query_and_polls_write_no_journal(stack, books):
    await define(stack, conditions={"ready": sql()})
    run = await stack.start(business_date=DAY)
    noted, rows = await awaits(stack, run, "no row"), await journal_rows(stack, run)
    await books.execute("insert into ready values ('2027-10-30', 'another day')")
    for _ in range(3):
        [live] = await checks_again(stack, run, 30)
    assert live["checked_at"] > noted["checked_at"] and await journal_rows(stack, run) == rows
    await books.execute(f"insert into ready values ('{DAY}', null)")
    stack.advance(30)
    await becomes(stack, run, "succeeded")
    assert await stack.get(f"runs/{run['id']}/conditions") == {"gate": None, "items": [], "has_old_conditions": False}


async def test_errors_show_as_errors_without_the_password_and_can_be_put_right(stack, books, ftp):
    await stack.put("connections/exchange", ftp.fields | {"password": "wrong-secret"})
    (ftp.root / "a").touch()
    await define(stack, conditions={"rows": sql("select 1 from nowhere"), "file": remote("a", stable_for="PT0S")})
    run = await stack.start()
    await awaits(stack, run, "nowhere", "error")
    await awaits(stack, run, "exchange", "error")
    assert "wrong-secret" not in str([await stack.run(run), await stack.get(f"runs/{run['id']}/conditions")])
    await stack.put("connections/exchange", ftp.fields)
    await books.execute("create table nowhere as select 1")
    stack.advance(30)
    await becomes(stack, run, "succeeded")


async def test_a_condition_cannot_write(stack, books):
    await books.execute("create sequence counter")
    await define(stack, conditions={"next": sql("select nextval('counter')")})
    await awaits(stack, await stack.start(), "read-only", "error")


@embedded_only
async def test_a_value_cannot_lead_out_of_the_folder(stack, tmp_path):
    await define(stack, conditions={"file": local(tmp_path / "in/${name}")})
    await awaits(stack, await stack.start(variables={"name": "../data"}), "out of its folder", "error")


async def test_conditions_must_hold_together(stack, tmp_path):
    slow, quick = tmp_path / "slow", tmp_path / "quick"
    slow.touch()
    conditions = {"slow": local(slow, every="PT1H", stable_for="PT0S"), "quick": local(quick, stable_for="PT0S")}
    await define(stack, conditions=conditions)
    run = await stack.start()
    await awaits(stack, run, "found slow", "met")
    await awaits(stack, run, "no file")
    slow.rename(quick)
    stack.advance(30)
    await stack.until(run, lambda seen: [item["state"] for item in seen["awaited"]] == ["waiting", "met"])
    slow.touch()
    stack.advance(3600)
    await becomes(stack, run, "succeeded")


async def test_giving_up_counts_from_the_first_check_and_a_resumed_run_waits_afresh(stack, tmp_path):
    await define(stack, conditions={"file": local(tmp_path / "late", every="PT5H", give_up_after="PT1H")})
    run = await stack.start()
    first = await awaits(stack, run, "no file")
    stack.advance(3000)
    await stack.restart(crash=not stack.database)
    again = await stack.until(run, lambda seen: seen["awaited"][0]["checked_at"] > first["checked_at"])
    assert again["awaited"][0]["gives_up_at"] == first["gives_up_at"]
    stack.advance(600)
    failed = await becomes(stack, run, "failed")
    assert "gave up after PT1H" in failed["error"] and "no file matches" in failed["error"]
    journal = await stack.server.app.database.fetch("SELECT events FROM journal WHERE run = $1", run["id"])
    assert any(b'"conditions_gave_up"' in row[0] for row in journal)
    await stack.act(run, "resume")
    assert (await awaits(stack, run, "no file"))["gives_up_at"] > first["gives_up_at"]


async def test_a_file_that_came_in_time_counts_after_an_outage(stack, tmp_path):
    await define(stack, conditions={"file": local(tmp_path / "file", give_up_after="PT1H")})
    run = await stack.start()
    await awaits(stack, run, "no file")
    await stack.stop_server(stack.server)
    (tmp_path / "file").touch()
    stack.advance(7200)
    await stack.restart()
    await awaits(stack, run, "watching")
    stack.advance(60)
    await becomes(stack, run, "succeeded")


async def test_a_dependency_refers_to_the_business_date_and_not_the_clock(stack):
    await define_held(stack, "clearing")
    await finish(stack, await stack.start("clearing"))
    await define(stack, conditions={"cleared": {"type": "job", "job": "clearing"}})
    run = await stack.start(business_date=DAY)
    assert DAY in (await awaits(stack, run, "no run for this date"))["waiting_for"]
    clearing = await finish(stack, await stack.start("clearing", business_date=DAY), "failed")
    assert (await checks_again(stack, run, 30))[0]["seen"] == f"run {clearing['id']}: failed"
    await stack.act(clearing, "resume", variables={"code": 0}, wait=10)
    stack.advance(30)
    await becomes(stack, run, "succeeded")


async def test_500_waiting_runs_share_one_poll_and_hold_no_slot(stack, books, monkeypatch):
    await stack.restart(slots=1)
    await define(stack, conditions={"ready": sql(every="PT1H")})
    runs = await asyncio.gather(*(stack.start(variables={"n": n}, business_date=DAY) for n in range(500)))
    for run in runs:
        await awaits(stack, run, "no row")
    await define(stack, "other", task("work"))
    assert (await stack.start("other", wait=10))["status"] == "succeeded"
    looks, rows = [], Prober.rows
    monkeypatch.setattr(Prober, "rows", lambda *given, **named: looks.append(given) or rows(*given, **named))
    await books.execute(f"insert into ready values ('{DAY}')")
    stack.advance(3600)
    assert {(await stack.run(run, wait=20))["status"] for run in runs} == {"succeeded"}
    assert len(looks) == 1


@cluster_only
async def test_a_run_keeps_the_host_that_has_its_file(stack, tmp_path, monkeypatch):
    await stack.put("projects/root", {"pool": "files"})
    await define(stack, "job", script("work", "true"), conditions={"file": local(tmp_path / "a", stable_for="PT0S")})
    run = await stack.start()
    await awaits(stack, run, "no executor in pool files", "error")
    for host in ("east", "west"):
        await stack.add_server(roles=("executor",), pools=("files",), shared_storage=host)
    await eventually(lambda: len(stack.server.router.peers.others) == 2)
    # Both see one disk here, so east is made to look elsewhere.
    probe = Prober.probe

    def on_its_own_disk(prober, tenant, pool, kind, paths, name, schemes, host):
        return probe(prober, tenant, pool, kind, paths if host == "west" else [f"{paths[0]}-east", None], host=host)

    monkeypatch.setattr(Prober, "probe", on_its_own_disk)
    (tmp_path / "a").touch()
    stack.advance(30)
    work = next(visit for visit in (await becomes(stack, run, "succeeded"))["nodes"] if visit["id"] == "work")
    assert work["attempts"][0]["executor"].startswith("west/")


async def test_sql_parameters_are_read_before_conditions_and_for_children(stack, books):
    def query(text):
        return {"type": "sql", "connection": "books", "value": text}

    await books.execute(f"insert into ready values ('{DAY}', 'a'), ('{DAY}', 'b')")
    parameters = {
        "total": query("select count(*) * 1.10 from ready where day = :run.business_date"),
        "notes": query("select note from ready where :total > 2.1 order by note"),
    }
    await define(stack, parameters=parameters, conditions={"enough": sql("select 1 where :total > 2.1")})
    run = await stack.start(business_date=DAY, wait=10)
    assert (str(run["variables"]["total"]), run["variables"]["notes"]) == ("2.20", [{"note": "a"}, {"note": "b"}])
    assert (await stack.start(variables={"total": 7}, wait=10))["variables"]["total"] == 7

    await define(stack, "child", parameters={"one": query("select * from missing")})
    await define(stack, "parent", element("callActivity", "call", calledElement="child"))
    parent = await stack.start("parent", wait=10)
    assert parent["status"] == "failed" and "parameter one" in parent["error"]
    await books.execute("create table missing as select 1 as n")
    await stack.act(parent, "resume")
    await becomes(stack, parent, "succeeded")
    assert (await stack.get(f"runs/{parent['children'][0]}"))["variables"]["one"] == 1


async def test_sql_parameters_wait_for_an_executor_across_a_restart(stack, books):
    await stack.put("projects/root", {"pool": "books"})
    await define(stack, parameters={"one": {"type": "sql", "connection": "books", "value": "select 1"}})
    run = await stack.start()
    await awaits(stack, run, "no executor in pool books")
    await stack.restart(pools=("books",))
    assert (await becomes(stack, run, "succeeded"))["variables"] == {"one": 1}


async def test_conditions_can_be_checked_by_hand(stack, books, tmp_path):
    (tmp_path / f"{DAY}.csv").touch()
    await books.execute(f"insert into ready values ('{DAY}')")
    file = local(tmp_path / "${run.business_date}.csv", stable_for="PT0.1S")
    await define(stack, conditions={"ready": sql(), "file": file})
    assert (await stack.post("jobs/job/conditions/check", {"business_date": DAY}))["met"]
    other = await stack.post("jobs/job/conditions/check", {"business_date": "2027-01-01"})
    assert not other["met"] and [item["seen"] for item in other["items"]] == ["no row", "no file matches"]
    assert (await stack.get("runs"))["items"] == []
    await stack.post("jobs/nothing/conditions/check", status=404)


async def test_a_connection_can_be_tried(stack, books, ftp):
    assert "PostgreSQL" in (await stack.post("connections/books/test"))["message"]
    assert (await stack.post("connections/exchange/test"))["ok"]
    await stack.put("connections/exchange", ftp.fields | {"password": f"not-{PASSWORD}"})
    refused = await stack.post("connections/exchange/test")
    assert not refused["ok"] and PASSWORD not in refused["message"]
    await stack.post("connections/nothing/test", status=404)


async def test_queries_bind_secrets_and_never_show_them(stack, books):
    await books.execute(f"insert into ready values ('{DAY}', 'open-sesame')")
    parameters = {
        "key": {"type": "secret", "value": "wrong-sesame"},
        "echo": {"type": "sql", "connection": "books", "value": "select 'is ' || cast(:key as text)"},
    }
    conditions = {"row": sql("select 1 from ready where note = :key")}
    await define(stack, parameters=parameters, conditions=conditions)
    waiting = await stack.start()
    await awaits(stack, waiting, "no row")
    given = await stack.start(variables={"key": "open-sesame"}, wait=10)
    assert (given["status"], given["variables"]) == ("succeeded", {"echo": "is ******"})

    parameters["key"]["value"] = "open-sesame"
    conditions["bad"] = sql("select cast(cast(:key as text) as integer)")
    await stack.put("jobs/job", {"parameters": parameters, "conditions": conditions})
    stack.advance(31)
    await becomes(stack, waiting, "succeeded")
    checked = await stack.post("jobs/job/conditions/check", {})
    assert [item["state"] for item in checked["items"]] == ["met", "error"]
    stored = await stack.server.app.database.fetch("SELECT events FROM journal")
    assert "sesame" not in str([checked, *(bytes(row[0]) for row in stored)])


@embedded_only
@everywhere
async def test_a_query_that_always_returns_a_row_is_met_by_its_value(stack, db, kind):  # noqa: F811
    await stack.put("connections/books", {"url": db.connection.url})
    queries = [
        "select count(*) from t where day = :run.business_date",
        "select sum(amount) from t",
        "select max(day) from t",
        "select exists (select 1 from t)",
        "select case when count(*) > 0 then '1' else '0' end from t",
        "with n as (select count(*) c from t) select c from n",
        "select 'rows' as label, count(*) from t",
        "select 0 from t",
    ]
    if kind == "mysql":
        await db.run("create table bits (flag bit(1)); insert into bits values (0)")
        queries.append("select (select flag from bits)")
    await define(stack, conditions={f"c{number}": sql(text) for number, text in enumerate(queries)})

    async def states():
        return [
            item["state"] for item in (await stack.post("jobs/job/conditions/check", {"business_date": DAY}))["items"]
        ]

    assert await states() == ["waiting"] * len(queries)
    await db.run(f"insert into t values (1, 'a', '{DAY}', 0.01)" + "; update bits set flag = 1" * (kind == "mysql"))
    assert await states() == ["met"] * len(queries)
