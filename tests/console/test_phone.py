"""Operating at the width of a phone."""

import os
import time

import pytest
from playwright.async_api import expect

from tests.console.canvas import ready, shape
from tests.console.editing import button
from tests.support.diagrams import chain, element, script, task

SCROLLS_SIDEWAYS = """() => [...document.querySelectorAll("html, .page-header, .page-body, .run-page, .day-panel")]
    .filter(box => box.scrollWidth > box.clientWidth + 1).map(box => box.className || box.tagName)"""
# The others are for a person to look at, and cost time.
VIEWS = [("en", 390), *([("zh", 390), ("en", 1280), ("zh", 1280)] if os.environ.get("SCREENSHOTS") else [])]


@pytest.mark.parametrize(("language", "width"), VIEWS)
async def test_every_page_for_operating_fits_and_a_run_can_be_recovered(console, language, width):
    stack, job = console.stack, "end-of-day-settlement"
    await stack.publish(chain(task("fetch"), script("post", 'seq 30; echo "no such account"; [ "$ok" ]')), job)
    daily = {"type": "cron", "expression": "30 15 * * *", "timezone": "Asia/Shanghai"}
    await stack.put(f"jobs/{job}", {"triggers": {"close": daily}, "deadline": "23:59"})
    await stack.post(f"jobs/{job}/backfills", {"from": "2025-06-02", "to": "2025-06-03"})
    await stack.publish(chain(element("userTask", "sign")), "payments")
    await stack.act(await stack.start("payments"), "reject", "sign", reason="the total is wrong")
    run = await stack.start(job, wait=20)
    page = await console.open(language=language, width=width)
    pages = {
        "today": ".day-row",
        "alerts": "tbody tr",
        "runs": "tbody tr",
        "forecast": "tbody tr",
        "audit": "tbody tr",
        "jobs": "tbody tr",
        f"jobs/{job}/backfill": "tbody tr",
        "system/servers": "tbody tr",
        f"runs/{run['id']}": ".stage[data-ready]",
    }
    for number, (path, content) in enumerate(pages.items()):
        await console.go(page, f"/{path}")
        await expect(page.locator(f'.nav-link[aria-current][href="#/{path.split("/")[0]}"]')).to_be_attached()
        await expect(page.locator(content).first).to_be_visible()
        await console.photograph(page, f"{width}-{language}-{number}")
        assert await page.evaluate(SCROLLS_SIDEWAYS) == [], path
    if (language, width) != VIEWS[0]:
        return

    await ready(page)
    await page.get_by_role("tab", name="Log").tap()
    await expect(page.get_by_role("log")).to_contain_text("no such account")
    await expect(page.get_by_role("log").get_by_text("no such account")).to_be_in_viewport()
    for part in (page.locator(".stage"), page.get_by_role("log")):
        box = await part.bounding_box()
        assert box["width"] == width and box["height"] > 200
    await console.photograph(page, "390-log")
    await page.locator(".stage").evaluate("stage => stage.scrollIntoView()")
    before = await shape(page, "fetch").bounding_box()
    finger = await page.context.new_cdp_session(page)
    swipe = (("touchStart", [0]), ("touchMove", [-20]), ("touchMove", [-40]), ("touchEnd", []))
    began = time.time()
    for step, (kind, xs) in enumerate(swipe):
        points = [{"x": before["x"] + x, "y": before["y"] - 30} for x in xs]
        at = began + step * 0.008  # a quick swipe, however busy the machine is
        await finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": at})
    assert round((await shape(page, "fetch").bounding_box())["x"] - before["x"]) == -40
    await shape(page, "fetch").tap()
    await expect(page.locator(".inspector").get_by_text("fetch").first).to_be_in_viewport()
    await shape(page, "post").tap()
    await button(page, "Skip").tap()
    await expect(page.locator("header [data-status]")).to_have_text("Succeeded")
    await button(page, "Menu").tap()
    await console.photograph(page, "390-menu")
    await page.get_by_role("link", name="Alerts", exact=True).tap()
    await expect(page.get_by_role("heading", name="Alerts")).to_be_in_viewport()
    await expect(page.locator(".sidebar")).to_be_hidden()
