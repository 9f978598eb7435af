"""The load node reads files as they are really saved, or says which input to set."""

import datetime
import gzip
import io
import zipfile
from decimal import Decimal

import pytest
import xlsxwriter

from tests.support import databases, loads
from tests.support.loads import dbf_header, padded
from tests.support.tasks import logged

db, load = databases.db, loads.load
CLEAN = "id,note,day,amount\n1,000001,2025-09-30,1234.50\n2,清算,2025-10-01,-0.25\n3,,2025-10-02,7\n"
ROWS = [
    (1, "000001", "2025-09-30", Decimal("1234.5")),
    (2, "清算", "2025-10-01", Decimal("-0.25")),
    (3, None, "2025-10-02", 7),
]
FIELDS = [("ID", "N", 4), ("NOTE", "C", 8), ("DAY", "D", 8), ("AMOUNT", "N", 9)]
RECORDS = [padded([str(id), note or "", day.replace("-", ""), str(amount)], FIELDS) for id, note, day, amount in ROWS]
RANGES = {"id": "1-4", "note": "5-12", "day": "13-20", "amount": "21-29"}
IN_BYTES = {"columns": {name: f"bytes {place}" for name, place in RANGES.items()}, "encoding": "gbk"}
DBF = dbf_header(FIELDS, 4) + b" " + b" ".join(RECORDS) + b"*" + RECORDS[0] + b"\x1a"


@pytest.fixture
def kind():
    return "sqlite"


def dates(*spelled):
    return CLEAN.replace("2025-09-30", spelled[0]).replace("2025-10-01", spelled[1]).replace("2025-10-02", spelled[2])


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(change=lambda book, sheet: None):
    with xlsxwriter.Workbook(data := io.BytesIO()) as book:
        book.add_worksheet("Notes").write(0, 0, "Read me")
        sheet = book.add_worksheet("Trades")
        sheet.write(1, 1, "Trades of the day")
        sheet.write_row(3, 1, ["ID", "Note", "Day", "Amount"])
        for row, (id, note, day, amount) in enumerate(ROWS, 4):
            sheet.write_row(row, 1, [id, note, None, amount])
            sheet.write(row, 3, datetime.date.fromisoformat(day), book.add_format({"num_format": "dd/mm/yyyy"}))
        sheet.write(4, 2, 1, book.add_format({"num_format": "000000"}))
        change(book, sheet)
    return data.getvalue()


def dbf_with(*last):
    return dbf_header(FIELDS, 4) + b" " + b" ".join([*RECORDS, padded(last, FIELDS)])


