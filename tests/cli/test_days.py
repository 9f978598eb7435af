"""A folder's defaults, and the commands that redo and override."""

import pytest

from batonflow.definitions import read_folder
from batonflow.schemas.errors import BadInput
from tests.support.diagrams import chain, task


def test_a_folder_gives_defaults_to_the_jobs_beside_it(cli, tmp_path):
    cli.write(
        "fund/defaults.yaml", "once: true\ndeadline: 06:00\nparameters:\n  a: {type: string}\n  b: {type: string}\n"
    )
    cli.write("fund/nav.yaml", "deadline: null\nafter: prices\nparameters:\n  a: null\n  c: {type: string}\n")
    cli.write("fund/prices.bpmn", chain(job="prices"))
    cli.write("fund/other/fees.yaml", "{}")
    jobs = read_folder(tmp_path / "fund").jobs
    nav, prices = jobs["nav"], jobs["prices"]
    assert (nav.once, nav.deadline, nav.after, list(nav.parameters)) == (True, None, ["prices"], ["b", "c"])
    assert (prices.deadline, list(prices.parameters), jobs["fees"].once) == ("06:00", ["a", "b"], False)
    assert read_folder(tmp_path / "fund/prices.bpmn").jobs == {"prices": prices}
    for file, text, cause in (("fund", "onse: true", "line 1.*once"), ("empty", "once: true", "no job beside it")):
        cli.write(f"{file}/defaults.yaml", text)
        with pytest.raises(BadInput, match=cause.replace("line 1", "defaults.yaml")):
            read_folder(tmp_path / file)


def test_from_a_waiver_to_a_redo(served):
    day = ("--business-date", "2025-09-30")
    for job in ("prices", "fx", "rates", "nav"):
        served.write(f"night/{job}.bpmn", chain(task("work"), job=job))
    served.write("night/nav.yaml", "after: [prices, fx, rates]")
    served("apply", "night")
    served("start", "prices", *day, "--wait")
    served("mark-done", "fx", *day, "--reason", "by hand")
    (run,) = served.json("runs", "--job", "nav")["items"]
    assert "no longer waits for rates" in served("waive", run["id"], "rates").stdout
    served("mark-done", "rates", *day)
    while served.json("show", run["id"])["status"] != "succeeded":
        pass
    assert "work (noop)" in served("redo", "prices", *day, "--dry-run").stdout
    done = served.json("redo", "prices", *day)
    assert [(each["job"], each["status"]) for each in done["items"]] == [("prices", "succeeded"), ("nav", "succeeded")]
    assert done["id"] in served("redo", "--list").stdout
    assert "Outdated" in served("show", run["id"]).stdout


def test_day_starts_and_prints_a_date(served):
    for job in ("quotes", "marks"):
        served.write(f"evening/{job}.bpmn", chain(task("work"), job=job))
    served.write("evening/quotes.yaml", "triggers: {night: {type: cron, expression: 0 18 * * *, paused: true}}")
    served.write("evening/marks.yaml", "after: quotes")
    served("apply", "evening")
    assert "Jobs started for 2025-10-09: 1" in served("day", "2025-10-09", "--start").stdout
    while served.json("day", "2025-10-09")["jobs"][-1]["state"] != "succeeded":
        pass
    assert "Critical path: quotes > marks" in served("day", "2025-10-09").stdout
    supposed = served.json("day", "--what-if", "quotes=2999-01-01T21:00Z")["jobs"]
    assert [job["expected_start"][:16] for job in supposed if job["job"] == "marks"] == ["2999-01-01T21:00"]
