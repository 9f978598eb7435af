"""The SQL node: scripts written for psql and mysql, procedures, and what a database says on the way."""

import asyncio
import csv
import re
import subprocess
from urllib.parse import urlsplit

import pytest

from batonflow.connectors.base import OutcomeLost
from batonflow.schemas.connections import Connection
from tests.support import databases
from tests.support.databases import HOSTILE, cancelled, on, servers
from tests.support.programs import require
from tests.support.tasks import logged

db = databases.db

SCRIPTS = {
    "postgresql": r"""\set ON_ERROR_STOP on
\echo loading; it's quick
set client_min_messages = warning;
begin;
create table event (begin int, "end;" text, a$b$ text); -- it's; a comment
create table audit (n int);
create rule twice as on update to event do also (insert into audit values (1); insert into audit values (2));
/* outer /* inner; */ still; */ insert into event values (1, E'a\';b', 'c:\'), (2, $x$ $$; $x$, U&'d\0061;');
update event set a$b$ = '{# ;' where begin = 1 \g
create function pick(begin int) returns int language sql
begin atomic
  select case when $1 > 0 then 1 else 0 end;
  select 2;
end;
create function noted() returns trigger language plpgsql as $$
declare list int[] := array[1, 2]; n int := 1;
begin
  insert into audit values (cardinality(list[:n])); -- not :a parameter
  return new;
end $$;
create trigger noted after insert on event for each row execute function noted();
copy event (begin, "end;") from stdin; -- data follows
3	it's; :x -- "
4	\N
5	；　/*
\.
copy event from stdin with (format csv, header);
begin,end,ab
6,"a;
b",
\.
insert into audit select pick(1);
commit;
""",
    "mysql": r"""--no space before this comment; it's fine
create table event (begin int, `end;` text, n int); # it's; a comment
create table audit (n int)\g
insert into event values (1, 'a\';b', 5--1), (2, "c;""d", /* ; /* */ 2), (3, '{# ;', /*!50000 3 + */ 1);
DELIMITER //
drop procedure if exists note; create procedure note(x int)
work: begin
  declare end_ int default 0;
  declare continue handler for sqlexception begin end;
  repeat set end_ = end_ + 1; until end_ > 1 end repeat;
  select begin into @begin from event limit 1;
  insert into audit select case when x > 0 then x else length('//') end;
end work; call note(7) //
create trigger noted after insert on event for each row
  if new.n > 0 then call note(new.n); insert into audit values (-1); end if//
delimiter $$
create function twice(x int) returns int deterministic return x * 2$$
create trigger kept before update on event for each row set new.n = old.n;$$
begin not atomic call note(0); call note(twice(4)); end$$
DELIMITER ;
insert into event values (4, 'x', 9);
""",
}


def client(kind, url, script=None):
    """Feed a script to the database's own client or, with none, dump the database."""
    parts = urlsplit(url)
    if kind == "postgresql":
        command = [require("psql"), "-Xq", url] if script else [require("pg_dump"), url]
    else:
        command = [require("mariadb" if script else "mariadb-dump"), "--no-defaults", "-uroot", f"-h{parts.hostname}"]
        command += [f"-P{parts.port}", "--default-character-set=utf8mb4", parts.path[1:]]
        command += [] if script else ["--routines", "--skip-comments"]
    done = subprocess.run(command, input=script, capture_output=True, encoding="utf-8")
    assert not done.returncode, done.stderr
    return done.stdout


def contents(kind, url):
    """Less a dump's random key, and the session settings that MariaDB keeps with each routine."""
    return re.sub(r"(?m)^(?:\\\w*restrict|/\*!50003 SET).*", "", client(kind, url))


@servers
async def test_a_script_does_what_it_does_in_the_databases_own_client(db, kind, request):
    server = request.getfixturevalue("postgres" if kind == "postgresql" else "mariadb")
    theirs, ours, windows, restored = (server.create_database() for _ in range(4))
    client(kind, theirs, SCRIPTS[kind])
    expected = contents(kind, theirs)
    assert "audit" in expected

    await db.run(SCRIPTS[kind], via=Connection(url=ours))
    assert contents(kind, ours) == expected
    await db.run("\ufeff" + SCRIPTS[kind].replace("\n", "\r\n"), via=Connection(url=windows))
    assert contents(kind, windows).replace("\\r", "") == expected
    await db.run(client(kind, theirs), via=Connection(url=restored))
    assert contents(kind, restored) == expected


