import datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonflow.engine.bpmn import read_plan
from batonflow.engine.bpmn.attemper.sql_text import as_literal
from batonflow.engine.sql import check_sql
from batonflow.engine.sql.binding import look_up, render, with_names
from batonflow.engine.sql.conversion import ColumnType, column_type, convert
from batonflow.engine.sql.dialects import MSSQL, MYSQL, ORACLE, POSTGRESQL, SQLITE
from batonflow.engine.sql.statements import split_statements
from batonflow.engine.sql.targets import find_targets
from batonflow.schemas.definitions import Bundle
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.sql import SqlInputs
from batonflow.services.definitions.references import compile_flows
from tests.support.diagrams import chain, task


def rendered(text, dialect, sizes=(), **scope):
    return [render(with_names(found, scope, dialect), sizes, dialect) for found in split_statements(text, dialect)]


@pytest.mark.parametrize(
    ("dialect", "statements"),
    [
        (POSTGRESQL, ["select ';' -- a;b\r\n, 2", "DO $$ begin null; end $$", "select $t$ ; $$ $t$, E'\\';'"]),
        (POSTGRESQL, ["select 'c:\\'", "select 1 /* /* ; */ ; */", 'select 1 as "a;b"']),
        (POSTGRESQL, ["create function f() returns int begin atomic select 1; end", "select f()"]),
        (MYSQL, ["select 'a\\';', \"b;\", 5--1", "select 1 # a;\n, `c;`", "/*!50000 set @a = 1 */"]),
        (MYSQL, ["create procedure p() begin if 1 then select 1; end if; select case when 1 then 2 end; end", "do 1"]),
        (SQLITE, ["create trigger a after insert on t begin select 1; select 2; end", "select [a;b]"]),
        (ORACLE, ["select q'[it's; :x]' from dual", "begin a; b; end;"]),
    ],
)
def test_statements_split_only_at_their_true_ends(dialect, statements):
    assert rendered("\ufeff" + ";\r\n".join(statements), dialect) == statements


def test_a_block_runs_to_its_dialects_end_line():
    assert rendered("begin a; end;\r\n/\r\nselect 1 from dual", ORACLE) == ["begin a; end;", "select 1 from dual"]
    assert rendered("declare @a int; select @a\nGO\nselect 2", MSSQL) == ["declare @a int; select @a", "select 2"]


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("select '? :no', :a::int, $$ :no $$ -- :no", "select '? :no', $1::int, $$ :no $$ -- :no"),
        ("select arr[1:n], arr[f(1):n], arr[:n]", "select arr[1:n], arr[f(1):n], arr[$1]"),
        ("call p(:a, :select, :金额)", "call p($1, $2, $3)"),
        ("explain select :run.business_date", "explain select $1"),
        ("select IFNULL(a,1) LIMIT  :n", "select IFNULL(a,1) LIMIT  $1"),
        ("select a IN ( :x ), a not in :y, min(:z)", "select a = any($1), a <> all($2), min($3)"),
        ("select '{{1,2},{3,4}}', j ? 'k'", "select '{{1,2},{3,4}}', j ? 'k'"),
    ],
)
def test_only_parameters_change(written, sent):
    assert rendered(written, POSTGRESQL) == [sent]


@given(st.text(st.sampled_from(list("ab;:'\"-/*\n\r ?%İ清{#")), max_size=20))
def test_any_literal_is_left_alone(text):
    literal = "'" + text.replace("'", "''") + "'"
    for dialect, marker in ((POSTGRESQL, "$1"), (SQLITE, "?"), (ORACLE, ":1")):
        assert rendered(f"select {literal}, :a; select 2", dialect) == [f"select {literal}, {marker}", "select 2"]


@given(st.text(st.sampled_from([*"a1;:'\"`[]()-/*\n $#{}\\"]), max_size=16))
def test_any_text_is_accepted_or_refused_with_a_message(text):
    try:
        check_sql("select " + text)
    except BadInput as refusal:
        assert "line" in str(refusal)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("select 1;\nselect '${operator}'", r"line 2.*Write :name"),
        ("select '；' as a -- ，\n；", "line 2.*fullwidth semicolon"),
        ("select\u00a01", "no-break space"),
        (" ; -- nothing\n", "no statement"),
        ("select 1;\nselect 'open", "line 2.*never closed"),
        ("insert into t values (1); commit; select 1", "ends a transaction"),
        ("select * from t_{{a b}}", "without a variable's name"),
    ],
)
def test_publishing_refuses(text, message):
    with pytest.raises(BadInput, match=message):
        check_sql(text)


def published(text):
    xml = chain(task("load", "sql", {"connection": "books", "sql": text}))
    assert "load" in read_plan(xml).nodes  # a version that is already stored still loads
    return [str(problem) for problem in compile_flows(Bundle(flows={"job": xml}))[1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("truncate t; copy t from stdin; select 1", "line 1 of the SQL copies from STDIN"),
        ("copy t from stdin;\n  1\n  \\.", "is not indented"),
        ("copy (select 1) to stdout", "set the `file` input"),
        ("select 1;\n\\copy t from 'a.csv' csv", "line 2 of the SQL has \\copy"),
        ("\\set day 20270104\nselect :day", "has \\set, which only psql knows"),
        ("do $$ begin\n  delete from t where id = :n; end $$", "line 2 of the SQL has :n inside a DO block"),
        ("do $$ begin truncate t_{{day}}; end $$", "has {{day}} inside a DO block"),
        ("truncate t;\nLOAD DATA LOCAL INFILE 'a.csv' INTO TABLE t escaped by '\\\\'", "has LOAD DATA LOCAL"),
        ("source schema.sql", "has SOURCE"),
    ],
)
def test_publishing_refuses_what_needs_the_databases_own_client(text, cause):
    [problem] = published(text)
    assert cause in problem and "load" in problem