FIXED = b"\r\n".join([*RECORDS, b""])
SAME = {
    "dbf totals": (dbf_with("", "合计", "", "1241.25"), {"file": "in.dbf"}),
    "blank record": (dbf_with("", "", "", ""), {"file": "in.dbf"}),
    "split label": (FIXED + b"TOTAL".ljust(22) + b"1241.25", IN_BYTES),
    "split Chinese label": (FIXED + "  合    计".encode("gbk").ljust(22) + b"1241.25", IN_BYTES),
    "fixed headers": ((b"ID  NOTE    DAY        AMOUNT\n" + b"-" * 29 + b"\n") * 2 + FIXED, IN_BYTES),
    "two header rows": (CLEAN.replace("\n", "\n编号,备注,日期,金额\n", 1), {"header_rows": 2}),
    "no last line end": (CLEAN[:-1], {}),
    "title": ("Trades\nday,2025-09-30\n\n" + CLEAN, {}),
    "totals": (CLEAN + "合计,,,1241.25\n\n", {}),
    "trailer": (CLEAN + "END\nof file\n", {"skip_last": 2}),
    "empty rows": (CLEAN.replace("\n", "\r\n\r\n,,,\r\n"), {}),
    "German totals": (CLEAN + "Gesamtsumme,,,1241.25\n", {}),
    "rule": (CLEAN.replace("\n", "\n--,----,---,------\n", 1), {}),
    "joined": (CLEAN[:47] + "\ufeff" + CLEAN[:19].upper() + CLEAN[47:], {}),
    "joined with no header": ("\ufeff" + CLEAN[19:47] + "\ufeff" + CLEAN[47:], {"header": "false"}),
    "guarded zeros": (CLEAN.replace("000001", '="000001"').replace(",,", ',="",'), {}),
    "old Mac": (CLEAN.replace("\n", "\r"), {}),
    "mark and case": ("\ufeff" + CLEAN.upper().replace(",", "\t"), {"encoding": "gbk"}),
    "utf-16": (CLEAN.encode("utf-16"), {}),
    "quoted": ('"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1], {}),
    "padded": (CLEAN.replace(",", " | "), {}),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"), {}),
    "accounts": (CLEAN.replace("1234.50", '"1,234.50"').replace("-0.25", "(0.25)"), {}),
    "day first": (dates("30/09/2025", "01/10/2025", "2/10/2025"), {}),
    "month first": (dates("9/30/2025", "10/1/2025", "10/2/2025"), {}),
    "words": (dates("2025年9月30日", "1-Oct-2025", '"October 2, 2025"'), {}),
    "pattern": (dates("30/09/25", "01/10/25", "02/10/25"), {"date_format": "dd/MM/yy"}),
    "null": (CLEAN.replace(",,", ",NULL,"), {"null": "NULL"}),
    "no header": (CLEAN.partition("\n")[2], {"header": "false"}),
    "gzip": (gzip.compress(CLEAN.encode()), {"file": "in.CSV.gz"}),
    "zip": (zipped({"a.csv": CLEAN[:47], "b.csv": CLEAN[:19] + CLEAN[47:], "__MACOSX/._a": "x"}), {"file": "in.zip"}),
    "bytes": (b"\r\n".join(RECORDS), IN_BYTES),
    "characters": (b"\n".join(RECORDS).decode("gbk").replace("清算", "清算  "), {"columns": RANGES}),
    "dbf": (zipped({"SJSMX.DBF": DBF}), {"file": "in.zip"}),
    "xlsx": (workbook(), {"file": "in.xlsx"}),
    "number as text": (workbook(lambda _, sheet: sheet.write(4, 4, "1.234,5")), {"file": "in.xlsx"}),
}
XLSX = {"file": "in.xlsx"}
DBF_IN = {"file": "in.dbf"}
SPLIT = {"columns": {"note": "1-3", "id": "4-6", "amount": "7-12"}}
NOTES = {"columns": {"note": "note"}}
REFUSED = {
    "wrong dbf totals": (dbf_with("", "合计", "", "9"), DBF_IN, "record 4: .* Set `skip_last`"),
    "bare dbf totals": (dbf_with("", "", "", "1241.25"), DBF_IN, "record 4: .* Set `skip_last`"),
    "label not loaded": (dbf_with("", "合计", "", "9"), DBF_IN | {"columns": {"amount": 4}}, "record 4: .*`skip_last`"),
    "split subtotal": ("a    1   2.5\nTOTAL    2.5\nb    2     4\n", SPLIT, "line 2: it looks like totals"),
    "label beside the fields": ("x     1\nTOTAL 7\n", {"columns": {"id": "7-7"}}, "line 2: .* Set `skip_last`"),
    "round sums": ("note,amount\na,100\nb,200\nИтого,300\n", {}, "line 4: .* Set `skip_last`"),
    "sums with an id": ("id,note,amount\n1,a,20.5\n2,b,3\n999,ALL,23.5\n", {}, "line 4: .* Set `skip_last`"),
    "sums with a gap": ("id,day,amount\n1,20250930,5\n2,20250930,2\n99,,7\n", {}, "line 4: .* Set `skip_last`"),
    "sums as text": ("x,note\na,20.5\nb,3\nAll,23.5\n", NOTES, "line 4: .* Set `skip_last`"),
    "second header": ("note,x\n名称,城市\n张三,北京\n", NOTES, "line 2: .* Set `header_rows`"),
    "words over codes": ("note,x\nKonto,Ort\nA1,Ulm\nA2,Hof\n", NOTES, "line 2: .* Set `header_rows`"),
    "units": (CLEAN.replace("\n", "\n,,,元\n", 1), {}, "line 2, column amount: .* Set `header_rows`"),
    "cut amount": ("id,amount\n1,1.50\n2,7.25\n4,9.10\n5,12.3", {}, "line 5 has no line end, .* `skip_last`"),
    "cut date": ("id,day\n1,2025-09-30\n2,2025-09-3", {"max_rejected": 1}, "line 3 has no line end"),
    "cut code": ("id,note\n1,000001\n2,600519\n4,000002\n5,6005", {}, "line 5 has no line end"),
    "cut word": ("note\n" + "BUY\nSELL\n" * 3 + "SEL", {}, "line 8 has no line end"),
    "cut at a comma": ("note,amount\n" + "a,5\n" * 50 + "a,", {}, "line 52 has no line end"),
    "empty with no header": ("", {"header": "false"}, "in.csv: it is empty, .* set `allow_empty`"),
    "empty fixed width": ("\r\n", IN_BYTES, "in.csv: it is empty, .* set `allow_empty`"),
    "encoding": (CLEAN.encode("gbk"), {}, "in.csv, line 3: it is not utf-8 text. Set `encoding`"),
    "dates": (dates("01/02/2025", "02/01/2025", ""), {}, 'line 2, column day: "01/02/2025" .* Set `date_format`'),
    "thousands": ("id;amount\n1;1.234\n2;5\n", {}, '"1.234" must be .* Set `decimal`'),
    "whole thousands": ("id,note\n1.000,a\n", {}, '"1.000" must be .* Set `decimal`'),
    "two marks": ('id,amount\n1,1.5\n2,"1,5"\n', {}, '"1,5" must be .* Set `decimal`'),
    "wrong totals": (CLEAN + "Total,,,9\n", {}, "line 5: .* Set `skip_last`"),
    "bare totals": (CLEAN + ",,,1241.25\n", {}, "line 5: .* Set `skip_last`"),
    "unknown label": ("note,id,amount\na,1,20.5\nb,2,3\nИтого,,23.5\n", {}, "line 4: .* Set `skip_last`"),
    "row count": ("note\na\nb\n(2 rows)\n", {}, "line 4: .* Set `skip_last`"),
    "signatures": (CLEAN + "制表：李,审核：王,,\n", {}, "line 5: .* Set `skip_last`"),
    "other order": ("id,note\n1,a\nnote,id\n3,2\n", {"max_rejected": 5}, "line 3 is a header .* another order"),
    "UTF-8 for GBK": ("id,note\n1,张三\n", {"encoding": "gbk"}, "it is UTF-8 text"),
    "UTF-8 for cp1252": ("id,note\n1,Müller\n", {"encoding": "cp1252"}, "it is UTF-8 text"),
    "shortened": ("id,note\n6.22202E+15,a\n", {}, "must be written in full"),
    "thousands by tabs": ("id\tamount\n1\t1.500\n2\t250\n", {}, '"1.500" must be .* Set `decimal`'),
    "no year": ("id,day\n1,01/02\n", {"date_format": "dd/MM"}, "has no year"),
    "no half of day": (CLEAN, {"date_format": "dd/MM/yyyy hh:mm"}, "no AM or PM"),
    "merged number": (workbook(lambda _, sheet: sheet.merge_range(4, 4, 5, 4, 5)), XLSX, "row 6: .* Unmerge"),
    "group's total": ("note,id,amount\na,1,2\nNorth Total,,2\nb,2,3\n", {}, "line 3: it looks like totals"),
    "indented total": ("id,note,amount\n1,a,2\n,小计,2\n2,b,3\nEND,,\n", {"skip_last": 1}, "line 3: it looks like"),
    "overflow": ("1 10.50\n2 1234567\n", {"columns": {"id": "1-2", "amount": "3-7"}}, "line 2: .* runs past 7"),
    "UTF-8 in a dbf": (DBF.replace("清算  ".encode("gbk"), "清算".encode()), {"file": "in.dbf"}, "it is UTF-8 text"),
    "subtotal": ("note,id,amount\na,1,2\nSubtotal,,2\nb,2,3\n", {}, "line 3: it looks like totals"),
    "extra column": (CLEAN.replace("note", "memo"), {}, 'its header has "memo", .* Set `columns`'),
    "unnamed column": ("id,\n1,a\n", {}, "line 2: field 2 has a value but no header"),
    "open quote": (CLEAN + '4,"a,,\n5,b,,\n', {}, "line 5: a quote is opened"),
    "name in the data": ("1,a\n2,note\n", {"columns": {"id": 1, "note": 2}, "expect_rows": 0}, "there are 2 rows"),
    "empty": ("", {}, "in.csv: it is empty"),
    "wrong unit": (b"\n".join(RECORDS * 2), {"columns": RANGES, "encoding": "gbk"}, "one length only in bytes"),
    "cut line": (b"\n".join(RECORDS)[:-35], IN_BYTES | {"skip": 1}, "line 2: it ends at 24"),
    "half a character": (b"\n".join(RECORDS), IN_BYTES | {"columns": {"note": "bytes 5-7"}}, "line 2: .* middle of a"),
    "cut dbf": (DBF[:-40], {"file": "in.dbf"}, "cut short: it has 2 of its 4 records"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-6], {"file": "in.gz"}, "in.gz: it is cut short"),
    "cut zip": (zipped({"a.csv": CLEAN})[:-30], {"file": "in.zip"}, "in.zip: it is cut short"),
    "cut xlsx": (workbook()[:-30], XLSX, "in.xlsx: it is cut short"),
    "climbing": (zipped({"../a.csv": CLEAN}), {"file": "in.zip"}, "climbs out"),
    "thousands as text": (workbook(lambda _, sheet: sheet.write(4, 1, "1.000")), XLSX, "row 5: .* Set `decimal`"),
    "cell error": (workbook(lambda _, sheet: sheet.write_formula(5, 2, "=1/0", None, "#DIV/0!")), XLSX, "row 6: .*DIV"),
    "no result": (workbook(lambda _, sheet: sheet.write_formula(5, 4, "=1+1", None, "")), XLSX, "with no result"),
    "lost digits": (workbook(lambda _, sheet: sheet.write(5, 2, 110101199003071234)), XLSX, "only 15 digits"),
    "far cell": (workbook(lambda _, sheet: sheet.write(1_000_000, 16_000, 1)), XLSX, "spans more than"),
    "two sheets": (workbook(lambda book, _: book.add_worksheet().write(0, 0, "id")), XLSX, "set `sheet`"),
}