@on("postgresql")
async def test_copy_loads_the_lines_after_it_or_nothing(db):
    assert await db.run("truncate t; copy t (id, note) from stdin;\n1\t清算\n2\t\\N\n\\.") == 2
    await db.fails("line 2", "truncate t; copy t (id) from stdin;\n3\nx\n\\.\n")
    await db.fails("must be the data", "truncate t; copy t from stdin; select 1")
    assert await db.run("copy t from stdin;\n\\.") == 0
    assert await db.run("select id, note from t") == [{"id": 1, "note": "清算"}, {"id": 2, "note": None}]


@on("postgresql")
async def test_where_postgresql_binds_a_value_and_where_it_cannot(db):
    block = "do $$ begin insert into t (id, note) values (1, {}); end $$"
    await db.fails(":note inside a DO block", block.format(":note"), {"note": 1})
    setting = "select set_config('my.note', :note, true);"
    await db.run(setting + block.format("current_setting('my.note')"), {"note": HOSTILE})
    assert await db.value("select id from t where note = :'note'", {"note": HOSTILE}) == 1
    for statement in ("set my.a = :n", "create view v as select :n", "alter table t add check (id > :n)"):
        await db.fails("binds :name only where", statement, {"n": 1})


@on("sqlite")
async def test_sqlite_rebuilds_a_table_without_cascading(db):
    await db.run("""create table child (id references t on delete cascade);
        insert into t (id) values (1); insert into child values (1)""")
    await db.fails("only before the node's first", "select 1; pragma foreign_keys = off; drop table t")
    await db.run("""PRAGMA foreign_keys=OFF; BEGIN TRANSACTION;
        create table u (id int primary key); insert into u select id from t; drop table t; alter table u rename to t;
        COMMIT; PRAGMA foreign_keys=ON;""")
    assert await db.value("select count(*) from child") == 1


@on("mysql")
async def test_the_last_of_a_procedures_results_is_the_nodes(db):
    await db.run("""create procedure p(x int) begin
        select 'a note' as note, seq as note from seq_1_to_50; select 'another'; select 42 as total;
        insert into t (id) values (x);
    end""")
    task = db.task("call p(1)", shape="value", set_variables=True)
    assert await db.connector.run(task) == 42
    assert task.outputs == {"total": 42}
    assert await db.run("call p(2)", limit=1) == [{"total": 42}]
    assert await db.run("call p(3)", file="r.csv") == 1
    assert [path.name for path in db.folder.iterdir()] == ["r.csv"]
    assert list(csv.reader((db.folder / "r.csv").read_text().splitlines())) == [["total"], ["42"]]
    assert await db.run("call p(4); delete from t where id = 4") == 1
    await db.run("call p(:1)", rows=[5, 6])
    await db.fails("Duplicate", "call p(1)")
    assert await db.value("select group_concat(id order by id) from t") == "1,2,3,5,6"


@on("mysql")
@pytest.mark.parametrize(
    ("body", "options", "kept"),
    [
        ("insert into t (id) values (1); commit;", {}, 1),
        ("insert into t (id) values (1); create table u (a int);", {}, 1),
        ("insert into t (id) values (1);", {"autocommit": True}, 1),
        ("insert into t (id) values (1);", {}, 0),
        ("start transaction; insert into t (id) values (1); rollback;", {}, 0),
    ],
)
async def test_a_mysql_procedure_that_commits_and_then_fails_is_in_doubt(db, body, options, kept):
    await db.run(f"create procedure p() begin {body} signal sqlstate '45000' set message_text = 'no funds'; end")
    if kept:
        with pytest.raises(OutcomeLost, match=r"no funds.*Earlier work"):
            await db.run("call p()", **options)
    else:
        await db.fails("no funds", "call p()", **options)
    assert await db.value("select count(*) from t") == kept


