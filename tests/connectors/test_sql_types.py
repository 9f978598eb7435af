"""The SQL node: every value of every type goes in and comes out unchanged, and times are in the job's zone."""

import base64
import datetime
import time
from decimal import Decimal
from zoneinfo import ZoneInfo

import openpyxl
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from batonflow.schemas.connections import Connection
from batonflow.schemas.values import normalise
from tests.support import databases
from tests.support.databases import HOSTILE, everywhere, on, servers

db = databases.db
SHANGHAI = "Asia/Shanghai"


def one_of(*values):
    return st.sampled_from(values)


def integers(bits, *, signed=True):
    low = -(2 ** (bits - 1)) if signed else 0
    return st.integers(low, low + 2**bits - 1) | one_of(low, low + 2**bits - 1)


def decimals(digits, places):
    return st.integers(1 - 10**digits, 10**digits - 1).map(lambda whole: Decimal(f"{whole}e-{places}"))


def moments(first, last, zone=None):
    return (st.datetimes(first, last) | one_of(first, last)).map(lambda at: at.replace(tzinfo=zone).isoformat())


def arrays(items):
    return st.lists(st.none() | items, max_size=3)


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20)
TEXT |= one_of(HOSTILE, "", " ", "NULL", "{a,b}", '"', "(,)", "\\", "007", "1e3")
DATES = (st.dates() | one_of(datetime.date.min, datetime.date.max)).map(str)
TIMESTAMPS = moments(datetime.datetime.min, datetime.datetime.max)
TIMES = st.times().map(lambda at: at.replace(microsecond=at.microsecond | 1).isoformat())
FLOATS = st.floats(allow_nan=False, allow_infinity=False).map(normalise)
BINARY = st.binary(max_size=20).map(lambda data: base64.b64encode(data).decode())
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | decimals(25, 5) | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
).map(lambda value: {"a": value})
STRINGS = one_of("abc", "", "123", "007", "true", "null", '"a" b', HOSTILE)
SIDES = one_of("buy", "sell short", "NULL")
LEGS = st.fixed_dictionaries(
    {
        name: st.none() | values
        for name, values in {
            "side": SIDES,
            "note": TEXT,
            "amount": decimals(12, 2),
            "day": DATES,
            "tags": arrays(TEXT),
            "ok": st.booleans(),
            "data": BINARY,
            "doc": DOCUMENTS,
        }.items()
    }
)
USER_TYPES = """
    create type side as enum ('buy', 'sell short', 'NULL');
    create domain amount as numeric(12,2);
    create domain days as date[];
    create type leg as (side side, note text, amount amount, day date, tags text[], ok bool, data bytea, doc jsonb);
    create type deal as (first leg, rest leg[]);
    create type span as range (subtype = time)
"""
TYPES = {
    "postgresql": {
        "smallint": integers(16),
        "bigint": integers(64),
        "numeric": decimals(60, 20) | one_of(10**30, "NaN", "Infinity", "-Infinity"),
        "real": decimals(6, 3) | one_of("NaN"),
        "double precision": FLOATS | one_of("NaN", "-Infinity"),
        "boolean": st.booleans(),
        "text": TEXT,
        "varchar(200)": TEXT,
        "bytea": BINARY,
        "date": DATES | one_of("infinity", "-infinity", "10000-01-01", "0044-03-15 BC"),
        "timestamp": TIMESTAMPS | one_of("infinity", "0044-03-15 12:00:00 BC"),
        "timestamptz": moments(datetime.datetime(1992, 1, 1), datetime.datetime.max, ZoneInfo(SHANGHAI))
        | one_of("-infinity", "0001-01-01T00:00:00+08:05:43", "10000-01-01 07:59:59+08"),
        "time": TIMES | one_of("24:00:00"),
        "timetz": one_of("15:00:00+08"),
        "interval": one_of("1 mon", "1 year 2 mons -3 days +04:05:06.000007", "100:00:00"),
        "uuid": st.uuids().map(str),
        "json": DOCUMENTS,
        "jsonb": DOCUMENTS | st.lists(DOCUMENTS, max_size=2) | st.booleans() | st.integers() | STRINGS,
        "money": one_of("$1,234.50", "-$0.01"),
        '"char"': one_of("r"),
        "character(3)": one_of("abc", "007"),
        "varbit": st.text("01", max_size=9),
        "inet": one_of("10.0.0.1", "10.0.0.1/8", "::1"),
        "macaddr": one_of("08:00:2b:01:02:03"),
        "pg_lsn": one_of("16/B374D848"),
        "tsvector": one_of("'cat':1 'fat':2"),
        "int4range": one_of("empty", "[1,5)", "(,5)"),
        "numrange": one_of("[1.50,2.25]"),
        "daterange": one_of("[0001-01-01,9999-12-31)", "[2027-01-04,infinity)"),
        "tstzrange": one_of('["2027-01-04 00:30:00+08",)'),
        "datemultirange": one_of("{}", "{[2027-01-01,2027-01-04),[2027-02-01,)}"),
        "span": one_of("[09:30:00,11:30:00)"),
        "side": SIDES,
        "amount": decimals(12, 2),
        "days": arrays(DATES),
        "leg": LEGS,
        "deal": st.fixed_dictionaries({"first": LEGS, "rest": arrays(LEGS)}),
        "int[]": arrays(integers(32)) | one_of([[1, 2], [3, None]]),
        "text[]": arrays(TEXT),
        "varchar[]": arrays(TEXT),
        "float8[]": arrays(FLOATS),
        "timestamp[]": arrays(TIMESTAMPS),
        "jsonb[]": arrays(DOCUMENTS | one_of([1, 2])),
        "side[]": arrays(SIDES),
        "amount[]": arrays(decimals(12, 2)),
        "daterange[]": arrays(one_of("[2027-01-04,)")),
        "leg[]": arrays(LEGS),
    },
    "mysql": {
        "tinyint": integers(8),
        "bigint": integers(64),
        "bigint unsigned": integers(64, signed=False),
        "bit(1)": integers(1, signed=False),
        "bit(64)": integers(64, signed=False),
        "decimal(65,30)": decimals(65, 30),
        "double": FLOATS,
        "year": st.integers(1901, 2155),
        "varchar(200)": TEXT | one_of("a\0b"),
        "longtext": TEXT,
        "varbinary(20)": BINARY,
        "blob": BINARY,
        "date": DATES | one_of("0000-00-00", "2027-01-00"),
        "datetime(6)": TIMESTAMPS | one_of("0000-00-00 00:00:00.000000"),
        "timestamp(6) null": moments(datetime.datetime(1970, 1, 2), datetime.datetime(2038, 1, 1)),
        "time(6)": TIMES | one_of("-838:59:59.000000", "100:00:00.000000"),
        "enum('2','1')": one_of("1", "2"),
        "set('a','b')": one_of("", "b", "a,b"),
        "json": one_of('{"a": 0.10}'),  # MariaDB's JSON is a name for LONGTEXT
        "uuid": one_of("123e4567-e89b-12d3-a456-426655440000"),
        "inet6": one_of("::1"),
        "point": one_of("AAAAAAEBAAAAAAAAAAAA8D8AAAAAAAAAQA=="),
    },
    "sqlite": {
        "integer": integers(64),
        "numeric": decimals(15, 4) | integers(64),
        "real": FLOATS | one_of("Infinity"),
        "text": TEXT | one_of("a\0b"),
        "character varying(200)": TEXT,
        "blob": BINARY,
        "date": DATES,
        "datetime": TIMESTAMPS | one_of("2027-01-04 00:30+08:00"),
        "time": TIMES,
        "": TEXT | integers(64),
    },
}


