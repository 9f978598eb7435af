"""The SQL node: large results and files."""

import asyncio
import csv
import datetime
import gzip
import tracemalloc
from decimal import Decimal

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from batonflow.connectors.file_patterns import select_own
from batonflow.connectors.sql.csv_file import CsvFile
from batonflow.connectors.sql.export import Export
from batonflow.engine.inputs import compile_inputs
from batonflow.schemas.errors import BadInput
from batonflow.schemas.nodes.sql import SqlInputs
from batonflow.schemas.values import as_text
from tests.support import databases
from tests.support.databases import HOSTILE, cancelled, everywhere, numbers, on
from tests.support.tasks import make_task

db = databases.db


@everywhere
async def test_large_results_are_exported_whole_or_refused(db, kind):
    endless = f"select n, '{'x' * 5000}' as pad from {numbers(kind, 10**9)}"
    if kind == "postgresql":  # in FROM, it would build the whole series first
        endless = "select generate_series(1, 1000000000) n, repeat('x', 5000) pad"
    await db.fails("16 MiB.*`file`", endless)
    assert [row["n"] for row in await db.run(endless, limit=2)] == [1, 2]
    assert await db.run(f"select n from {numbers(kind, 170_000)}", file="out/all.csv") == 170_000
    assert (db.folder / "out/all.csv").read_text().split() == ["n", *map(str, range(1, 170_001))]
    tracemalloc.start()
    await db.run(endless, file="wide.csv", limit=10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (db.folder / "wide.csv").stat().st_size / 3

    await cancelled(db, db.task(endless, file="out/all.csv"), asyncio.sleep(0.1))
    assert [(path.name, path.read_text()[:4]) for path in (db.folder / "out").iterdir()] == [("all.csv", "n\n1\n")]


@on("postgresql")
async def test_exported_cells(db):
    texts = ["=1+1", "+86", "-2+3", "@SUM(A1)", "\t=1", "<r><t>x</t></r>", "http://a", "000001", HOSTILE]
    query = """select unnest(:texts::text[]) as "=text", -5.20 as loss, 1909198862420847982 as id,
        1234567891011.1213141 as amount, 0.00000001 as tiny, date '2025-09-30' as day, null as nothing"""
    for name in ("r.csv", "r.xlsx"):
        assert await db.run(query, {"texts": texts}, file=name) == len(texts)

    with (db.folder / "r.csv").open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    assert [header[0], *(row[0] for row in rows)] == ["'=text", *("'" + text for text in texts[:5]), *texts[5:]]
    assert rows[0][1:] == ["-5.20", "1909198862420847982", "1234567891011.1213141", "0.00000001", "2025-09-30", ""]

    rows = list(openpyxl.load_workbook(db.folder / "r.xlsx").active.rows)
    assert [(row[0].value, row[0].data_type) for row in rows] == [(text, "s") for text in ["=text", *texts]]
    day = datetime.datetime(2025, 9, 30)
    assert [cell.value for cell in rows[1][1:]] == [
        -5.2,
        "1909198862420847982",
        "1234567891011.1213141",
        1e-8,
        day,
        None,
    ]


CELLS = st.none() | st.integers() | st.decimals(allow_nan=False, places=8) | st.text(st.sampled_from('ae清,"\n'))


@given(st.integers(1, 3).flatmap(lambda width: st.lists(st.tuples(*[CELLS] * width), min_size=1, max_size=3)))
def test_csv_reads_back_as_it_was_written(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    writer = CsvFile(path, "utf-8")
    writer.write(rows)
    writer.finish()
    with path.open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [[as_text(cell) for cell in row] for row in rows]


@given(st.lists(st.integers() | st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=3))
def test_numbers_are_written_in_full(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    writer = CsvFile(path, "utf-8")
    writer.write([(cell,) for cell in cells])
    writer.finish()
    assert path.read_text().split() == [format(Decimal(str(cell)), "f") for cell in cells]


@on("sqlite")
async def test_an_export_over_a_private_file_stays_private(db):
    await db.run("select 1 as n", file="r.csv")
    (db.folder / "r.csv").chmod(0o600)
    await db.run("select 9e999 as n", file="r.csv")
    assert (db.folder / "r.csv").read_text() == "n\ninf\n" and (db.folder / "r.csv").stat().st_mode & 0o777 == 0o600


@on("sqlite")
async def test_export_edges(db, monkeypatch):
    assert await db.run("select id, note from t", file="empty.csv") == 0
    await db.run("select '清算' as a", file="gbk.csv", encoding="gbk")
    late = f"select n, iif(n = 20000, '😀', '') a from {numbers('sqlite', 20_000)}"
    await db.fails("row 20001 of the file, column 2: '😀' cannot .* gbk", late, file="gbk.csv", encoding="gbk")
    await db.fails("32,767", "select :x", {"x": "x" * 40_000}, file="long.xlsx")
    monkeypatch.setattr("batonflow.connectors.sql.xlsx_file.MAX_ROWS", 10)
    await db.fails("at most 10 rows", f"select n from {numbers('sqlite', 10)}", file="long.xlsx")
    await db.fails(".csv or .xlsx", "select 1", file="a.pdf")
    await db.fails("cannot write", "select 1", file="empty.csv/a.csv")
    await db.fails("no rows", "delete from t", file="a.csv")
    files = {path.name: path.read_bytes() for path in db.folder.iterdir()}
    assert files == {"empty.csv": b"id,note\r\n", "gbk.csv": "a\r\n清算\r\n".encode("gbk")}


@on("sqlite")
async def test_csv_is_marked_for_excel_unless_an_encoding_is_given(db):
    for options, mark in (({}, "\ufeff"), ({"encoding": "utf-8"}, "")):
        await db.run("select '清算' as a", file="r.csv", **options)
        assert (db.folder / "r.csv").read_bytes() == f"{mark}a\r\n清算\r\n".encode()


@on("sqlite")
@pytest.mark.parametrize(
    ("file", "options", "text"),
    [
        ("r.tsv", {}, "\ufeffa\tb\tc\td\te\r\n'=1\t清|算\t\t\t-5\r\n"),
        ("r.csv.gz", {}, "\ufeffa,b,c,d,e\r\n'=1,清|算,,,-5\r\n"),
        ("r.txt", {"delimiter": "|", "header": False, "exact": True, "line_ending": "lf"}, '=1|"清|算"|""||-5\n'),
        ("R.001", {"delimiter": r"\x01", "header": False, "exact": True}, '=1\x01清|算\x01""\x01\x01-5\r\n'),
        ("FEES.gz", {"widths": [2, 3, 1, 1, 2], "header": False}, "=1清|算  -5\r\n"),
        ("r.dat", {"widths": [3, 6, 1, 1, 4], "header": False}, "=1 清|算       -5\r\n"),
        (
            "r.txt.gz",
            {"widths": [3, 6, 1, 1, 4], "widths_in": "bytes", "encoding": "gbk"},
            "a  b     cde   \r\n=1 清|算     -5\r\n",
        ),
        ("r.txt", {"widths": [2, 3, 1, 1, 2]}, "a b  cde \r\n=1清|算  -5\r\n"),
    ],
)
async def test_layouts(db, file, options, text):
    assert await db.run("select '=1' a, '清|算' b, '' c, null d, -5 e", file=file, **options) == 1
    [path] = db.folder.iterdir()
    content = gzip.decompress(path.read_bytes()) if file.endswith(".gz") else path.read_bytes()
    assert content == text.encode(options.get("encoding", "utf-8"))


@on("sqlite")
async def test_a_value_that_does_not_fit_its_width_is_never_cut(db):
    in_gbk = {"file": "r.txt", "widths_in": "bytes", "encoding": "gbk"}
    await db.fails("line 3, column a: .* 4, and has 3", "select 'x' a union all select '清算'", widths=[3], **in_gbk)
    await db.fails("the name account .* set `header` to false", "select 1 account", widths=[3], **in_gbk)
    await db.fails("line break", "select 'a' || char(10) a", widths=[3], **in_gbk)
    await db.fails("2 numbers, but the query has 1", "select 1", widths=[3, 3], **in_gbk)
    await db.fails("one byte", "select 1", widths=[3], **in_gbk | {"encoding": "utf-16"})
    assert not list(db.folder.iterdir())


TEXTS = st.text(st.sampled_from("a清,;|\t\"'=-\\. \r\n"), max_size=4)


@given(st.lists(st.tuples(TEXTS, TEXTS), min_size=1, max_size=3), st.sampled_from(",;|\t -\\"))
def test_exact_text_reads_back_unchanged(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "exact.csv"
    writer = CsvFile(path, "", delimiter, exact=True)
    writer.write(rows)
    writer.finish()
    with path.open(newline="", encoding="utf-8") as file:
        assert list(map(tuple, csv.reader(file, delimiter=delimiter))) == rows


def test_a_layout_is_checked_when_it_is_published():
    def built(**written):
        return compile_inputs(SqlInputs, {"connection": "books", "sql": "select 1", **written})({})

    inputs = built(file="a.txt.gz", widths="[6, 20]", header="false")
    assert (inputs.widths, inputs.header) == ([6, 20], False)
    assert built(file="a.txt", delimiter=r"\t").delimiter in ("\t", r"\t")
    for cause, written in {
        "one character": {"file": "a.csv", "delimiter": "||"},
        "not both": {"file": "a.txt", "delimiter": "|", "widths": "[1]"},
        "takes no": {"file": "a.xlsx", "widths": "[1]"},
        "must end": {"file": "a.xlsx.gz"},
        "must end in": {"file": "a.zip", "delimiter": "|"},
        "does not show its format": {"file": "FEES.001"},
        "other than a quote": {"file": "a.csv", "delimiter": r"\x0a"},
        "needs `file`": {"exact": "true"},
        "widths": {"file": "a.txt", "widths": "[0]"},
    }.items():
        with pytest.raises(BadInput, match=cause):
            built(**written)


@on("postgresql")
async def test_postgresql_reads_exact_text_back_with_its_nulls(db):
    texts = [None, "", "=1", "\\.", ' "a",\n', "清算"]
    await db.run(
        "select unnest(:texts::text[])", {"texts": texts}, file="r.csv", exact=True, header=False, line_ending="lf"
    )
    data = (db.folder / "r.csv").read_text(encoding="utf-8")
    assert data == '\n""\n=1\n"\\."\n" ""a"",\n"\n清算\n'
    rows = await db.run(f"create table back (a text);\ncopy back from stdin csv;\n{data}\\.\nselect a from back")
    assert [row["a"] for row in rows] == texts


async def test_an_unfinished_export_is_not_among_a_folders_files(tmp_path):
    class NoRows:
        columns = ["a"]

        async def next_batch(self):
            return []

    task = make_task(SqlInputs(connection="books"), tmp_path)
    (out := task.folder() / "out").mkdir(parents=True)
    (out / "whole.csv").write_text("a\n")
    export = Export(out / "half.csv", task.inputs, task.check_path, tmp_path / "private")
    await export.write(NoRows())  # and never published, as when the executor is killed

    assert list(out.rglob("half.csv"))
    found = await asyncio.to_thread(select_own, task, "out")
    assert [file.name for file in found.files] == ["whole.csv"]
    await export.discard()
    export.close()
