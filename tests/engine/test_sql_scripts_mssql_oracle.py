"""How SQL Server's and Oracle's scripts are split, and how their parameters' types are found."""

import pytest

from batonflow.engine.sql.binding import render
from batonflow.engine.sql.blocks import block_targets
from batonflow.engine.sql.dialects import MSSQL, ORACLE
from batonflow.engine.sql.statements import split_statements
from batonflow.schemas.errors import BadInput


def sent(text):
    return [render(statement, [], MSSQL) for statement in split_statements(text, MSSQL)]


@pytest.mark.parametrize(
    "batches",
    [
        ["USE [books]", "SET ANSI_NULLS ON", "ALTER PROCEDURE p AS\r\nupdate t set a = 1; select 1;"],
        ["create or alter proc p as select 1; select 2;", "exec p"],
        ["set nocount on\ndeclare @a int = 1;\nselect @a;"],
        ["truncate table t\nif @@error = 0 begin print 'a'; print 'b'; end; else print 'c';"],
        ["again: delete top (9) from t; if @@rowcount > 0 goto again;"],
        ["select '\nGO\n' /*\nGO\n*/ as [\nGO\n]", "select 2"],
        ["BEGIN TRANSACTION\nSET ARITHABORT ON\nCOMMIT\nBEGIN TRANSACTION", "alter table t add b int", "COMMIT"],
    ],
)
@pytest.mark.parametrize("go", ["\nGO\n", "\r\n  go  -- next\r\n", "\nGo;\n\nGO\n"])
def test_a_batch_with_variables_or_control_flow_is_sent_whole(batches, go):
    assert sent("\ufeff" + go.join(batches) + go) == batches


def test_plain_statements_are_sent_one_by_one():
    assert sent("drop table if exists t; ;with c as (select 1 a) select case when a = 1 then 1 else 0 end from c") == [
        "drop table if exists t",
        "with c as (select 1 a) select case when a = 1 then 1 else 0 end from c",
    ]
    assert sent("begin tran; delete t; delete u; commit;") == ["delete t", "delete u"]


def test_a_scripts_own_transaction_keeps_both_its_ends():
    assert sent("begin tran; declare @a int; commit;") == ["begin tran", "declare @a int; commit;"]
    assert sent("set nocount on; begin tran; delete t; commit") == [
        "set nocount on",
        "begin tran",
        "delete t",
        "commit",
    ]


def test_go_with_a_count_repeats_its_batch():
    statements = split_statements("delete t;\ndelete u\nGO 2\ndelete v", MSSQL)
    assert [statement.line for statement in statements] == [1, 2, 1, 2, 4]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("select 1\ngo 0", "count from 1"),
        (":setvar db books\nselect 1", "sqlcmd"),
        ("delete t; rollback", "node's job"),
    ],
)
def test_what_cannot_run_is_named(text, cause):
    with pytest.raises(BadInput, match=cause):
        sent(text)


def test_a_select_followed_by_ddl_is_no_query():
    assert not split_statements("select 1\ntruncate table t", MSSQL)[0].is_query


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        (
            MSSQL,
            "exec @r = dbo.[p q] 'a,b', :a, -1, @Day = :b output",
            {0: ("dbo", "p q", 1), 1: ("dbo", "p q", "day")},
        ),
        (MSSQL, "declare @a int = :a; insert into #t (x) values (:b); select 1", {1: ("", "#t", "x")}),
        (MSSQL, "update old.dbo.t set x = :a where y in (:b)", {0: ("old.dbo", "t", "x"), 1: ("old.dbo", "t", "y")}),
        (MSSQL, "insert into ##t values (:a)", {0: ("", "##t", 0)}),
        (
            MSSQL,
            "merge t using (values (:a, :b)) s (k, v) on t.id = s.k when matched then update set x = s.v, y = :c "
            "when not matched then insert (id, z) values (s.k, :d);",
            {0: ("", "t", "id"), 1: ("", "t", "x"), 2: ("", "t", "y"), 3: ("", "t", "z")},
        ),
        (
            ORACLE,
            "merge into t using (select :a d from dual) s on (t.day = s.d) when matched then update set t.x = :b",
            {0: ("", "T", "day"), 1: ("", "T", "x")},
        ),
        (ORACLE, "call p(:day)", {0: ("", "P", 0)}),
        (
            ORACLE,
            "begin ops.pkg.p(f(1, :a), :b, at => :c); update t set x = :d; end;",
            {1: ("OPS.PKG", "P", 1), 2: ("OPS.PKG", "P", "at"), 3: ("", "T", "x")},
        ),
    ],
)
def test_targets_in_calls_blocks_and_merges(dialect, text, expected):
    [statement] = split_statements(text, dialect)
    targets = block_targets(statement, dialect)
    assert {position: (*target.tables[0], target.column) for position, target in targets.items()} == expected


def test_oracle_gets_no_list_of_more_than_a_thousand():
    def rendered(test, size):
        [statement] = split_statements(f"select 1 from t where {test}", ORACLE)
        return render(statement, [size], ORACLE).removeprefix("select 1 from t where ")

    first = ", ".join(f":{number}" for number in range(1, 1001))
    assert rendered("t.id in (:ids)", 1000) == f"t.id in ({first})"
    assert rendered("t.id in (:ids) and a = :a", 1001) == f"(t.id in ({first}) or t.id in (:1001)) and a = :1002"
    assert rendered("id not in (:ids)", 1001) == f"(id not in ({first}) and id not in (:1001))"
    assert rendered("a + id in (:ids)", 1001).startswith("a + id in (select :1 from dual union all select :2 from dual")