def examples(strategy):
    drawn = []

    @settings(max_examples=40, database=None, phases=[Phase.generate])
    @given(strategy)
    def draw(value):
        drawn.append(value)

    draw()
    return [*drawn, None]


@everywhere
async def test_every_value_goes_in_and_comes_out_unchanged(db, kind):
    if kind == "postgresql":
        await db.run(USER_TYPES)
    for declared, strategy in TYPES[kind].items():
        rows = [{"id": number, "v": value} for number, value in enumerate(examples(strategy))]
        script = f"drop table if exists o; create table o (id int, v {declared}); insert into o values (:id, :v)"
        await db.run(script, rows=rows, zone=SHANGHAI)
        assert await db.run("select * from o order by id", zone=SHANGHAI) == rows, declared
        if declared not in ("json", "point", "leg", "deal"):  # these have no equality with a parameter
            for row in rows[-6:-1]:
                found = await db.run("select id from o where v = :v and id = :id", row, zone=SHANGHAI)
                assert found == [{"id": row["id"]}], (declared, row)


@everywhere
async def test_the_first_and_last_dates_are_stored_as_themselves(db):
    for number, day in enumerate(("9999-12-31", "0001-01-01")):
        await db.run(f"insert into t (id, day) values ({number}, :day), ({number + 2}, '{day}')", {"day": day})
        assert await db.value("select count(*) from t where day = :day", {"day": day}) == 2
        assert await db.value("select count(*) from t where day in (:days)", {"days": [day]}) == 2
        assert await db.value(f"select count(*) from t where day = '{day}'") == 2


