"""The commands for calendars, triggers, backfills and forecasts."""

import json

from tests.support.diagrams import chain, task


def test_from_a_holiday_file_to_a_backfill(served):
    served.write("days.txt", "20250603|端午\r\n".encode("gb18030"))
    assert "--encoding" in served("calendar", "import", "ours", "days.txt", exits=2).stderr
    imported = served("calendar", "import", "ours", "days.txt", "--encoding", "gb18030").stdout
    assert "from 2025-01-01 until 2025-12-31" in imported
    assert "ours" in served("calendar", "list").stdout
    assert "2025-06  01 03 07" in served("calendar", "show", "ours", "--year", "2025").stdout
    shown = served("triggers", "preview", "0 12 * * *", "--calendar", "ours", "--after", "2025-12-31").stdout
    assert "2025-12-31T12:00:00+00:00\nNo more fires: calendar ours ends" in shown

    trigger = {"type": "cron", "expression": "0 12 * * *", "calendar": "ours", "variables": {"market": "SH"}}
    served.write("defs/jobs/eod.bpmn", chain(task("work"), job="eod"))
    served.write("defs/jobs/eod.yaml", json.dumps({"timezone": "Asia/Shanghai", "triggers": {"noon": trigger}}))
    served("apply", "defs")
    assert "beyond_calendar" in served("triggers", "list").stdout
    forecast = served("forecast", "2025-06-02").stdout
    assert "market = SH" in forecast and "2025-06-02 12:00:00 Asia/Shanghai" in forecast
    assert served.json("triggers", "pause", "eod")["items"][0]["state"] == "paused"
    assert "beyond_calendar" in served("triggers", "resume", "eod", "noon").stdout

    dates = ("backfill", "eod", "--from", "2025-06-01", "--to", "2025-06-04")
    assert "2 not started" in served(*dates, "--dry-run").stdout
    backfill = served.json(*dates)
    assert [(run["business_date"], run["status"]) for run in backfill["runs"]] == [
        ("2025-06-02", "succeeded"),
        ("2025-06-04", "succeeded"),
    ]
    assert backfill["id"] in served("backfill", "eod", "--list").stdout