@pytest.mark.parametrize(
    "text",
    [
        "copy t from stdin;\n1;\nload data local\n\\.",
        "copy t from '/srv/stdin'",
        "load data infile '/srv/a.csv' into table t",
        "do $$ declare a int[]; source int; begin source := 1; a := a[:source]; raise notice ':n'; end $$",
        "do $$\nif a :b\n$$ language plpython3u",
        "delimiter $$\ncreate procedure p() begin select 'it\\'s'; end$$\ndelimiter ;\ncall p(:a)",
    ],
)
def test_publishing_accepts_what_only_looks_like_that(text):
    assert published(text) == []


@pytest.mark.parametrize(
    "text", ["select 'c:\\'", "select 'it\\'s'", "select $$it's$$", "select $${1}$$", "select [a'b]"]
)
def test_publishing_assumes_no_dialect(text):
    assert check_sql(text) is None


def test_a_begin_and_commit_around_everything_are_dropped_unless_there_is_no_transaction():
    assert rendered("BEGIN; delete from t; COMMIT;", POSTGRESQL) == ["delete from t"]
    with pytest.raises(BadInput, match="transaction"):
        split_statements("BEGIN; delete from t; COMMIT;", POSTGRESQL, autocommit=True)


def test_computed_names_are_folded_and_quoted():
    sent = rendered('select {{c}} from S.Trade_{{d}}, "T{{c}}"', POSTGRESQL, c="True", d="2025-09-30")
    assert sent == ['select "true" from S."trade_20250930", "TTrue"']


@pytest.mark.parametrize("value", ["a b", 'a"', "a`", "a.b", "", None, True, -1, ["a"], "a\n", "x" * 64])
def test_a_computed_name_takes_nothing_but_a_name(value):
    with pytest.raises(BadInput, match="name"):
        rendered("select * from t_{{day}}", POSTGRESQL, day=value)


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("-- why\n( SELECT ';' ); select 2;", True),
        ("with a as (select replace(x, 'a', 'b') from t) select * from a", True),
        ("select $$; drop$$", True),
        ("with a as (delete from t returning 1) select * from a", False),
        ("with a as (select 1) insert into t select * from a", False),
        ("select 1; update t set a = 1", False),
        ("call p()", False),
    ],
)
def test_only_queries_are_safe_to_repeat(text, safe):
    assert SqlInputs(connection="db", sql=text).safe_to_repeat() is safe
    assert not SqlInputs(connection="db", sql=text, writes=True).safe_to_repeat()


def test_secret_names_are_the_parameters():
    assert SqlInputs(connection="db", sql="select :key::text, :key, :a.b").secret_names() == ["key", "a"]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("insert into t (a, b) values (:x, :y + 1), (1, :z)", {0: "a", 2: "b"}),
        ("replace into t values (1, :x)", {0: 1}),
        ("insert into t (a) select :x from u where :y < b", {0: "a", 1: "b"}),
        ("update t set a = :x where t.b in (:y) and c between :p and :q", {0: "a", 1: "b", 2: "c", 3: "c"}),
    ],
)
@pytest.mark.parametrize("dialect", [MYSQL, SQLITE])
def test_parameters_find_their_columns(text, columns, dialect):
    [statement] = split_statements(text, dialect)
    assert {position: target.column for position, target in find_targets(statement, dialect).items()} == columns


@pytest.mark.parametrize("value", [20250930, "20250930", "2025-09-30", " 2025/9/30 ", "2025-09-30T00:00:00"])
def test_dates_as_people_type_them(value):
    assert convert(value, ColumnType("date")) == datetime.date(2025, 9, 30)


@pytest.mark.parametrize(
    ("value", "declared"),
    [
        (Decimal("1.9"), "int"),
        ("1_000", "int"),
        ("1e999999999", "int"),
        ("", "numeric"),
        ("1.234", "decimal(10,2)"),
        ("1.234", "double(10,2)"),
        (150, "numeric(5,-2)"),
        (20250231, "date"),
        ("09/10/2025", "date"),
        (1701011200, "timestamp"),
        ("2025-09-30 10:00", "date"),
        ("2025-09-30T10:00+08:00", "timestamp"),
        (2, "boolean"),
    ],
)
def test_a_value_that_would_not_arrive_whole_is_refused(value, declared):
    with pytest.raises(BadInput):
        convert(value, column_type(declared))


def test_a_position_of_any_length_is_only_a_missing_value():
    with pytest.raises(BadInput, match=r"^there is no value for items\.9{194}\.\.\."):
        look_up("items." + "9" * 5000, {"items": [1]})


def test_a_long_text_that_is_almost_a_number_is_refused_without_backtracking():
    text = "1" * 1_000_000 + "x"
    with pytest.raises(BadInput, match="a number"):
        convert(text, ColumnType("decimal"))
    with pytest.raises(BadInput, match="only values"):
        as_literal(text)
