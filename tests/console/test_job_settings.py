"""A job's parameters, conditions and settings, in the browser."""

import re
import sqlite3
from contextlib import closing
from decimal import Decimal

from playwright.async_api import expect

from tests.console.editing import MARKUP, button, submit
from tests.support.diagrams import chain, script, task


async def begin(page, what, name, label, type):
    await page.get_by_role("button", name=f"New {what}").click()
    await page.get_by_role("dialog").get_by_label("Name").fill(name)
    await page.get_by_role("dialog").get_by_label(label).select_option(type)


async def test_parameters_reach_a_run_and_a_secret_is_write_only(console):
    stack = console.stack
    await stack.publish(chain(script("check", 'test "$key" = hunter2-hunter2', inputs={"secrets": "key"})))
    await stack.put("parameters/market", {"type": "string", "value": "SH"})
    page = await console.open("/jobs/job/parameters", role="author")
    await begin(page, "parameter", "key", "Type", "secret")
    await page.get_by_label("Value", exact=True).fill("hunter2-hunter2")
    assert "hunter2" not in await page.evaluate("JSON.stringify(localStorage)")
    await submit(page, "Save")
    for name, type, text in [
        ("cap", "decimal", "12345678901234567890.10"),
        ("day", "trade_date", "T-1"),
        ("ids", "list", "[9007199254740993]"),
    ]:
        await begin(page, "parameter", name, "Type", type)
        await page.get_by_label("Default value").fill(text)
        await submit(page, "Save")
    await page.get_by_role("button", name="Edit key").click()
    await expect(page.get_by_label("Value", exact=True)).to_have_value("")
    await submit(page, "Save")
    await page.get_by_placeholder("Choose…").click()
    await page.get_by_role("option", name="market").click()
    await page.get_by_role("button", name="Save").click()
    await expect(page.get_by_role("button", name="Discard")).to_have_count(0)

    run = await stack.start(business_date="2027-03-02", wait=20)
    assert run["status"] == "succeeded"
    expected = {"cap": Decimal("12345678901234567890.10"), "day": 20270301, "ids": [9007199254740993], "market": "SH"}
    assert expected.items() <= run["variables"].items()

    await page.get_by_role("button", name="Delete cap").click()
    await page.get_by_role("button", name="Delete", exact=True).click()
    await expect(page.get_by_role("button", name="Edit cap")).to_have_count(0)
    assert set((await stack.get("jobs/job"))["parameters"]) == {"key", "day", "ids"}


async def test_check_now_and_warnings_while_typing_and_on_saving(console, tmp_path):
    stack = console.stack
    with closing(sqlite3.connect(tmp_path / "books.db")) as books:
        books.executescript("create table closed (day text); insert into closed values ('2027-03-01')")
    await stack.put("connections/books", {"url": f"sqlite:///{tmp_path}/books.db"})
    await stack.publish(chain(task("a")))
    page = await console.open("/jobs/job/conditions")
    await begin(page, "condition", "closed", "Waits for", "sql")
    await page.get_by_role("textbox", name="Connection").fill("books")
    await page.get_by_role("textbox", name="SQL query").fill("select count(*) from closed where day = :dya")
    await expect(page.get_by_text("no parameter named dya")).to_be_visible()
    await page.get_by_role("textbox", name="SQL query").fill("select 1 from closed where day = :run.business_date")
    await expect(page.get_by_text("no parameter named")).to_have_count(0)
    await page.get_by_label("Give up after").fill("6")
    await submit(page, "Save")
    assert (await stack.get("jobs/job"))["conditions"]["closed"]["give_up_after"] == "PT6H"

    for day, verdict in [("2027-03-02", "A run for 2027-03-02 would wait."), ("2027-03-01", "All conditions hold")]:
        await page.get_by_label("Business date").fill(day)
        await page.get_by_role("button", name="Check now").click()
        await expect(page.get_by_role("alert").filter(has_text=verdict)).to_be_visible()
    assert (await stack.get("runs"))["items"] == []

    absent = {"type": "job", "job": "absent"}
    await stack.put("jobs/job", {"conditions": {"closed": absent, "已清算": absent}})
    await console.go(page, "/jobs/job/settings")
    await page.get_by_label("Deadline").fill("18:00")
    await button(page, "Save").click()
    cause = "there is no job named absent$"
    await expect(page.get_by_role("alert").filter(has_text="Warning")).to_have_text(
        [re.compile(rf"^Warning about \S+\.{name}{cause}") for name in ("closed", "已清算")]
    )


async def test_settings_survive_a_reload_and_a_stale_save_is_a_conflict(console):
    stack = console.stack
    await stack.publish(chain(task("pay")))
    page = await console.open("/jobs/job/settings")
    await page.get_by_label("Deadline").fill("18:00")
    await page.get_by_label("If a run arrives").select_option("skip")
    await page.get_by_label("Send alerts to").select_option("chosen")
    await stack.put("jobs/job", {"deadline": "19:00", "description": "theirs"})
    await page.reload()
    await expect(page.get_by_label("Deadline")).to_have_value("18:00")
    await page.get_by_role("button", name="Save").click()
    await expect(page.get_by_role("alert")).to_contain_text(re.compile("Someone else changed.*19:00", re.S))
    assert (await stack.get("jobs/job"))["deadline"] == "19:00"

    await page.get_by_role("button", name="Replace it with mine").click()
    await expect(page.get_by_text("Unsaved changes")).to_have_count(0)
    mine = {"deadline": "18:00", "overlap": "skip", "alerts": [], "description": "theirs"}
    assert mine.items() <= (await stack.get("jobs/job")).items()


async def test_a_node_is_held_and_released_for_a_date(console):
    await console.stack.publish(chain(task("pay")))
    page = await console.open("/jobs/job/settings", role="operator")
    await page.get_by_role("button", name="Hold a node").click()
    dialog = page.get_by_role("dialog")
    await dialog.get_by_label("Business date").fill("2099-01-08")
    await dialog.get_by_label("Node").select_option("pay")
    await dialog.get_by_role("button", name="Hold").click()
    await page.get_by_role("button", name="Release").click()
    assert (await console.stack.get("jobs/job/holds"))["by_date"] == {"2099-01-08": ["pay"]}
    await dialog.get_by_role("button", name="Release").click()
    await expect(page.get_by_text("Nothing is held.")).to_be_visible()


async def test_a_viewer_sees_no_actions_and_text_stays_text(console):
    await console.stack.publish(chain(task("pay")))
    await console.stack.publish(chain(task("a")), "other")
    job = {
        "parameters": {"note": {"type": "string", "value": MARKUP}},
        "triggers": {"close": {"type": "cron", "expression": "0 0 1 1 *"}},
        "conditions": {"after": {"type": "job", "job": "other"}},
    }
    await console.stack.put("jobs/job", job)
    await console.stack.put("jobs/job/holds/2099-01-08/pay", {})
    page = await console.open(role="viewer")
    tabs = {
        "parameters": MARKUP,
        "triggers": "Armed",
        "conditions": "other",
        "settings": "2099-01-08",
        "backfill": "No backfills",
    }
    for tab, text in tabs.items():
        await console.go(page, f"/jobs/job/{tab}")
        await expect(page.get_by_role("main")).to_contain_text(text)
        await expect(page.get_by_role("main").get_by_role("button", name=re.compile("^(?!.* month$)"))).to_have_count(0)
