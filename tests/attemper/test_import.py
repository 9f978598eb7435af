"""batonflow import attemper, against a real server."""

import asyncio
import io
import json
import os
import sqlite3
import zipfile
from pathlib import Path

import pytest

from tests.cli.support import Cli
from tests.support.attemper import chain, node, script
from tests.support.corpus import corpus_path
from tests.support.firing import ms
from tests.support.stacks import TOKEN, embedded_only

pytestmark = embedded_only
VECTORS = Path(__file__).parents[1] / "vectors"


@pytest.fixture
def importing(stack, tmp_path):
    cli = Cli(tmp_path, os.environ | {"BATONFLOW_URL": stack.url, "BATONFLOW_TOKEN": TOKEN})

    async def run(files, *options, exits=0):
        names = [cli.write("export.zip", files if isinstance(files, bytes) else zipped(files))] if files else []
        done = await asyncio.to_thread(cli, "import", "attemper", *names, *options, exits=exits)
        return done.stdout + done.stderr

    return run


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return packed.getvalue()


def arg(name, type, value, **more):
    return {"argName": name, "argType": type, "argValue": value, "tenantId": "billing", **more}


def condition(name, type, **content):
    return {"conditionName": name, "conditionType": type, "content": json.dumps(content)}


def export(args=(), conditions=(), trigger=None, xml=None, **job):
    entry = {"job": {"jobName": "eod", "status": 0, "concurrent": 0, "once": 0, **job}, "trigger": trigger}
    entry |= {"args": [each["argName"] for each in args], "conditions": [each["conditionName"] for each in conditions]}
    xml = xml or chain(script("n", "true"), job="eod")
    return {"job.json": [entry], "arg.json": list(args), "condition.json": list(conditions), "eod.bpmn20.xml": xml}


async def test_w11_w17_parameters_keep_their_values_and_passwords_become_secrets(stack, importing):
    dates = {"T": 20200123, "T+1": 20200203, "T-1": 20200122, "M-1": 20191223, "M+1 +1": 20200203}
    dates |= {"M +3": 20200106, "M -1": 20200123, "Y -1": 20201231}
    args = [arg(f"d{number}", 50, text, attribute="A_Stock") for number, text in enumerate(dates)]
    plain = [(0, "007", "007"), (1, "TRUE", True), (1, "yes", False), (2, "12", 12), (4, "x", "x"), (3, "1e2", 100)]
    plain += [(10, "20200123", "20200123"), (30, "1,,2", [1, 2]), (31, "a::1,,b::", {"a": 1}), (77, "?", "?")]
    args += [arg(f"p{number}", type, text, genericType=2) for number, (type, text, _) in enumerate(plain)]
    hook = "https://chat.example/send?access_token=hook-1"
    args += [arg("unset", 0, None), arg("ftpPassword", 0, "pass-1"), arg("robot", 0, hook)]
    report = await importing(export(args), corpus_path("attemper/calendars/A_Stock_2020.txt"))
    run = await stack.start("eod", business_date="2020-01-23", wait=20)
    assert list(run["variables"].values()) == [*dates.values(), *(value for *_, value in plain)]
    shown = report + str(await stack.get("export"))
    assert "ftpPassword, robot" in report and "differs from Attemper" in report
    assert "pass-1" not in shown and "hook-1" not in shown


async def test_sql_that_may_mean_two_things_needs_attempers_version(stack, importing, tmp_path):
    await stack.put("connections/books", {"url": f"sqlite://{tmp_path}/books.db?mode=rwc"})
    value, row = (node(f"n{shape}", "sqlTask", sql=f"select {shape} as n", resultType=shape) for shape in "01")
    files = export([arg("dbName", 0, "books")], xml=chain(value, row, job="eod"))
    assert "job eod has SQL that sets resultData" in await importing(files, exits=2)
    assert "like 1.1.0" in await importing(files, "--attemper-version", "old", exits=2)
    for version, expected in [("1.1.0", {"n": 1}), ("1.1.1", 0)]:
        await importing(files, "--attemper-version", version)
        assert (await stack.start("eod", wait=20))["variables"]["resultData"] == expected


