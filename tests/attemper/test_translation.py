"""Diagrams from Attemper's designer, beyond the samples."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonflow.engine.bpmn import read_plan
from batonflow.engine.bpmn.attemper.result_data import with_version
from batonflow.engine.bpmn.attemper.sql_text import as_literal, as_literals, bind
from batonflow.schemas.errors import BadInput
from tests.support import diagrams, ftp_servers, mail_server
from tests.support.attemper import FreeMarker, chain, node, parameters, script, secret
from tests.support.programs import require
from tests.support.stacks import embedded_only


def bound(sql):
    return " ".join(bind(sql, lambda role, value: role).sql.split())


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("where a=${a} and b like '%${b}%'", "where a= :literal and b like :text"),
        ("where a in (${a}) or b not in ('${b}')", "where a in (:literals) or b not in (:texts)"),
        ("where d between ${a} and ${m}31 limit ${n}", "where d between :literal and :literal limit :literal"),
        (
            "select ${c} from ${s}.t_${d} order by a, ${c}",
            "select {{name}} from {{name}}.t_{{name}} order by a, {{name}}",
        ),
        (
            "update `${t}` set ${c} = ${v} where ${k} = 'x'",
            "update `{{name}}` set {{name}} = :literal where {{name}} = 'x'",
        ),
        ("insert into t (${c}, b) values (${a}, N'${b}')", "insert into t ({{name}}, b) values ( :literal, :text)"),
        ("select ${d} from DUAL", "select :literal from DUAL"),
        ("insert into t select a, ${d} from u", "insert into t select a, :literal from u"),
        ("where d = date '${d}' -- it's ${old}", "where d = cast( :text as date) -- it's"),
        ("insert into t values (?, '?', ?)", "insert into t values ( :1, '?', :2)"),
        ("insert into t values ('why?')", "insert into t values ('why?')"),
    ],
)
def test_w13_pasted_values_get_places(written, expected):
    assert bound(written) == expected


@pytest.mark.parametrize(
    ("element", "remedy"),
    [
        (node("n", "sqlTask", sql="select * from t where ${filter}"), "Write the SQL out"),
        (node("n", "sqlTask", sql="select * from t ${tail}"), "Write the SQL out"),
        (node("n", "sqlTask", sql="select * from t order by a ${direction}"), "Write the SQL out"),
        (node("n", "sqlTask", sql='select * from t where a = "${a}"'), "single quotes"),
        (node("n", "sqlTask", sql="do $$ begin perform ${a}; end $$"), "procedure"),
        (node("n", "sqlTask", sql="select ${a"), "closing }"),
        (script("n", "${folder}/run.sh"), '"$folder"/run.sh'),
        (node("n", "ftp2LocalTask", fileName=""), "Name the file"),
        (node("n", "someOtherBean"), "baton:type"),
    ],
)
def test_what_cannot_be_made_safe_is_refused_with_its_remedy(element, remedy):
    with pytest.raises(BadInput) as refusal:
        read_plan(chain(element))
    assert remedy in str(refusal.value.problems[0]) and refusal.value.problems[0].element == "n"


@given(st.lists(st.text(st.characters(exclude_characters="\\", codec="utf-8")) | st.integers(), min_size=1))
def test_literals_that_an_author_quoted_read_back(values):
    written = [str(value) if isinstance(value, int) else "'" + value.replace("'", "''") + "'" for value in values]
    assert list(map(as_literal, written)) == as_literals(", ".join(written)) == values


@given(
    st.lists(st.sampled_from([*"'\"`(),.?;= \n", "${a}", "--", "/*", "$$", "select ", "in ", "date ", "from ", "x"]))
)
def test_any_sql_compiles_or_is_refused(parts):
    try:
        plan = read_plan(chain(node("n", "sqlTask", sql="".join(parts))))
    except BadInput as refusal:
        assert refusal.problems
    else:
        assert plan.nodes["n"].task.node_type == "sql"


def test_our_own_scripts_keep_their_rules():
    plan = read_plan(diagrams.chain(diagrams.script("n", "${HOME}/run.sh", "shell")))
    assert not plan.warnings and not plan.nodes["n"].task.build_inputs({}).continue_on_error


async def play(stack, *nodes, given=None, **values):
    await stack.put("jobs/job", {"parameters": parameters(**values)})
    return await stack.play(chain(*nodes), given)


@embedded_only
async def test_w13_w15_sql_means_what_it_meant_and_no_value_becomes_sql(stack, database):
    books = await database(
        "books",
        "create table t_1 (id int, name text, day date);"
        "insert into t_1 values (1, 'ab', '2020-01-23'), (2, 'cd', null)",
    )

    async def result(sql, **given):
        run = await play(stack, node("n", "sqlTask", sql=sql), given={"resultData": "stale", **given}, dbName="books")
        return run["error"] or run["variables"]["resultData"]

    assert await result("select\n${c} from t_${n} where name like '${p}%'", c="NAME", n=1, p="c") == "cd"
    assert await result("with a as (select * from t_1 where id in (${ids})) select count(*) from a", ids="1, 2") == 2
    assert await result("select count(*) from t_1 where name in ('${names}')", names="ab','cd") == 2
    assert await result("select id from t_1 where day = date '${d}' - interval '${n} day'", d="2020-01-24", n=1) == 1
    assert await result("select id from t_1 where name = '${x}'", x="' or ''='") is None
    assert await result("select id from t_1 where id > 1", resultType=2) == [{"id": 2}]
    assert await result("select id from t_1 where '007' = ${code} and id = ${id}", code="007", id="02") == 2
    assert await result("select '${execution.tenantId}'") == "default"
    assert await result("insert into t_1 (id) values (?)") == 0
    assert await result("insert into t_1 (name) values ('why?')") == 1
    assert "only values can be" in await result("delete from t_1 where id = ${id}", id="1 or 1=1")
    assert "part of a name" in await result("delete from ${table}", table="t_1; --")
    assert "never run" in await result("${statement}", statement="delete from t_1")
    assert await books.fetchval("select count(*) from t_1") == 3
    assert "dbName" in (await play(stack, node("n", "sqlTask", sql="select 1")))["error"]
    run = await play(stack, node("n", "sqlTask"), dbName="books", sql="select 4 as four")
    assert run["variables"]["four"] == 4


WRITE = "update t set id = id"
VALUE = node("value", "sqlTask", sql="select sum(id) from t")
UPDATE = node("update", "sqlTask", sql=WRITE)
UNFILLED = node("unfilled", "sqlTask", sql=WRITE, resultType="")  # as only the older designer writes
ROWS = node("rows", "sqlTask", sql="select id from t where id = 2", resultType="2")


def call(job):
    return diagrams.element("callActivity", "call", calledElement=job)


@pytest.fixture
async def books(database):
    await database("books", "create table t (id int); insert into t values (40), (2)")


@embedded_only
async def test_a_selected_value_outlives_later_sql_nodes(stack, books):
    stored = node("stored", "sqlTask", sql="${write}")
    row = node("row", "sqlTask", sql="select min(id) from t", resultType="1")
    later = node("later", "sqlTask", sql="select 1 where ${resultList.size()} = 0", resultType="1")
    for job, child in [("selects", VALUE), ("writes", UPDATE)]:
        await stack.publish(chain(child, job=job), job)
    for nodes, expected in [
        ((VALUE, row, ROWS, UPDATE, stored), 42),
        ((VALUE, call("writes")), 42),
        ((call("selects"), UPDATE), 42),
        ((VALUE, UNFILLED, ROWS, later), 42),
        ((ROWS, UPDATE), 2),
        ((UNFILLED, VALUE, node("count", "sqlTask", sql="select ${resultData} + 1")), 43),
        ((UPDATE, node("count", "sqlTask", sql="select ${resultData} + 1")), 3),
    ]:
        run = await play(stack, *nodes, dbName="books", write=WRITE)
        assert (run["error"], run["variables"].get("resultData")) == (None, expected), nodes


@embedded_only
async def test_the_stated_version_decides_what_sets_result_data(stack, books):
    await stack.put("jobs/job", {"parameters": parameters(dbName="books")})
    for version, nodes, expected in [
        ("1.1.0", (VALUE, UNFILLED), 2),
        ("v1.0.0", (VALUE, UPDATE, ROWS), [{"id": 2}]),
        ("1.1.1", (VALUE, UNFILLED, ROWS), 42),
        ("1.1.2-SNAPSHOT", (UPDATE,), None),
    ]:
        run = await stack.play(with_version(chain(*nodes), version))
        assert (run["error"], run["variables"].get("resultData")) == (None, expected), version


@embedded_only
async def test_a_called_diagram_of_either_version_fails_before_it_could_lose_its_callers_value(stack, database):
    books = await database("books", "create table t (id int); insert into t values (1)")
    await stack.publish(chain(node("n", "sqlTask", sql="delete from t", resultType=""), job="child"), "child")
    assert "--attemper-version" in (await play(stack, VALUE, call("child"), dbName="books"))["error"]
    assert await books.fetchval("select count(*) from t") == 1


def test_a_diagram_of_either_version_is_refused_where_that_matters():
    for xml, remedy in [
        (chain(VALUE, UNFILLED), "attemperVersion"),
        (chain(call("other"), UNFILLED), "--attemper-version"),
        (with_version(chain(UNFILLED), "old"), "like 1.1.0"),
    ]:
        with pytest.raises(BadInput) as refusal:
            read_plan(xml)
        [problem] = refusal.value.problems
        assert problem.element == "unfilled" and remedy in problem.remedy
    into = '<input xmlns="urn:batonflow:bpmn" name="into">written</input></extensionElements>'
    assert not read_plan(chain(VALUE, UNFILLED.replace("</extensionElements>", into))).warnings


@embedded_only
async def test_w19_ftp_fields_come_from_parameters_and_a_stored_password_stays_with_its_server(stack, files, tmp_path):
    (files.root / "flag").write_text("1")
    values = {
        "ftp_prefix": "main",
        "fileName": "flag",
        "localDirectory": str(tmp_path),
        "main_ftpIp": "127.0.0.1",
        "main_ftpPort": str(files.port),
        "main_ftpUsername": ftp_servers.USER,
        "main_ftpPassword": secret(ftp_servers.PASSWORD),
    }
    fetch = node("n", "ftp2LocalTask")
    assert (await play(stack, fetch, **values))["error"] is None and (tmp_path / "flag").read_text() == "1"
    passwords = []
    with ftp_servers.Pyftpdlib(on_login=lambda self, user: passwords.append(self.password)) as other:
        (other.root / "flag").write_text("2")
        for name in ("main_ftpPort", "mainFtpPort"):
            assert "is not sent there" in (await play(stack, fetch, given={name: other.port}, **values))["error"]
        by_local = node("n", "ftp2LocalTask", main_ftpPort="${port}")
        assert "is not sent there" in (await play(stack, by_local, given={"port": other.port}, **values))["error"]
        assert not passwords
        own = {"main_ftpPort": other.port, "main_ftpPassword": ftp_servers.PASSWORD}
        assert (await play(stack, fetch, given=own, **values))["error"] is None
        assert (await play(stack, by_local, port=other.port, **values))["error"] is None
    assert (tmp_path / "flag").read_text() == "2"


@embedded_only
async def test_mail_content_in_each_form(stack, smtp):
    await stack.put("snippets/letter", {"text": "<i>${day?c}</i>"})
    values = {
        "day": 20200123,
        "letter": {"type": "snippet", "value": "letter"},
        "customMailTo": "ops@example.com",
        "alarm_0_host": "127.0.0.1",
        "alarm_0_username": mail_server.USER,
        "alarm_0_password": secret(mail_server.PASSWORD),
        "alarm_0_properties": {"mail.smtp.port": smtp.port},
    }
    contents = ["<b>${day}</b>", FreeMarker("${day} is <#if day gt 0><b>on</b></#if>"), FreeMarker("${letter}")]
    mails = [node(f"n{number}", "customMailTask", customMailContent=text) for number, text in enumerate(contents)]
    run = await play(stack, *mails, node("blank", "customMailTask", customMailTo=""), **values)
    assert run["status"] == "succeeded", run["error"]
    await play(stack, mails[2], given={"letter": "${alarm_0_password}"}, **values)
    bodies = [mail.body().strip() for mail in smtp.received]
    assert bodies == ["<b>20200123</b>", "20200123 is <b>on</b>", "<i>20200123</i>", "${alarm_0_password}"]
    moved = await play(stack, mails[0], given={"alarm_0_host": "localhost"}, **values)
    assert "is not sent there" in moved["error"]


@embedded_only
async def test_as_with_javamail_a_server_that_offers_no_login_gets_none(stack):
    values = {"alarm_0_host": "127.0.0.1", "alarm_0_username": mail_server.USER, "alarm_0_password": "unasked"}
    mail = node("n", "customMailTask", customMailTo="ops@example.com", customMailContent="Done")
    with mail_server.MailServer(tls=None, login=False) as relay:
        run = await play(stack, mail, alarm_0_properties={"mail.smtp.port": relay.port}, **values)
        assert (run["error"], len(relay.received)) == (None, 1)


@embedded_only
async def test_omitted_chat_fields_come_from_parameters(stack, service):
    service.answer(text='{"errcode": 0}')
    values = {"customDingTalkUrl": secret(service.url), "customDingTalkSecret": secret("SEC-1")}
    await play(stack, node("n", "customDingTalkTask"), customDingTalkContent="Done", **values)
    [request] = service.requests
    assert json.loads(request.body)["markdown"]["text"] == "Done" and "sign" in request.query


@embedded_only
async def test_a_script_runs_a_snippet_and_never_a_value(stack, tmp_path):
    mark = tmp_path / "mark"
    await stack.put(
        "snippets/code", {"text": f'false\nprintf "$token,$other" > {mark}; env | grep -c ^spar.= >> {mark} || :'}
    )
    values = {"code": {"type": "snippet", "value": "code"}, "token": secret("t-1"), "spare": secret("unused-1")}
    for changed in ({}, {"code": "true"}):
        run = await play(stack, script("n", "${code}"), given={"code": f"touch {mark}"}, **values | changed)
        assert "never run" in run["error"] and not mark.exists()
    assert (await play(stack, script("n", "${code}", other="${execution.id == null}"), **values))["error"] is None
    assert mark.read_text() == "t-1,false0\n"
    assert (await play(stack, script("n", "${code}"), code=f"rm {mark}"))["error"] is None and not mark.exists()
    assert (await play(stack, script("n", "import os"), shell_language=".py"))["error"] is None


@embedded_only
@pytest.mark.timeout(180)
async def test_w14_a_groovy_path_runs_that_file(stack, tmp_path):
    require("groovy")
    (tmp_path / "a.groovy").write_text("execution.setVariable('seen', [execution.id, execution.tenantId])")
    run = await play(stack, script("n", str(tmp_path / "a.groovy"), "groovy"))
    assert run["variables"] == {"seen": [run["id"], "default"]}
