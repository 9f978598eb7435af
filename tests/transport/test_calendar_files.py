import io
import zipfile
from datetime import date, datetime
from pathlib import Path

import openpyxl
import pytest

from batonflow.engine.calendars import builtin_calendar
from batonflow.schemas.calendar_requests import ImportOptions
from batonflow.schemas.errors import BadInput, TooLarge
from batonflow.services.calendar_files import (
    MAX_FILE_BYTES,
    MAX_UNPACKED_BYTES,
    read_calendar_dates,
    read_calendar_file,
)

CORPUS = Path(__file__).parents[3] / "shared/corpus/attemper/calendars"
DATES = [date(2027, 1, 4), date(2027, 2, 15)]


def read(text, name="days.csv"):
    return read_calendar_dates(text.encode(), name)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-04\n2027-02-15",
        "\ufeff2027/1/4\r\n\r\n2027/2/15\r\n",
        "2027.2.15\r2027.1.4\r2027.01.04\r",
        '20270104|"元旦\n20270215|春节, makes up for 2027-02-07"\n',
        "2027年1月4日 星期一\n２０２７年０２月１５日（春节）\n",
        "Jan 4, 2027\nMonday, February 15th, 2027\n",
        "4 January 2027\n15/02/2027\n",
        "04-Jan-2027\n2/15/2027\n",
        "2027-01-04 00:00:00\n2027-02-15T00:00:00\n",
        "2027-01-04 New Year\n# 2027-01-05 was dropped\n2027-02-15  # Spring Festival\n",
        "2027年休市安排\n\n日期，说明\n2027-01-04，元旦\n2027-02-15，春节\n",
        "sep=;\n2027-2028 closures;;\nNo;Date;Remark\n1;2027-01-04;a, b\n;;\n2;2027-02-15;c\n",
        'Exported,2027-03-01\ndate,remark\n"2027-01-04","two\nlines"\n"Feb 15, 2027",x\n',
        "name\tdate\tphone\nNew Year\t2027-01-04\t65551234\nSpring\t2027-02-15\t65554321\n",
        "20270104.0|a\n|\n20270215.0|b\n",
        '2027-01-04,"unclosed\n2027-02-15,b\n',
        "date\n2027-01-04\ndate\n2027-02-15\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text):
    assert read(text) == DATES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2027-01-04\n\n2027-02-30\n", "row 3: '2027-02-30' is not a date that exists"),
        ("2027-13-01\n2027-01-04\n", "row 1: .* not a date"),
        ("2027-01\n2027-01-04\n", "row 1: .* not a date"),
        ("1月1日\n2027-01-04\n", "row 1: .* not a date"),
        ("date,name\nTBD,Spring\n2027-01-04,x\n", "row 2: 'TBD' is not a date"),
        ("2027-01-04,a\n,b\n", "row 2: column 1.* is empty"),
        ("2027-01-04\n#N/A\n", "row 2: '#N/A' is not a date"),
        ("25/12/2027\n03/04/2027\n", "row 2: '03/04/2027' is ambiguous"),
        ("name;date\nEaster;03/04/2027\n", "row 2: '03/04/2027' is ambiguous"),
        ("27/01/04\n", "row 1: .* ambiguous"),
        ("2027-02-05,2027-02-12\n", "row 1: it holds two dates"),
        ("2027-02-05 to 2027-02-12\n", "row 1: .* not one single date"),
        ("2027年2月5日至12日\n", "row 1: .* not one single date"),
        ("2027-01-03T16:00:00Z\n", "row 1: .* not a date"),
        ('a,2027-01-04\nb,2027-01-05\n"c,2027-01-06\nd,2027-01-07\n', "row 3: it is not valid CSV"),
        ("n/a|a\n20270104|b\n", "row 1: 'n/a' is not a date"),
        ("|a\n20270104|b\n", "row 1: column 1.* is empty"),
        ("about 20270101|a\n20270104|b\n", "row 1: .* not a date"),
        ("date\n46391\n", "row 2: .* format the spreadsheet's column as dates"),
        ("date,remark\n", "holds no dates"),
        ("", "holds no dates"),
    ],
)
def test_a_bad_file_is_refused_by_row(text, message):
    with pytest.raises(BadInput, match=rf"^days\.csv: .*{message}"):
        read(text)