async def test_sql_that_can_lose_no_value_needs_no_version_until_a_job_may_call_it(stack, importing, tmp_path):
    await stack.put("connections/books", {"url": f"sqlite://{tmp_path}/books.db?mode=rwc"})
    write, value = node("write", "sqlTask", sql="create table t (n)"), node("value", "sqlTask", sql="select 7 as n")
    files = export([arg("dbName", 0, "books")], xml=chain(write, value, job="eod"))
    await importing(files)
    assert (await stack.start("eod", wait=20))["variables"]["resultData"] == 7
    files["parent.bpmn20.xml"] = chain('<callActivity id="call" calledElement="eod"/>', job="parent")
    files["job.json"].append({"job": {"jobName": "parent"}})
    assert "--attemper-version" in await importing(files, exits=2)


async def test_the_calendars_import_with_their_counts(stack, importing):
    await importing(None, *corpus_path("attemper/calendars").iterdir())
    for name, count in [("A_Stock", 123), ("China_Legal", 117), ("Working", 104)]:
        assert len((await stack.get(f"calendars/{name}/years/2020"))["closed"]) == count
    named = [["Working", "A_Stock"], ["China_Legal", "Working"]]
    await importing(
        export(trigger={"cronTriggers": [{"expression": "0 0 9 * * ?", "calendarNames": n} for n in named]})
    )
    first, second = (await stack.get("jobs/eod"))["triggers"].values()
    assert first["calendar"] == "A_Stock"
    assert len((await stack.get(f"calendars/{second['calendar']}/years/2020"))["closed"]) == 123


def as_attemper_writes(case):
    days = "SUN MON TUE WED THU FRI SAT".split()  # noqa: SIM905
    entry = {
        "triggerName": case["id"],
        "timeZoneId": case["timezone"],
        "expression": case.get("expression"),
        "startTime": "start" in case and ms(case["start"]),
        "endTime": "end" in case and ms(case["end"]),
        "calendarNames": "calendar" in case and [case["calendar"]],
        "timeUnit": case.get("unit", "").replace("quarter", "season").upper(),
        "repeatInterval": case.get("interval"),
        "startTimeOfDay": case.get("start_time_of_day") or case.get("time_of_day"),
        "endTimeOfDay": case.get("end_time_of_day"),
        "daysOfWeek": ",".join(str(days.index(day) + 1) for day in case.get("days_of_week", ())),
        "innerOffset": case.get("inner_offset"),
        "outerOffset": case.get("outer_offset"),
        "reversed": int(case.get("reversed", 0)),
        "preserveDayLight": int(case.get("preserve_hour_of_day", 0)),
        "skipDayIfNoHour": int(case.get("skip_day_if_hour_missing", 0)),
    }
    return {key: value for key, value in entry.items() if value} | {"repeatCount": case.get("repeat_count", -1)}


async def test_w21_triggers_come_paused_with_the_fire_times_of_the_reference(stack, importing):
    for name, calendar in json.loads((VECTORS / "calendars.json").read_text()).items():
        await stack.put(f"calendars/{name}", {**calendar, "covers_until": "2199-12-31"})
    kinds = {"cron": "cron", "calendarOffset": "calendar_offset", "dailyTimeInterval": "daily_interval"}
    cases = {}
    for key, file in (kinds | {"calendarInterval": "calendar_interval"}).items():
        every = map(json.loads, (VECTORS / f"{file}.jsonl").read_text().splitlines())
        cases[f"{key}Triggers"] = [case for case in every if "next" in case and "excluded_dates" not in case][:140]
    trigger = {key: list(map(as_attemper_writes, some)) for key, some in cases.items()}
    simple = {"triggerName": "simple", "triggerType": "SIMPLE", "timeUnit": "MILLISECOND", "repeatInterval": 90_000}
    trigger["dailyTimeIntervalTriggers"].append(simple | {"startTime": 1579766400000, "misfireInstruction": 2})
    await importing(export(trigger=trigger))
    triggers = (await stack.get("jobs/eod"))["triggers"]
    assert all(each["paused"] for each in triggers.values())
    assert [triggers["simple"][key] for key in ("interval", "unit", "misfire")] == [90, "second", "once"]
    for case in (case for some in cases.values() for case in some):
        body = {"trigger": triggers[case["id"]], "after": case["after"], "count": 8}
        assert (await stack.post("preview/trigger", body))["next"] == case["next"], case["id"]