@servers
async def test_a_fraction_of_a_second_is_not_rounded_away(db, kind):
    await db.run(f"create table o (at {'timestamp(0)' if kind == 'postgresql' else 'datetime'}, clock time(0))")
    await db.fails("0 decimal places of a second", "insert into o (at) values (:x)", {"x": "2027-01-04T23:59:59.6"})
    await db.fails("0 decimal places of a second", "insert into o (clock) values (:x)", {"x": "23:59:59.6"})
    await db.fails("6 decimal places", "select * from o where at = :x", {"x": "2027-01-04T23:59:59.1234567"})
    for clock in ("15:00+08:00", "2027-01-04 15:00"):
        await db.fails("no date or offset", "insert into o (clock) values (:x)", {"x": clock})
    assert await db.run("insert into o (at) values (:x)", {"x": "2027-01-04T23:59:59.000"}) == 1


@on("postgresql")
async def test_nothing_is_rounded_or_dropped_inside_another_type(db):
    await db.run(USER_TYPES + "; create type pair as (a numeric(5,2), b int)")
    await db.run("create table o (d amount, list numeric(5,2)[], p pair, tags text[])")
    long = Decimal("1.005")
    for column, value in (("d", long), ("list", [long]), ("p", {"a": long, "b": 1})):
        await db.fails("2 decimal places", f"insert into o ({column}) values (:x)", {"x": value})
    await db.fails("exactly these fields: a, b", "insert into o (p) values (:x)", {"x": {"a": 1, "c": 2}})
    await db.fails("a list, and not the text", "insert into o (tags) values (:x)", {"x": "{a,b}"})
    assert await db.value("select (1, 2)::pair") == {"a": 1, "b": 2}
    assert await db.value("alter type pair rename attribute a to c; select (1, 2)::pair") == {"c": 1, "b": 2}


@on("sqlite")
async def test_sqlite_does_not_turn_a_code_into_a_number(db):
    await db.run("create table o (code string, note character(9))")
    await db.fails("Declare the column as TEXT", "insert into o (code) values (:x)", {"x": "000001"})
    await db.run("insert into o values (:x, :y)", {"x": "SH1", "y": Decimal("1.10")})
    assert await db.run("select * from o") == [{"code": "SH1", "note": "1.10"}]


@on("mysql")
async def test_bits_are_numbers_however_they_are_selected(db):
    await db.run("create table o (a bit(1), b bit(8)); insert into o values (:a, :b), (0, 7)", {"a": True, "b": "49"})
    for query in (
        "select a, b from o where a = :yes",
        "select max(a) a, max(b) b from o",
        "select coalesce(a) a, ifnull(b, b) b from o where a",
        "select a, b from o where a union select a, b from o where a",
        "select * from (select a, b from o group by a, b) s where a",
        "select (select a from o where a) a, case when a then b end b from o where a",
        "select a, max(b) b from o where a group by a order by b",
    ):
        assert await db.run(query, {"yes": True}) == [{"a": 1, "b": 49}], query
    await db.run("select * from o order by b", file="bits.csv")
    assert (db.folder / "bits.csv").read_text().split() == ["a,b", "0,7", "1,49"]


