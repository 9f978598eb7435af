"""The SQL node on SQL Server: the real driver, against a stand-in that records what it is sent."""

import asyncio
import base64
import datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batonflow.connectors.base import OutcomeLost, TaskFailed
from batonflow.schemas.connections import Connection
from batonflow.schemas.values import normalise
from tests.support.databases import HOSTILE, Database, cancelled
from tests.support.tasks import logged
from tests.support.tds_stand_in import HANG_UP, WAIT, SqlServer, done, error, printed, rows
from tests.support.tds_values import INTEGER, TEXT, read_literal

pytest.importorskip("pymssql")

COMMIT, ROLLBACK = "COMMIT TRAN", "ROLLBACK TRAN"
NOTE = rows({"note": TEXT, "step": INTEGER}, *[["working", step] for step in range(500)])


@pytest.fixture
def server():
    with SqlServer() as server:
        yield server


@pytest.fixture
async def db(server, tmp_path):
    database = Database(server.url, tmp_path)
    yield database
    await database.connector.close()


async def literal(db, server, declared, value, sql="insert into t (c) values (:v)"):
    """What takes the place of :v, when the column c has this type."""
    server.catalogue["[t]"] = {"c": declared}
    await db.run(sql, {"v": value})
    before, _, after = sql.partition(":v")
    return server.batches[-2].removeprefix(before).removesuffix(after)


async def test_a_percent_sign_is_sent_as_written(db, server):
    sql = "update t set note = 'fee 5% %s %(1)s', n = n %size % 2 where id = {} -- 100%"
    assert await db.run(sql.format(":id"), {"id": 7}) == await db.run(sql.format(7)) == 1
    assert server.batches == [sql.format(7), COMMIT] * 2


async def test_a_merge_ends_in_a_semicolon(db, server):
    merge = "merge t using u on t.id = u.id when matched then delete"
    await db.run(f"{merge}; {merge} -- last\nGO\ndeclare @a int; {merge};")
    assert server.batches == [f"{merge};", f"{merge} -- last\n;", f"declare @a int; {merge};", COMMIT]


async def test_a_procedure_is_read_to_its_end_and_its_last_rows_are_the_result(db, server):
    server.replies["exec p"] = [
        NOTE,
        done(3),
        printed("对账 done"),
        rows({"none": TEXT}),
        rows({"": INTEGER}, [42]),
        done(1),
    ]
    task = db.task("exec p", shape="value")
    assert await db.connector.run(task) == 42
    assert logged(task) == "对账 done\n"
    assert await db.run("exec p", file="out.csv") == 1
    assert (db.folder / "out.csv").read_text() == "column1\n42\n"


@pytest.mark.parametrize("before", [[], [NOTE], [done(1), NOTE, done(2), printed("hm"), NOTE]])
@pytest.mark.parametrize(
    "options", [{}, {"limit": 1}, {"shape": "value"}, {"sql": "exec p; delete t"}, {"sql": "exec p :1", "rows": [1, 2]}]
)
async def test_a_late_error_fails_the_node(db, server, before, options):
    server.replies["exec p"] = [*before, error("ledger does not balance"), NOTE]
    with pytest.raises((TaskFailed, OutcomeLost), match=r"ledger does not balance \(error 50000\)"):
        await db.run(**{"sql": "exec p"} | options)
    assert server.batches[1:] == [ROLLBACK]


async def test_a_late_error_with_no_transaction_leaves_doubt(db, server):
    server.replies["exec p"] = [done(1), error("too late")]
    with pytest.raises(OutcomeLost, match="Earlier work"):
        await db.run("exec p", autocommit=True)


async def test_a_procedure_that_committed_before_it_failed_leaves_doubt(db, server):
    server.replies["exec p"] = [error("too late")]
    await db.fails("too late", "exec p")
    server.replies["witness') is not null"] = [error("Work was kept")]
    with pytest.raises(OutcomeLost, match=r"too late.*Earlier work"):
        await db.run("exec p")