async def test_what_the_export_lacks_is_reported_fails_loudly_and_can_be_filled_in(stack, importing, tmp_path, files):
    args = [
        arg("dbName", 0, "books"),
        arg("top", 40, "select max(id) from t", attribute="books"),
        arg("code", 41, "tidy"),
    ]
    login = {"Ip": "127.0.0.1", "Port": str(files.port), "Username": "settle", "Password": "s3cret-Pa55"}
    args += [arg(f"mainFtp{field}", 0, value) for field, value in login.items()]
    conditions = [
        condition("rows", 0, dbName="books", sql="select 1 from t where id = ${top} and '${dbName}' = 'books'"),
        condition("remote", 10, prefix="main", filePath="\\in\\${top}", fileName="ok"),
        condition("local", 11, filePath=f"{tmp_path}/", fileName="${dbName}.db"),
    ]
    nodes = script("s", "${code}"), node("q", "sqlTask", sql="select ${top} + 1 as next"), node("h", "syncHttpTask")
    everything = export(args, conditions, xml=chain(*nodes, job="eod"), once=1)
    before = await stack.get("export")
    report = await importing(everything, "--dry-run", "--write-lacking", "lacking")
    assert await stack.get("export") == before and "s3cret" not in report
    assert all(text in report for text in ("# projects.yaml", "books:\n  url: mysql://FILL-IN", "# snippets/tidy.txt"))
    assert "still says FILL-IN" in await importing(everything, "--with", "lacking", exits=2)
    assert "# connections.yaml" in await importing(everything)
    assert "FILL-IN" in (await stack.get("connections/books"))["url"]

    sqlite3.connect(tmp_path / "books.db").executescript("create table t (id int); insert into t values (7)").close()
    (files.root / "in/7").mkdir(parents=True)
    (files.root / "in/7/ok").touch()
    (tmp_path / "lacking/connections.yaml").write_text(f"books: {{url: 'sqlite://{tmp_path}/books.db'}}")
    (tmp_path / "lacking/snippets/tidy.txt").write_text("echo tidy")
    (tmp_path / "lacking/projects.yaml").unlink()
    report = await importing(everything, "--with", "lacking")
    assert "# projects.yaml" in report and "# connections.yaml" not in report
    run = await stack.start("eod")
    await stack.until(run, lambda seen: sum("watching" in item["seen"] for item in seen["awaited"] or ()) == 2)
    stack.advance(60)
    run = await stack.run(run, wait=30)
    assert run["variables"]["next"] == 8 and "project has no address" in run["error"]


async def test_a_child_gets_the_secrets_of_its_caller(stack, importing):
    call = '<callActivity id="c" calledElement="child"/>'
    files = export([arg("dbPassword", 0, "pass-1")], xml=chain(call, job="eod"))
    files["job.json"].append({"job": {"jobName": "child"}})
    await importing(files | {"child.bpmn20.xml": chain(script("n", '[ "$dbPassword" = pass-1 ]'), job="child")})
    assert (await stack.start("eod", wait=20))["status"] == "succeeded"


GOOD = export([arg("a", 0, "1")])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (zipped(GOOD)[:-30], "damaged"),
        (zipped(GOOD)[:45] + b"\xff" * 9 + zipped(GOOD)[54:], "damaged"),
        (GOOD | {"big": bytes(13 * 2**20)}, "over 12 MiB"),
        (GOOD | {"../up.bpmn20.xml": b""}, "leads out"),
        (GOOD | {"a\\..\\..\\up": b""}, "leads out"),
        ({"other.json": []}, "no job.json"),
        (GOOD | {"arg.json": b"[{"}, "arg.json is not"),
        (GOOD | {"eod.bpmn20.xml": chain(node("n", "sqlTask", sql="select 1 ${x}"))}, "Write the SQL out"),
        (export([arg("a", 0, "1")], trigger={"cronTriggers": [{"expression": "nonsense"}]}), "triggers.trigger-1"),
    ],
    ids=range(9),
)
async def test_a_bad_export_gets_a_clear_error_and_changes_nothing(stack, importing, files, cause):
    assert cause in await importing(files, exits=2)
    assert await stack.get("export") == {}