@pytest.mark.parametrize("case", SAME)
async def test_each_form_gives_the_rows_of_a_clean_file(load, case):
    content, inputs = SAME[case]
    assert await load(content, **inputs) == {"rows": 3, "rejected": 0}
    assert await load.rows() == ROWS


@pytest.mark.parametrize("case", REFUSED)
async def test_a_doubtful_or_damaged_file_is_refused_with_its_cause(load, case):
    content, inputs, message = REFUSED[case]
    await load.fails(message, content, **inputs)


async def test_what_only_looks_like_a_misread_is_kept(load):
    await load('id,note\n1,茅台\n2,"=""01"""\n3,\n'.encode("gbk"), encoding="gbk")
    assert [row[:2] for row in await load.rows()] == [(1, "茅台"), (2, '="01"'), (3, None)]


@pytest.mark.parametrize(
    ("content", "inputs"),
    [
        ("id,amount\n1,10\n2,20\n3,30", {}),
        ("id,note\n1,Anna\n2,Mark\n5,Bob", {}),
        ("id,amount\n1,10.25\n2,3.75\n5,7.5", {}),
        ("note,amount\na,12.75\nb,0\nc,12.75\n", {}),
        ("note,amount\na,100\nb,200\nc,300\n", {"skip_last": 0}),
        ("id,day\n1,2025-09-30\n2,2025-09-30\n5,2025-09-3", {"skip_last": 0}),
        ("note,x\nName,City\na,b\nc,d\n", NOTES | {"header_rows": 1}),
        ("note,x\nAnn,Ulm\nBob,Hof\n李,Hof\n", NOTES),
    ],
)
async def test_data_that_is_a_little_like_totals_a_header_or_a_cut_end_is_loaded(load, content, inputs):
    assert await load(content, **inputs) == {"rows": 3, "rejected": 0}