async def test_a_transaction_left_open_or_ended_is_no_success(db, server):
    server.replies["@@trancount > 1"] = [error("did not end it")]
    await db.fails("did not end it", "begin tran delete t")
    assert COMMIT not in server.batches
    server.replies["@@trancount > 1"] = [error("ended the node's", state=2)]
    with pytest.raises(OutcomeLost, match="ended the node's"):
        await db.run("exec p")


@pytest.mark.parametrize("reply", [[WAIT], [NOTE, WAIT]])
@pytest.mark.parametrize("options", [{}, {"sql": "update t set a = :1", "rows": [1, 2, 3]}])
async def test_a_stop_reaches_the_server_and_nothing_more_runs(db, server, reply, options):
    server.replies["update"] = reply
    task = db.task(**{"sql": "update t set a = 1"} | options)
    await cancelled(db, task, asyncio.to_thread(server.waiting.wait, 30))
    assert (server.stops, server.batches[1:], task.in_doubt) == (1, [ROLLBACK], False)


async def test_a_stop_while_rows_stream_in_is_confirmed(db, server):
    server.replies["exec p"] = [NOTE] * 200
    for delay in range(8):
        task = db.task("update t set a = :1 exec p", rows=[1] * 1000)
        await cancelled(db, task, asyncio.sleep(delay / 100))
        assert not task.in_doubt and COMMIT not in server.batches


async def test_only_a_link_lost_at_commit_leaves_doubt(db, server):
    server.replies["delete t"] = server.replies[COMMIT] = [HANG_UP]
    await db.fails("(?i)unexpected EOF|connection", "delete t")
    with pytest.raises(OutcomeLost, match="not known whether"):
        await db.run("delete u")


def decimals(digits, places):
    return st.integers(1 - 10**digits, 10**digits - 1).map(lambda whole: Decimal(f"{whole}e-{places}"))