def ics(*events):
    bodies = "".join(f"BEGIN:VEVENT\n{event}\nEND:VEVENT\n" for event in events)
    return f"BEGIN:VCALENDAR\nVERSION:2.0\n{bodies}END:VCALENDAR\n".replace("\n", "\r\n")


ON = "DTSTART;VALUE=DATE:"
HOLIDAY_CN = """{"year": 2027, "papers": [], "days": [
    {"name": "元旦", "date": "2026-12-31", "isOffDay": true},
    {"name": "元旦", "date": "2027-01-03", "isOffDay": false}]}"""


@pytest.mark.parametrize(
    ("text", "options", "closed", "opened"),
    [
        ("20261224,h\n20261225,\n", {"statuses": "H=open"}, "20261225", "20261224"),
        ("2026-12-24,Christmas Eve (half day)\n2026-12-25,Christmas\n", {}, "20261225", "20261224"),
        ("2026-12-24 Early close 1pm\n2026-12-25\n", {}, "20261225", "20261224"),
        ("日期,类型\n2027-02-05,休\n2027-02-14,班\n", {}, "20270205", "20270214"),
        ("2027-02-05,春节（2月14日上班）\n2027-02-14,春节补班\n", {}, "20270205", "20270214"),
        ("date,isHoliday\n2027-02-05,Y\n2027-02-14,N\n", {}, "20270205", "20270214"),
        ("date,is_open\n2027-02-05,0\n2027-02-14,1\n", {"days": "open"}, "20270205", "20270214"),
        ("25/12/2027\n03/04/2027\n", {"date_format": "dd/MM/yyyy"}, "20270403 20271225", ""),
        (
            "12/25/27\n3/4/27\n2027-01-04\n20110112\n",
            {"date_format": "%m/%d/%y"},
            "20110112 20270104 20270304 20271225",
            "",
        ),
        ("04-Jan-27\n25122027\n", {"date_format": "DD-MMM-YY"}, "20270104 20271225", ""),
        ("1,20261223,0\n2,20261224,1\n", {"statuses": "0=closed,1=open"}, "20261223", "20261224"),
        (HOLIDAY_CN, {}, "20261231", "20270103"),
        ('["2027-01-04"]', {}, "20270104", ""),
        (ics(f"{ON}20270205\nDTEND;VALUE=DATE:20270207", f"{ON}20270101"), {}, "20270101 20270205 20270206", ""),
        (ics(f"{ON}20270326", f"{ON}20001225\nRRULE:FREQ=YEARLY"), {}, "20270326 20271225", ""),
        (
            ics(f"{ON}20261126\nRRULE:FREQ=YEARLY;BYMONTH=11;BYDAY=4TH;COUNT=3\nEXDATE;VALUE=DATE:20281123"),
            {},
            "20261126 20271125",
            "",
        ),
        (
            ics(f"{ON}20270101", f"{ON}20270214\nDESCRIPTION:Observance", f"{ON}20270301\nSTATUS:CANCELLED"),
            {},
            "20270101",
            "",
        ),
        (
            ics(
                f"{ON}20270205\nSUMMARY:春节（休）", f"{ON}20270204\nSUMMARY:立春", f"{ON}20270214\nSUMMARY:春节（班）"
            ),
            {},
            "20270205",
            "20270214",
        ),
        (ics("DTSTART;TZID=Asia/Shanghai:20270101T000000\nDURATION:P1D"), {}, "20270101", ""),
    ],
)
def test_what_a_file_says_of_each_date(text, options, closed, opened):
    listing = read_calendar_file(text.encode(), "days", ImportOptions(**options))
    found = [" ".join(f"{day:%Y%m%d}" for day in listing.dates(state)) for state in ("closed", "open")]
    assert found == [closed, opened]


