"""Keeping calendars through the API."""

import io
from datetime import date, timedelta

import openpyxl
import pytest

from tests.support.firing import cron, define
from tests.support.stacks import embedded_only


async def test_a_calendar_is_kept_until_nothing_uses_it(stack):
    saved = await stack.put("calendars/ours", {"excluded_weekdays": ["SUN"], "excluded_dates": ["2027-10-01"]})
    assert saved["covers_until"] == "2027-12-31"
    assert await stack.get("calendars/ours") == saved
    items = (await stack.get("calendars"))["items"]
    assert items[0] == {"name": "ours", "builtin": False, "covers_until": "2027-12-31"}
    assert {"weekdays", "CN", "XSHG"} < {item["name"] for item in items if item["builtin"]}
    year = await stack.get("calendars/ours/years/2027")
    assert (len(year["open"]), len(year["closed"])) == (312, 53)
    assert (await stack.get("calendars/ours/years/2028"))["open"] == []

    await define(stack, {"t": cron("@daily", calendar="ours")})
    assert "job job" in (await stack.call("DELETE", "calendars/ours", status=409))["detail"]
    await define(stack, {})
    await stack.call("DELETE", "calendars/ours")
    await stack.get("calendars/ours", status=404)
    await stack.call("DELETE", "calendars/XSHG", status=409)


async def test_imports_add_to_what_is_there(stack):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["日期"])
    book.active.append([date(2028, 1, 3)])
    book.save(file)

    await stack.post("calendars/ours/import", "20271001|国庆\r\n".encode("gb18030"), encoding="gb18030")
    await stack.post("calendars/ours/import", file.getvalue(), filename="2028.xlsx")
    reply = await stack.post("calendars/ours/import", b"date\n2027/10/9\n", days="open")

    assert reply["calendar"] == {
        "excluded_weekdays": ["SAT", "SUN"],
        "excluded_dates": ["2027-10-01", "2028-01-03"],
        "included_dates": ["2027-10-09"],
        "covers_from": "2027-01-01",
        "covers_until": "2028-12-31",
    }
    assert (await stack.post("calendars/ours/import", b"2027-10-09"))["calendar"]["included_dates"] == []


@embedded_only
async def test_the_weekly_pattern_of_a_new_calendar_fits_its_file(stack):
    await stack.post("calendars/listed/import", b"2027-01-04\n2027-01-09", days="open")
    assert (await stack.get("calendars/listed/years/2027"))["open"] == ["2027-01-04", "2027-01-09"]

    days = (date(2027, 1, 1) + timedelta(number) for number in range(365))
    weekends = [day.isoformat() for day in days if day.weekday() > 4 and day != date(2027, 10, 9)]
    await stack.post("calendars/spelt/import", "\n".join(weekends).encode())
    assert (await stack.get("calendars/spelt/years/2027"))["closed"] == weekends

    await stack.post("calendars/daily/import", b"2027-01-04", excluded_weekdays="none")
    assert (await stack.get("calendars/daily/years/2027"))["closed"] == ["2027-01-04"]


@embedded_only
@pytest.mark.parametrize(
    "saving",
    [
        ("POST", "calendars/ours/import", b"2026-12-25"),
        ("PUT", "calendars/ours", {"excluded_dates": ["2026-12-25"]}),
        ("POST", "apply", {"calendars": {"ours": {"excluded_dates": ["2026-12-25"]}}}),
    ],
)
async def test_a_list_says_nothing_of_earlier_years(stack, saving):
    await stack.call(*saving)
    await define(stack, {"t": cron("@daily", calendar="ours")})
    christmas = {"from": "2025-12-24", "to": "2025-12-26", "dry_run": True}
    assert "begins on 2026-01-01" in (await stack.post("jobs/job/backfills", christmas, status=422))["detail"]
    await stack.post("calendars/ours/import", b"2025-12-25")
    runs = (await stack.post("jobs/job/backfills", christmas))["runs"]
    assert [run["business_date"] for run in runs] == ["2025-12-24", "2025-12-26"]