OFFSETS = st.integers(-14 * 60, 14 * 60).map(lambda minutes: datetime.timezone(datetime.timedelta(minutes=minutes)))
VALUES = {
    "bigint(8,0)": st.integers(-(2**63), 2**63 - 1),
    "bit(1,0)": st.booleans(),
    "decimal(17,10)": decimals(38, 10),
    "money(8,4)": decimals(18, 4),
    "float(8,0)": st.floats(allow_nan=False, allow_infinity=False, allow_subnormal=False),
    "date(3,0)": st.dates(),
    "time(5,7)": st.times(),
    "datetime(8,3)": st.datetimes(datetime.datetime(1753, 1, 1)).map(
        lambda at: at.replace(microsecond=round(at.microsecond * 3 // 10_000 * 10 / 3) * 1000)
    ),
    "datetime2(8,7)": st.datetimes(),
    "datetimeoffset(10,7)": st.datetimes(datetime.datetime(2, 1, 1), datetime.datetime(9998, 1, 1), timezones=OFFSETS),
    "uniqueidentifier(16,0)": st.uuids(),
    "nvarchar(4000,0)": st.lists(st.sampled_from([*"\\\r\n' %é", "%s", "%(1)s", "--", HOSTILE])).map("".join),
    "varbinary(8000,0)": st.binary() | st.text("ab'").map(str.encode),
}


@pytest.mark.parametrize("declared", VALUES)
async def test_every_value_goes_in_and_comes_out_unchanged(db, server, declared):
    values = []

    @settings(derandomize=True, deadline=None, max_examples=40)
    @given(VALUES[declared])
    def draw(value):
        values.append(value)

    draw()
    values = normalise(values)
    server.catalogue["[t]"] = {"c": declared}
    assert await db.run("insert into t (c) values (:1)", rows=values) == len(values)
    stored = [read_literal(sql.removeprefix("insert into t (c) values (")[:-1]) for sql in server.batches[:-1]]
    server.replies["select c"] = [rows({"c": declared}, *zip(stored))]
    assert [row["c"] for row in await db.run("select c from t")] == values


@pytest.mark.parametrize(
    ("declared", "value", "expected"),
    [
        ("datetime2(8,7)", "2025-09-03 15:00:00.1234567", "N'2025-09-03T15:00:00.1234567'"),
        ("datetime(8,3)", "20250903", "N'2025-09-03T00:00:00'"),
        ("datetimeoffset(10,7)", "2025-09-03T15:00:00.5Z", "N'2025-09-03T15:00:00.500+00:00'"),
        ("varbinary(-1,0)", base64.b64encode(b"abc").decode(), "0x616263"),
        ("timestamp(8,0)", "AAAAAAAAB9E=", "0x00000000000007d1"),
        ("varchar(4,0) 936", "清算", "N'清算'"),
        ("varchar(9,0) 1252", 600519, "N'600519'"),
    ],
)
async def test_a_value_is_written_for_its_type(db, server, declared, value, expected):
    assert await literal(db, server, declared, value) == expected


@pytest.mark.parametrize(
    ("declared", "value", "wanted"),
    [
        ("datetime(8,3)", "2025-09-30T23:59:59.999", "end in 0, 3 or 7"),
        ("smalldatetime(4,0)", "2025-09-30T23:59:59", "whole minutes"),
        ("datetime2(7,3)", "2025-09-30T15:00:00.1234", "at most 3 decimal places"),
        ("time(3,0)", "15:00:00.5", "at most 0 decimal places"),
        ("money(8,4)", "0.00001", "at most 4 decimal places"),
        ("varchar(9,0) 1252", "清算", "code page 1252"),
        ("nvarchar(2,0)", "abc", r"short enough for nvarchar\(2\)"),
        ("nvarchar(0,0)", "a\0b", "NUL"),
    ],
)
@pytest.mark.parametrize("sql", ["insert into t (c) values (:v)", "exec dbo.p @c = :v"])
async def test_what_the_server_would_round_or_replace_is_refused(db, server, declared, value, wanted, sql):
    server.catalogue["[t]"] = server.catalogue["[dbo].[p]"] = {"c": declared}
    await db.fails(wanted, sql, {"v": value})
    assert server.batches == [ROLLBACK]


async def test_a_compared_value_is_neither_rounded_nor_refused(db, server):
    sql = "delete from t where c <= :v"
    late = "2025-09-30T23:59:59.999"
    assert await literal(db, server, "datetime(8,3)", late, sql) == f"cast(N'{late}' as datetime2)"
    assert await literal(db, server, "varchar(1,0) 1252", "清算", sql) == "N'清算'"


async def test_a_date_is_not_read_day_first(db, server):
    sql = "declare @day datetime = :v"
    assert await literal(db, server, TEXT, "2025-09-03", sql) == "N'2025-09-03'"
    server.day_first = True
    assert await literal(db, server, TEXT, "2025-09-03", sql) == "cast(N'2025-09-03' as date)"


async def test_types_are_found_through_synonyms_and_for_temporary_tables(db, server):
    server.catalogue["[s]"] = {"": "(,) [old].[dbo].[t]"}
    server.catalogue["[old].[dbo].[t]"] = server.catalogue["[tempdb]..[#t]"] = {"c": "varbinary(9,0)"}
    for table in ("s", "old.dbo.t", "#t"):
        assert await literal(db, server, TEXT, "AQ==", f"insert into {table} values (:v)") == "0x01"
    for table in ("far.old.dbo.t", "@t"):
        assert await literal(db, server, "varbinary(9,0)", "AQ==", f"insert into {table} values (:v)") == "N'AQ=='"


async def test_a_certificate_that_would_not_be_used_is_refused(db, server):
    await db.fails("freetds.conf", "select 1", via=Connection(url=server.url, ca_certificate="-----BEGIN"))