@on("postgresql")
async def test_a_postgresql_procedure_that_commits_and_then_fails_is_in_doubt(db):
    await db.run("""create type side as enum ('buy'); create procedure p(s side, early bool) language plpgsql as $$
        begin insert into t (id) values (1); if early then commit; end if; raise 'no funds'; end $$""")
    await db.fails("no funds", "call p(:s, false)", {"s": "buy"}, autocommit=True)
    with pytest.raises(OutcomeLost, match=r"no funds.*Earlier work"):
        await db.run("call p(:s, true)", {"s": "buy"}, autocommit=True)
    assert await db.value("select count(*) from t") == 1


@on("mysql")
async def test_a_failure_after_a_write_with_no_transactions_is_in_doubt(db):
    await db.run("create table old (id int primary key) engine = MyISAM")
    with pytest.raises(OutcomeLost, match="Earlier work"):
        await db.run("insert into old values (1); insert into old values (1)")


@on("mysql")
@pytest.mark.parametrize("table", ["old", "feeds_old"])
async def test_a_stop_after_a_write_with_no_transactions_is_in_doubt(db, mariadb, table):
    await db.run("""create table old (id int) engine = MyISAM; create table feeds_old (id int);
        create trigger copy after insert on feeds_old for each row insert into old values (new.id)""")

    async def sleeping():
        while not mariadb.sql("select 1 from information_schema.processlist where info = 'do sleep(60)'"):
            await asyncio.sleep(0.01)

    task = db.task(f"insert into {table} values (1); do sleep(60)")
    await cancelled(db, task, sleeping())
    assert task.in_doubt
    assert await db.value("select count(*) from old") == 1


@on("postgresql")
async def test_notices_reach_the_log_as_they_come(db):
    task = db.task("do $$ begin raise notice 'step %', 1; raise warning 'low' using hint = 'top up'; end $$")
    await db.connector.run(task)
    assert logged(task) == "NOTICE: step 1\nWARNING: low\nHINT: top up\n"

    failing = db.task("do $$ begin raise notice 'before'; raise 'stop'; end $$")
    with pytest.raises(Exception, match="stop"):
        await db.connector.run(failing)
    slow = db.task("do $$ begin raise notice 'working'; perform pg_sleep(600); end $$")

    async def heard():
        while not logged(slow):
            await asyncio.sleep(0.01)

    await cancelled(db, slow, heard())
    assert (logged(failing), logged(slow)) == ("NOTICE: before\n", "NOTICE: working\n")


@on("mysql")
async def test_warnings_reach_the_nodes_log_and_not_the_servers(db, caplog):
    await db.run("create procedure p() begin select 1; signal sqlstate '01000' set message_text = 'low'; end")
    for sql, rows, expected in (
        ("drop table if exists ghost; select 1", None, "Note 1051: Unknown table"),
        ("select 1 / 0", None, "Warning 1365: Division by 0"),
        ("call p()", None, "Warning 1642: low"),
        ("insert ignore into t (id) values (:1)", [7, 7], "Warning 1062: Duplicate entry '7'"),
        ("update ignore t set note = repeat('x', :1)", [999], "Warning 1265: Data truncated"),
    ):
        task = db.task(sql, rows=rows)
        await db.connector.run(task)
        assert logged(task).startswith(expected) and logged(task).count("\n") == 1
    assert not [record for record in caplog.records if record.name.startswith("asyncmy")]


@servers
async def test_ssl_in_a_url_is_true_or_false(db):
    for off in ("False", "0", "no", "OFF"):
        assert await db.value("select 1", via=Connection(url=f"{db.connection.url}?ssl={off}")) == 1
    for asked in ("True", "1"):  # the server has no certificate
        await db.fails("(?i)ssl|tls", "select 1", via=Connection(url=f"{db.connection.url}?ssl={asked}"))
    for unclear in ("ssl=maybe", "ssl=", "ssl"):
        await db.fails("must be true or false", "select 1", via=Connection(url=f"{db.connection.url}?{unclear}"))
    both = Connection(url=f"{db.connection.url}?ssl=false", ca_certificate="text")
    await db.fails("Remove one", "select 1", via=both)
