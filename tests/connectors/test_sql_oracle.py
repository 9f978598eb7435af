"""The SQL node on Oracle. No server can be had, so these tests see only what the driver is asked to do."""

import datetime
from decimal import Decimal
from types import SimpleNamespace

import pytest

from batonflow.connectors.base import OutcomeLost
from tests.support.databases import Database
from tests.support.servers import HOST

oracledb = pytest.importorskip("oracledb")

MOMENT = datetime.datetime(2025, 9, 30, 15)


class Link:
    """In place of a connection. `objects` and `columns` are the catalogue, and `results` answers other statements."""

    def __init__(self):
        self.objects = {"T": ("OPS", "TABLE", None, None, None)}
        self.columns = {}
        self.results = {}
        self.failing = []
        self.settings = []
        self.sent = []

    def cursor(self):
        return Cursor(self)

    def commit(self): ...
    def rollback(self): ...
    def cancel(self): ...
    def close(self): ...


class Cursor:
    def __init__(self, link, columns=None, rows=(), implicit=(), warning=None):
        self.link, self.rows, self.implicit, self.warning = link, list(rows), implicit, warning
        self.description = columns and [SimpleNamespace(name=name, type=type) for name, type in columns.items()]
        self.types, self.rowfactory, self.rowcount = (), None, 1

    def setinputsizes(self, *types):
        self.types = types

    def execute(self, sql, values=()):
        link = self.link
        if "all_objects" in sql:
            self.rows = [link.objects[values[0]]] if values[0] in link.objects else []
        elif "all_tab_columns" in sql or "all_arguments" in sql:
            self.rows = link.columns[tuple(filter(None, values))]
        elif any(map(sql.startswith, link.failing)):
            raise oracledb.DatabaseError(SimpleNamespace(code=20001, is_session_dead=False))
        elif "alter session" in sql or "set transaction" in sql or "savepoint" in sql:
            link.settings.append(sql)
        else:
            link.sent.append((sql, list(values), self.types))
            self.__init__(link, **next((found for start, found in link.results.items() if sql.startswith(start)), {}))
        return self

    executemany = execute

    def fetchall(self):
        return self.rows

    def fetchmany(self, count):
        return [self.rowfactory(*row) if self.rowfactory else row for row in self.rows]

    def getimplicitresults(self):
        return [Cursor(self.link, **result) for result in self.implicit]

    def close(self): ...


@pytest.fixture
def link(monkeypatch):
    link = Link()
    monkeypatch.setattr(oracledb, "connect", lambda **options: link)
    return link


@pytest.fixture
async def db(link, tmp_path):
    database = Database(f"oracle://batch@{HOST}/books", tmp_path)
    yield database
    await database.connector.close()


@pytest.mark.parametrize(
    ("declared", "value", "argument", "bound_as"),
    [
        ("DATE", "2025-09-30T15:00:00", MOMENT, "DATE"),
        ("TIMESTAMP(6)", "2025-09-30T15:00:00.123456", MOMENT.replace(microsecond=123456), "TIMESTAMP"),
        ("RAW", "AQI=", b"\x01\x02", None),
        ("FLOAT", "0.12345678901234567890123", Decimal("0.12345678901234567890123"), None),
        ("BINARY_DOUBLE", "1e300", 1e300, "BINARY_DOUBLE"),
        ("CHAR", 600519, "600519", "CHAR"),
        ("NVARCHAR2", "清算", "清算", "NVARCHAR"),
        ("NCLOB", "清算", "清算", "LONG_NVARCHAR"),
    ],
)
async def test_a_value_is_bound_with_its_columns_type(db, link, declared, value, argument, bound_as):
    link.columns["OPS", "T"] = [("c", declared, None, None)]
    await db.run("insert into t values (:v)", {"v": value})
    types = (getattr(oracledb, f"DB_TYPE_{bound_as}"),) if bound_as else ()
    assert link.sent == [("insert into t values (:1)", [argument], types)]


async def test_a_date_takes_a_fraction_only_in_a_comparison(db, link):
    link.columns["OPS", "T"] = [("c", "DATE", None, None)]
    await db.fails("at most 0 decimal places", "update t set c = :v", {"v": "2025-09-30T15:00:00.5"})
    await db.run("delete from t where c < :1", rows=["20250930", "2025-09-30T15:00:00.5", None])
    assert link.sent[0][2] == (oracledb.DB_TYPE_TIMESTAMP,)


