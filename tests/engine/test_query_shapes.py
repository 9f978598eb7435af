"""Which queries answer by a value, and which values meet a condition."""

from decimal import Decimal

import pytest

from batonflow.engine.observations import observe_rows
from batonflow.engine.query_shapes import value_query
from batonflow.engine.sql.dialects import DIALECTS

BY_VALUE = [
    "-- any?\nSELECT COUNT(*) FROM t WHERE day = :run.business_date and id in :ids;",
    "select coalesce(sum(amount), 0) from t_{{day}}",
    "select count(*) - 3 as missing from (select day from t group by day having count(*) > 1) days",
    "select case when count(*) > 2 then 1 else 0 end from t",
    "select case when exists (select 1 from t where id = :id) then 1 else 0 end",
    "select (select count(*) from t where a = 'group by') from dual where 1 = 1",
    "with n as (select count(*) c from t) select c from n",
    "with a as (select count(*) c from t), b as (select * from a) select a.c - b.c from a cross join b",
    "select * from (select max(id) m from t) x",
    "select t.id from (select 1 one) x left join t on t.id = 5",
    "(select count(*) from t)",
    "select count(*) from a union all select count(*) from b",
    "select 1 from t; select count(*) from t",
    "select is_closed(:day)",
    "select own_aggregate(x) from t where a = 1",
    "select :ready",
]
BY_ROW = [
    "select 0 from t",
    "select note from t where id = (select max(id) from t)",
    "select count(*) from t having count(*) = 0",
    "select count(*) from t group by day",
    "select count(*) over () from t",
    "select 0 where (select count(*) from t) > 0",
    "with n as (select count(*) c from t) select c from n where c = 0",
    "with n as (select count(*) c from t) select id from t, n",
    "select (select count(*) from u) from t where id = 1",
    "select 0 from a union select 0 from b",
    "select count(*) from a except select count(*) from b",
    "select 'count(*)' from t -- count(*)",
]
OWN_SPELLINGS = [
    ("postgresql", "select count(*) filter (where a) > 0 from t", True),
    ("postgresql", "select count(*) filter (where a) over () from t", False),
    ("postgresql", "select bool_and(done), every(done) from t where day = :day::date", True),
    ("postgresql", "select exists (select from t)", True),
    ("postgresql", "select * from is_closed(:day)", True),
    ("postgresql", "select count(*) from t group by ()", True),
    ("postgresql", "values (0)", True),
    ("postgresql", "table t", False),
    ("mysql", "# any?\nselect bit_or(`done`) from t", True),
    ("mysql", "select if(count(1), 'Y', 'N') from t limit 1", True),
    ("sqlite", "select total(amount) from t", True),
    ("sqlite", "select max(a, b) from t", False),
    ("oracle", "select nvl(max(1), 0) from t where rownum = 1", True),
    ("oracle", "select pkg.ready(:day) from sys.dual", True),
    ("oracle", "select 0 from dual where exists (select 1 from t)", False),
    ("mssql", "select top 1 count_big(*) from [t] with (nolock)", True),
    ("mssql", "select n = count(*) from t", True),
    ("mssql", "select top 1 0 from t", False),
]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_query_answers_by_its_value_exactly_if_it_always_returns_a_row(dialect):
    assert [sql for sql in BY_VALUE + BY_ROW if value_query(sql, DIALECTS[dialect])] == BY_VALUE


@pytest.mark.parametrize(("dialect", "sql", "by_value"), OWN_SPELLINGS)
def test_each_databases_own_spellings_are_understood(dialect, sql, by_value):
    assert bool(value_query(sql, DIALECTS[dialect])) == by_value


def state(sql, *rows):
    named = [dict(enumerate(row)) for row in rows]
    return observe_rows(named, value_query(sql, DIALECTS["postgresql"])).state


def test_only_a_true_or_non_zero_value_is_met():
    for value in (0, Decimal("0.00"), False, None, "0", " 0.00", "", "N", "false", "f", []):
        assert state("select f(:x)", [value]) == "waiting", value
    for value in (1, -1, Decimal("0.01"), True, "1", "10", "Y", "TRUE"):
        assert state("select f(:x)", [value]) == "met", value
    assert state("select case when count(*) > 0 then 'ready' else 'late' end from t", ["late"]) == "error"
    assert state("select max(day) from t", ["2027-01-04"]) == "met"


def test_a_label_does_not_answer_and_every_count_of_a_union_must():
    assert state("select 20270104, current_date, count(*) from t", [20270104, "2027-01-04", 0]) == "waiting"
    both = "select count(*) from a union all select count(*) from b"
    assert [state(both, [1], [0]), state(both, [1], [2])] == ["waiting", "met"]
    fallback = "select 1 from a union all select 0"
    assert [state(fallback, [0]), state(fallback, [1], [0])] == ["waiting", "met"]
