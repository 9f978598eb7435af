"""The map of the day, and every action on it."""

import pytest
from playwright.async_api import expect

from tests.console.editing import button, choose, field, fill, row, submit
from tests.console.test_phone import SCROLLS_SIDEWAYS
from tests.support.days import counts, day_becomes, define_graph, latest
from tests.support.gates import DAY, finish
from tests.support.nights import define_night, move_to, play_night

PAUSED = {"triggers": {"night": {"type": "cron", "expression": "0 18 * * *", "paused": True}}}


def box(page, name):
    return page.locator(".map-box").filter(has=page.get_by_text(name, exact=True))


async def shows(page, **states):
    for name, state in states.items():
        await expect(box(page, name)).to_have_attribute("data-state", state)


@pytest.mark.parametrize("width", [1440, 390])
async def test_a_day_is_started_overridden_and_redone_from_its_map(console, width):
    stack = console.stack
    await define_graph(stack, "b", a=PAUSED, x={}, y={}, b="axy", c="b", d="b")
    page = await console.open(f"/today?date={DAY}", role="operator", width=width)
    await shows(page, a="expected", c="expected")
    await button(page, "Start the day").click()
    await submit(page, "Start the day")
    await shows(page, a="succeeded", b="pending")
    await box(page, "x").click()
    await button(page, "Mark done").click()
    await fill(page, Reason="loaded by hand")
    await submit(page, "Mark done")
    await expect(page.get_by_role("complementary", name="x")).to_contain_text("loaded by hand")
    await box(page, "b").click()
    await button(page, "Waive y").click()
    await submit(page, "Waive")
    await finish(stack, await latest(stack, "b"))
    await shows(page, c="succeeded", d="succeeded")

    await redo_all_but_d(stack, page)
    await console.photograph(page, f"map-redo-{width}")
    assert await page.evaluate(SCROLLS_SIDEWAYS) == []
    await finish(stack, await latest(stack, "b"), "failed")
    redos = page.get_by_role("region", name="Redos")
    await expect(button(redos, "Resume")).to_be_visible()
    await button(redos, "Cancel the redo").click()
    await submit(page, "Cancel the redo")
    await expect(redos).to_contain_text("Cancelled")
    assert await counts(stack, "abcd") == [2, 2, 1, 1]
    await shows(page, c="outdated", d="succeeded")

    await console.go(page, "/runs?job=c")
    await row(page, "Outdated").get_by_role("link").first.click()
    await expect(page.get_by_role("alert")).to_contain_text(f"ran again for {DAY}")
    await button(page, "Accept as it is").click()
    await submit(page, "Accept as it is")
    await day_becomes(stack, c="succeeded")
    await expect(button(page, "Accept as it is")).to_have_count(0)


async def redo_all_but_d(stack, page):
    await stack.post("jobs/y/mark-done", {"business_date": DAY})
    await box(page, "a").click()
    await button(page, "Redo").click()
    await expect(page.get_by_role("dialog").get_by_role("checkbox")).to_have_count(4)
    await field(page, "d").click()
    await expect(page.get_by_role("dialog")).to_contain_text("Accepted as it is")
    await submit(page, "Redo")
    await day_becomes(stack, b="running")


async def test_the_map_predicts_searches_folds_and_follows_a_job(console):
    stack = console.stack
    await define_night(stack, deadline="23:00", project="fund")
    await play_night(stack, "2025-08-28", clearing=30, books=60, nav=30)
    move_to(stack, "2025-09-01T12:00")
    page = await console.open(role="viewer")
    await expect(box(page, "nav")).to_contain_text("~04:00")  # the browser is in Shanghai
    await expect(page.locator(".map-box[data-critical] b")).to_have_text(["clearing", "books", "nav"])
    await page.get_by_label("Find a job").fill("OO")
    await expect(page.locator(".map-box b")).to_have_text(["books"])
    await page.get_by_label("Find a job").clear()
    await choose(page, "Fold projects", "root")
    await page.keyboard.press("Escape")
    await expect(box(page, "root")).to_contain_text("0 of 3 succeeded")
    await box(page, "root").click()
    await box(page, "clearing").click()
    await expect(button(page, "Mark done").or_(button(page, "Start the day"))).to_have_count(0)
    await console.photograph(page, "map-graph")
    await page.get_by_label("Show only its upstream and downstream").click()
    await expect(page.locator(".map-box b")).to_have_text(["clearing", "books", "nav"])
    await page.get_by_label("What if its inputs come at").fill("21:30")
    await button(page, "Predict").click()
    await expect(box(page, "nav")).to_contain_text("Late · ~07:30")
    await page.get_by_text("Timeline", exact=True).click()
    await expect(page.locator("button.map-row")).to_have_text(["clearing~06:00", "books~07:00", "nav~07:30"])
    await console.photograph(page, "map-timeline")
    await button(page, "Back to the real times").click()
    await expect(page.locator("button.map-row").last).to_have_text("nav~04:00")
    chinese = await console.open("/today?view=timeline&job=nav", role="viewer", language="zh", width=390)
    await expect(chinese.get_by_role("complementary", name="nav")).to_contain_text("预计结束")
    await console.photograph(chinese, "map-phone")
    assert await chinese.evaluate(SCROLLS_SIDEWAYS) == []


async def test_a_job_s_settings_say_what_it_comes_after_and_which_dates_it_awaits(console):
    stack = console.stack
    await define_graph(stack, prices={}, nav={})
    page = await console.open("/jobs/nav/settings")
    await choose(page, "Comes after", "prices")
    await page.keyboard.press("Escape")
    await button(page, "Save").click()
    await expect(button(page, "Discard")).to_have_count(0)
    await console.go(page, "/jobs/nav/conditions")
    await button(page, "New condition").click()
    await field(page, "Waits for").select_option("job")
    await fill(page, Name="dailies", Job="prices", For_another_date="T-1")
    await field(page, "For every open day of").select_option("month")
    await submit(page, "Save")
    await expect(row(page, "dailies")).to_contain_text("prices (T-1, The month)")
    saved = (await stack.get("export"))["jobs"]["nav"]
    condition = {"type": "job", "job": "prices", "date": "T-1", "period": "month"}
    assert (saved["after"], saved["conditions"]) == (["prices"], {"dailies": condition})