async def test_an_offset_goes_in_and_comes_out(db, link):
    at, form = "2027-01-04T00:30:00.250000+08:00", "'YYYY-MM-DD\"T\"HH24:MI:SS.FF6TZH:TZM'"
    link.columns["OPS", "T"] = [("at", "TIMESTAMP(6) WITH TIME ZONE", 6, None)]
    link.results["select at"] = {"columns": {"AT": oracledb.DB_TYPE_TIMESTAMP_TZ, "N": oracledb.DB_TYPE_VARCHAR}}
    link.results["select to_char"] = {"columns": {"AT": None, "N": None}, "rows": [[at, "x"], [None, "y"]]}
    found = await db.run("select at, ' :1' n from t where at = :at", {"at": at})
    assert found == [{"AT": at, "N": "x"}, {"AT": None, "N": "y"}]
    query = f"select at, ' :1' n from t where at = to_timestamp_tz(:1, {form})"
    assert link.sent[-1] == (f'select to_char("AT", {form}) "AT", "N" from ({query}\n)', [at], ())


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("call p(1, :day)", "call p(1, :1)"),
        ("begin pkg.post(day => :day); end;", "begin pkg.post(day => :1); end;"),
        ("exec alias(1, :day)", "begin alias(1, :1)\n; end;"),
    ],
)
async def test_a_procedure_gets_a_date_and_not_text(db, link, sql, expected):
    link.objects |= {
        "P": ("OPS", "PROCEDURE", None, None, None),
        "PKG": ("OPS", "PACKAGE", None, None, None),
        "ALIAS": ("PUBLIC", "SYNONYM", "OPS", "P", None),
    }
    link.columns["OPS", "P"] = [("n", "NUMBER", None, None), ("day", "DATE", None, None)]
    link.columns["OPS", "POST", "PKG"] = link.columns["OPS", "P"]
    await db.run(sql, {"day": "2025-09-30T15:00"})
    assert link.sent == [(expected, [MOMENT], (oracledb.DB_TYPE_DATE,))]


async def test_no_type_is_guessed_where_overloads_differ(db, link):
    link.objects["PKG"] = ("OPS", "PACKAGE", None, None, None)
    first, second = [("day", "DATE"), ("id", "NUMBER")], [("day", "DATE"), ("code", "VARCHAR2")]
    link.columns["OPS", "P", "PKG"] = [(*one, None, n) for n, form in enumerate([first, second]) for one in form]
    await db.run("call pkg.p(:day, :code)", {"day": "2025-09-30T15:00", "code": "007"})
    assert link.sent[0][1] == [MOMENT, "007"]


async def test_a_synonyms_columns_are_its_tables(db, link):
    link.objects["S"] = ("PUBLIC", "SYNONYM", "OPS", "T", None)
    link.columns["OPS", "T"] = [("amount", "NUMBER", Decimal(2), None)]
    await db.fails("at most 2 decimal places", "update s set amount = :v", {"v": "1.005"})


async def test_the_sessions_formats_are_set_and_a_literal_they_would_misread_is_refused(db, link):
    await db.fails("DD-MON-RR", "select 1 from t where day = '30-SEP-25'")
    assert "nls_date_format = 'YYYY-MM-DD HH24:MI:SS'" in link.settings[0]
    assert link.settings[1:] == ["set transaction read only"]
    assert await db.run("delete from t where day = to_date('30-SEP-25', 'DD-MON-RR') -- '30-SEP-25'") == 1


async def test_a_procedures_last_rows_are_the_result(db, link):
    note, total = {"columns": {"NOTE": None}, "rows": [["hi"]]}, {"columns": {"TOTAL": None}, "rows": [[42]]}
    link.results["call"] = {"implicit": [note, total]}
    assert await db.run("call p()") == [{"TOTAL": 42}]


async def test_a_procedure_that_committed_before_it_failed_leaves_doubt(db, link):
    link.failing = ["call"]
    await db.fails("20001", "call p()")
    link.failing.append("rollback to savepoint")
    with pytest.raises(OutcomeLost, match="Earlier work"):
        await db.run("call p()")


async def test_a_routine_that_does_not_compile_fails_the_node(db, link):
    link.results["create"] = {"warning": SimpleNamespace(full_code="DPY-7000")}
    await db.fails("does not compile", "create procedure p as begin nul; end;")