@on("postgresql")
async def test_postgresql_works_in_the_jobs_zone(db, monkeypatch):
    query = "select at, to_char(at, 'yyyymmdd') as day from (select timestamptz '2027-01-04 00:30+08' as at) s"
    assert await db.run(query, zone=SHANGHAI) == [{"at": "2027-01-04T00:30:00+08:00", "day": "20270104"}]
    assert await db.run(query) == [{"at": "2027-01-03T16:30:00+00:00", "day": "20270103"}]
    for name in ("r.csv", "r.xlsx"):
        await db.run(query, zone=SHANGHAI, file=name)
    assert (db.folder / "r.csv").read_text().splitlines()[1] == "2027-01-04 00:30:00+08:00,20270104"
    assert openpyxl.load_workbook(db.folder / "r.xlsx").active["A2"].value == "2027-01-04T00:30:00+08:00"

    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        read = await db.value("select :t::timestamptz", {"t": "2025-09-30 15:00"}, zone=SHANGHAI, autocommit=True)
    time.tzset()
    assert read == "2025-09-30T15:00:00+08:00"


@on("postgresql")
async def test_the_databases_date_style_changes_no_result(db):
    await db.run(f"alter database {db.connection.url.rpartition('/')[2]} set datestyle = 'German, DMY'")
    assert await db.value("select date '03/04/2027'", via=Connection(url=db.connection.url)) == "2027-04-03"


@on("mysql")
async def test_mysql_works_in_the_jobs_zone_without_zone_tables(db):
    await db.run("create table o (at timestamp); insert into o values ('2027-01-03 16:30'), ('2027-07-03 16:30')")
    query = "select at, date(at) as day from o order by at limit 1"
    assert await db.run(query, zone=SHANGHAI) == [{"at": "2027-01-04T00:30:00", "day": "2027-01-04"}]
    in_london = ["2027-01-03T16:30:00", "2027-07-03T17:30:00"]
    assert [row["at"] for row in await db.run("select at from o order by at", zone="Europe/London")] == in_london
    for moments_given in (in_london, ["2027-01-04T00:30+08:00", "2027-07-03T16:30Z"]):
        count = await db.value("select count(*) from o where at in (:at)", {"at": moments_given}, zone="Europe/London")
        assert count == 2
    own = "set time_zone = '+01:00'; select max(at) from o where at = :at"
    assert await db.value(own, {"at": "2027-01-03 17:30"}, zone="America/New_York") == "2027-01-03T17:30:00"


@servers
async def test_a_url_can_name_the_sessions_zone(db, kind):
    hour = "select extract(hour from to_timestamp(0))" if kind == "postgresql" else "select hour(from_unixtime(1))"
    assert await db.value(hour, via=Connection(url=db.connection.url + "?timezone=Asia/Tokyo"), zone=SHANGHAI) == 9


@on("mysql")
async def test_a_scripts_own_character_set_garbles_nothing(db):
    await db.run("set names latin1; insert into t (id, note) values (1, :note), (2, '清算')", {"note": "清算😀"})
    assert await db.value("select group_concat(note order by id) from t") == "清算😀,清算"
    assert await db.value("select length(group_concat(repeat('x', 999))) from seq_1_to_2000") == 1_999_999


@on("mysql")
async def test_a_mysql_procedures_arguments_take_its_parameters_types(db):
    await db.run("create procedure t(n int, amount decimal(9,2), data blob) select n, amount, data")
    good = {"n": 1, "amount": Decimal("1.50"), "data": "AP8="}
    assert await db.run("call `t`(:n, :amount, :data)", good) == [good]
    await db.fails("a whole number", "call t(:n, :amount, :data)", good | {"n": Decimal("1.9")})
    await db.fails("2 decimal places", "call t(1, :amount, null)", {"amount": Decimal("1.005")})