async def test_an_empty_file_has_no_rows_where_that_is_allowed(load, db):
    for inputs in ({"allow_empty": True, "mode": "upsert", "key": "id"}, {"expect_rows": 0, "header": "false"}):
        assert (await load("", **inputs))["rows"] == 0
    (db.folder / "later.csv").write_text(CLEAN)
    assert (await load(None, "*.csv", allow_empty=True))["rows"] == 3


async def test_a_merged_cell_fills_its_rows_with_the_zeros_of_its_format(load):
    await load(
        workbook(lambda book, sheet: sheet.merge_range(4, 2, 5, 2, 1, book.add_format({"num_format": r"00\-00"}))),
        **XLSX,
    )
    assert [row[1] for row in await load.rows()] == ["0001", "0001", None]


async def test_sqlite_gets_timestamps_that_it_can_read(load, db):
    await db.run("create table z (id int, at datetime)")
    await load("id,at\n1,9/30/2025 12:05 AM\n2,2025/9/30 9:05\n3,2025-09-30T10:00Z\n4,1759190400\n", table="z")
    stored = ["2025-09-30 00:05:00", "2025-09-30 09:05:00", "2025-09-30T10:00Z", 1759190400]
    assert [row[1] for row in await load.rows("z")] == stored
    await load.fails("Set `date_format`", "id,at\n5,01/02/2025 09:00\n", table="z")