def test_holiday_cn_speaks_only_for_its_own_year():
    listing = read_calendar_file(HOLIDAY_CN.encode(), "2027.json", ImportOptions())
    assert listing.span() == (date(2027, 1, 1), date(2027, 12, 31))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("20261224,h\n", {}, "row 1: the status 'h' could mean open or closed"),
        ("20261225\n20261224 h\n", {}, "row 2: the status 'h'"),
        ("20261224,1\n20261225,0\n", {}, "row 1: the status '1'"),
        ("date,status\n20261225,closed\n20261224,reduced\n", {}, "row 3: the status 'reduced'"),
        ("20261224,open\n20261224,closed\n", {}, "row 2: .* both as open and as closed"),
        ("date,is_open\n20261224,1\n20261225,n/a\n", {}, "row 3: the status 'n/a'"),
        ("date,is_open\n20261224,1\n20261225,\n", {}, "row 3: column 2.* is empty"),
        ("20261224", {"statuses": "h"}, "gives no meaning"),
        ("25/12/2027\n03/04/2027\n", {}, "row 2: .* --date-format"),
        ("03/04/2027\n12/25/2027\n", {"date_format": "dd/MM/yyyy"}, "row 2: .* not a date in the order"),
        ("03/04/2027", {"date_format": "UK"}, "not a date format"),
        ('{"days": [{"date": "2027-01-01"}]}', {}, "isOffDay"),
        (ics("DTSTART:20261231T160000Z\nDTEND:20270101T160000Z"), {}, "part of a day"),
        (ics(f"{ON}20271225\nRRULE:FREQ=YEARLY"), {}, "--covers-until"),
        (ics(f"{ON}20270101", f"{ON}2027-13"), {}, "not a valid iCalendar"),
        (ics(f"{ON}20270101", f"{ON}20270104")[:-20], {}, "not a valid iCalendar"),
    ],
)
def test_what_could_be_misread_is_asked_about(text, options, message):
    with pytest.raises(BadInput, match=message):
        read_calendar_file(text.encode(), "days", ImportOptions(**options))


def test_another_encoding_must_be_named():
    data = "20270104|元旦\n20270215|春节\n".encode("gb18030")
    for encoding in ("utf-8-sig", "no-such-encoding"):
        with pytest.raises(BadInput, match="--encoding"):
            read_calendar_dates(data, "days.txt", encoding)
    assert read_calendar_dates(data, "days.txt", "gb18030") == DATES


@pytest.mark.parametrize("cells", [DATES, [datetime(2027, 1, 4), "2027年2月15日"], [20270104, " 2027/2/15 "]])
def test_a_workbook_may_hold_dates_numbers_or_text(cells):
    rows = [["2027 closures"], [], ["No", "Closed on", "Why"], [1, cells[0], "a"], [], [2, cells[1], "b"]]
    assert read_calendar_dates(workbook(Notes=[["Read me"]], Days=rows), "days.XLSX") == DATES


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (workbook(Days=[[DATES[0]], [], ["soon"]]), "days.xlsx", "row 3: 'soon' is not a date"),
        (workbook(Closed=[[DATES[0]]], Open=[[DATES[1]]]), "days.xlsx", r"several sheets .*Closed, Open"),
        (workbook(Days=[[DATES[0]]])[:-300], "days.xlsx", "not a readable xlsx"),
        (b"\xd0\xcf\x11\xe0", "days.xls", r"Save it as \.xlsx"),
    ],
    ids=["bad row", "two sheets", "cut short", "old format"],
)
def test_a_bad_workbook_is_refused(data, name, message):
    with pytest.raises(BadInput, match=message):
        read_calendar_dates(data, name)


def test_oversized_files_are_refused():
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(MAX_UNPACKED_BYTES + 1))
    with pytest.raises(TooLarge, match="unpack"):
        read_calendar_dates(packed.getvalue(), "days.xlsx")
    with pytest.raises(TooLarge, match="8 MiB"):
        read_calendar_dates(bytes(MAX_FILE_BYTES + 1), "days.txt")
    with pytest.raises(TooLarge, match="100,000 rows"):
        read("20270104\n" * 100_001)


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the Attemper corpus is not beside this checkout")
@pytest.mark.parametrize(
    ("name", "count", "builtin"), [("A_Stock", 123, "XSHG"), ("China_Legal", 117, "CN"), ("Working", 104, "weekdays")]
)
def test_attempers_calendars(name, count, builtin):
    path = CORPUS / f"{name}_2020.txt"
    dates = read_calendar_dates(path.read_bytes(), path.name, "gb18030")
    assert len(dates) == count
    assert not any(builtin_calendar(builtin).includes(day) for day in dates)