@embedded_only
async def test_an_import_extends_a_built_in_calendar(stack):
    before = await stack.get("calendars/XSHG")
    year = int(before["covers_until"][:4]) + 1
    after = (await stack.post("calendars/XSHG/import", f"{year}-10-01".encode()))["calendar"]
    assert after["excluded_dates"] == [*before["excluded_dates"], f"{year}-10-01"]
    assert after["covers_until"] == f"{year}-12-31"


@embedded_only
async def test_a_bad_file_is_refused_and_changes_nothing(stack):
    saved = (await stack.post("calendars/ours/import", b"2027-10-01"))["calendar"]
    year = (date(2027, 1, 1) + timedelta(number) for number in range(365))
    with_open_column = "\n".join(f"{day},{int(day.weekday() < 5)}" for day in year).encode()
    for file, query, words in [
        (with_open_column, {}, "the status '1' could mean open or closed"),
        (with_open_column, {"statuses": "0=closed,1=closed"}, "Keep only the rows of closed days"),
        (with_open_column, {"days": "open", "statuses": "0=open,1=open"}, "Keep only the rows of open days"),
        (b"2027-01-04\n03/04/2027\n", {"filename": "days.csv"}, "days.csv: row 2"),
        (b"2027-01-04\n2027-02-30\n", {}, "row 2"),
        ("2027-01-04|元旦".encode("gb18030"), {}, "encoding"),
        (b"", {}, "no dates"),
        (b"2029-01-01", {}, "no date in 2028"),
        (b"2025-01-01", {}, "no date in 2026"),
        (b"2027-01-04", {"excluded_weekdays": "SAT,SON"}, "excluded_weekdays"),
    ]:
        assert words in (await stack.post("calendars/ours/import", file, status=422, **query))["detail"]
    assert await stack.get("calendars/ours") == saved


@embedded_only
async def test_an_import_never_shrinks_what_a_calendar_covers(stack):
    await stack.put("calendars/ours", {"excluded_weekdays": ["SUN"]})
    for name in ("weekdays", "ours"):
        await stack.post(f"calendars/{name}/import", b"2027-10-01")
        assert "2027-10-01" in (await stack.get(f"calendars/{name}/years/2027"))["closed"]
        for year in (2020, 2030):
            assert f"{year}-10-01" in (await stack.get(f"calendars/{name}/years/{year}"))["open"]
    refusal = await stack.post("calendars/XSHG/import", b"2026-03-02", covers_until="2026-12-31", status=422)
    assert "already covers" in refusal["detail"]


@embedded_only
async def test_an_import_honours_statuses_and_a_date_format(stack):
    file = b"03/05/2027,c\n24/12/2027,h\n"
    reply = await stack.post("calendars/ours/import", file, date_format="dd/MM/yyyy", statuses="h=open,c=closed")
    assert (reply["calendar"]["excluded_dates"], reply["open_dates"]) == (["2027-05-03"], 1)

    half_year = [date(2027, 1, 1) + timedelta(number) for number in range(181)]
    daily = "\n".join(["cal_date,is_open", *(f"{day:%Y%m%d},{int(day.weekday() < 4)}" for day in half_year)])
    await stack.post("calendars/daily/import", daily.encode())
    days = await stack.get("calendars/daily/years/2027")
    assert days["open"] == [str(day) for day in half_year if day.weekday() < 4]


@embedded_only
async def test_an_ambiguous_built_in_name_says_what_to_use(stack):
    assert "AU-NSW" in (await stack.get("calendars/AU", status=404))["detail"]
    assert "2027-01-26" in (await stack.get("calendars/AU-NSW/years/2027"))["closed"]


async def test_a_date_cannot_be_both_open_and_closed(stack):
    both = {"excluded_dates": ["2027-10-01", "2027-10-09"], "included_dates": ["2027-10-09"]}
    [problem] = (await stack.put("calendars/ours", both, status=422))["problems"]
    assert problem["element"] == "included_dates" and "2027-10-09 is listed as both" in problem["cause"]