async def test_a_zip_bomb_is_refused(load):
    bomb = b"note\n" + (b" " * 100_000 + b"\n") * 700
    await load.fails("as a zip bomb does", zipped({"a.csv": bomb}), "in.zip")
    await load.fails("as a zip bomb does", gzip.compress(bomb), "in.csv.gz")


async def test_quoted_lines_that_cross_chunks_keep_their_text_and_line_numbers(load):
    note = 'a\r\n"b",\n' * 20
    file = "id,note\n" + "".join('{},"{}"\n'.format(n, note.replace('"', '""')) for n in range(6000))
    await load.fails("line 246002, column id", file + "x,y\n")
    await load(file + '6000,""\n6001,\n')
    assert [row[1] for row in await load.rows()] == [note] * 6000 + ["", None]


async def test_a_pattern_loads_every_file_and_the_log_says_what_was_left_out(load, db):
    (db.folder / "a.csv").write_text("Title\n" + CLEAN + "Total,,,1241.25\n")
    (db.folder / "b.csv").write_text("amount,day,note,id\n1,,,4\n")
    assert (await load(None, "*.csv"))["rows"] == 4
    assert "at the top are left out" in logged(load.last) and "line 6 has the file's totals" in logged(load.last)


@pytest.mark.parametrize(
    "rows",
    [
        '4,"a,,1\n5,b,,1\n6,c,,1"\n',
        '4,a,,"1\n5,b,,1\n6,c,,1"\n',
        '1,"a,,1\n5,b,,1\n6,c",,1\n',
    ],
    ids=["too few fields", "a bad value", "refused by the database"],
)
async def test_good_rows_between_stray_quotes_are_not_set_aside(load, rows):
    await load.fails("(?s)line 5.* run on to line 7.* stray quote", f"{CLEAN}{rows}9,z,,1\n", max_rejected=5)


async def test_a_bad_row_with_a_true_line_break_is_set_aside(load):
    assert await load(f'{CLEAN}4,"a,\nb",,x\n9,z,,1\n', max_rejected=1) == {"rows": 4, "rejected": 1}


@pytest.mark.parametrize("first", ["9", "9,a", "9,a,b,2025-09-30,1"])
@pytest.mark.parametrize("columns", [None, {"id": 1, "note": 2, "day": 3, "amount": 4}])
async def test_a_first_row_of_another_width_is_a_bad_row_like_any_other(load, first, columns):
    file = CLEAN.replace("id,note,day,amount", first)
    await load.fails("line 1: it has . fields, and 4 are expected", file, header="false", columns=columns)
    assert await load(file, header="false", columns=columns, max_rejected=1) == {"rows": 3, "rejected": 1}
    assert await load.rows() == ROWS