@on("mysql")
async def test_every_way_to_name_a_mysql_column_gives_its_type(db):
    for statement in (
        "insert into t set id = 1, amount = :x",
        "replace t set id = 1, amount = :x",
        "insert ignore t (id, amount) value (1, :x)",
        "insert into t (id) values (1) on duplicate key update amount = :x",
        "update t a join t b using (id) set a.amount = :x",
    ):
        await db.fails("2 decimal places", statement, {"x": Decimal("1.005")})


@on("postgresql")
async def test_whole_numbers_and_money_are_not_rounded(db):
    for statement in ("(amount) values (:x::numeric)", "(amount) overriding system value values (:x)"):
        await db.fails("2 decimal places", f"insert into t {statement}", {"x": Decimal("1.005")})
    await db.run("create table o (n numeric(5,-2), m money, list money[], doc jsonb)")
    for value in (1234, "1234"):
        await db.fails("a multiple of 100", "insert into o (n) values (:x)", {"x": value})
    for column, value in (("m", Decimal("1.005")), ("m", "$1,000.005"), ("list", [Decimal("1.005")])):
        await db.fails("2 decimal places", f"insert into o ({column}) values (:x)", {"x": value})
    given = {"n": 1200, "m": Decimal("1234.500"), "doc": ' {"a": 1}'}
    stored = await db.run("insert into o values (:n, :m, null, :doc) returning n, m::numeric, doc", given)
    assert stored == [given | {"doc": {"a": 1}}]
    assert await db.value("select :x::jsonb", {"x": '"abc"'}) == "abc"


@on("sqlite")
async def test_sqlite_does_not_turn_a_long_integer_into_a_float(db):
    await db.fails("15 digits", "create table o (n bigint); insert into o values (:x)", {"x": 2**63})


@servers
async def test_four_digits_are_hours_and_minutes(db):
    await db.run("create table o (at time); insert into o values (:x)", {"x": "0930"})
    assert await db.value("select at from o") == "09:30:00"
    await db.fails("a time such as 15:00", "insert into o values (:x)", {"x": 930})


@everywhere
async def test_a_value_takes_its_columns_type_however_it_reaches_it(db, kind):
    await db.run("insert into t values (1, 'a', '2027-01-04', 1), (2, 'b', '2027-01-05', 2)")
    given = {"day": 20270105, "least": "1.5"}
    for query in (
        "select id from t where day = (:day)",
        "select id from t where day = coalesce(:day, day)",
        "select id from t where day = case when id > 0 then :day else day end",
        "select id from t where (id, day) = (2, :day)",
        "select id from (select * from t) s where s.day = :day",
        "with a as (select t.* from t), b as (select id, day from a) select id from b where day >= :day",
        "with t2 as (select id, 20270103 + id as day from t) select id from t2 where day = :day",
        "select id from t group by id having max(day) >= :day",
        "select id from t group by id having sum(amount) > :least",
        "select id from t where amount * 1 > :least",
    ):
        assert await db.run(query, given) == [{"id": 2}], query
    await db.run("update t set day = coalesce(:day, day)", given)
    assert await db.value("select min(day) from t") == "2027-01-05"
    if kind != "postgresql":
        assert await db.run("update t set day = case when :day = '' then null else :day end", {"day": ""}) == 2


@servers
async def test_an_amount_is_not_rounded_however_it_reaches_its_column(db):
    for statement in (
        "update t set amount = coalesce(:x, amount)",
        "update t set amount = case when id = 1 then amount else :x end",
        "insert into t (id, amount) select 1, 0.5 union all select 2, 0.5 union all select 3, :x",
    ):
        await db.fails("2 decimal places", statement, {"x": Decimal("1.005")})


@everywhere
async def test_a_list_is_stored_as_text_but_not_compared_with_it(db):
    await db.run("insert into t (id, note) values (1, :codes)", {"codes": ["a"]})
    assert await db.value("select note from t") == '["a"]'
    await db.fails(r"write in \(:codes\)", "delete from t where note = :codes", {"codes": ["a", "b"]})
