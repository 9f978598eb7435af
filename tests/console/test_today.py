"""The today page, the forecast and alerts, in the browser."""

import re
from datetime import UTC, datetime

from playwright.async_api import expect

from tests.console.editing import button
from tests.support.diagrams import chain, element, script, task


async def test_today_is_home_and_follows_the_date_as_it_goes(console):
    stack = console.stack
    stack.clock.move_to(int(datetime(2030, 3, 5, 12, tzinfo=UTC).timestamp() * 1000))
    page = await console.open()
    await expect(page.get_by_text("Nothing to show for 2030-03-05")).to_be_visible()

    for job in ("clearing", "settle", "report", "good"):
        await stack.publish(chain(task("a")), job)
    await stack.publish(chain(script("a", "exit 3")), "bad")
    await stack.publish(chain(element("userTask", "approve")), "asks")
    await stack.publish(chain(task("pay")), "held")
    await stack.put("jobs/held/holds/2030-03-05/pay", {})
    await stack.put("jobs/settle", {"conditions": {"cleared": {"type": "job", "job": "clearing"}}, "deadline": "12:30"})
    trigger, day = {"type": "cron", "expression": "0 20 * * *"}, {"type": "trade_date", "value": "T-1"}
    await stack.put("jobs/report", {"triggers": {"evening": trigger}, "parameters": {"day": day}})
    for job in ["settle", "bad", "asks", "held", *["good"] * 8]:
        await stack.start(job)
    stack.advance(3600)

    def panel(name):
        return page.get_by_role("region", name=name, exact=True)

    await expect(panel("Waiting")).to_contain_text("job clearing to succeed for 2030-03-05")
    await expect(panel("Waits for a person").locator("b")).to_have_text(["held", "asks"])
    await expect(button(page, "Running 0")).to_be_visible()
    await expect(panel("Late")).to_contain_text("due by 12:30")
    await expect(panel("Expected")).to_contain_text("report")
    await page.reload()  # the side panels are renewed far less often
    await expect(panel("Recent alerts")).to_contain_text("Deadline missed")
    await expect(
        page.get_by_role("button", name="2030-03-05 · Succeeded 8 · Failed 1 · Running 2 · Pending 1")
    ).to_be_visible()
    await console.photograph(page, "today")
    await page.get_by_role("button", name="All 8").click()
    await expect(panel("Succeeded").get_by_role("link")).to_have_count(8)
    await page.get_by_role("button", name="Failed 1", exact=True).click()
    await panel("Failed").get_by_role("link").click()
    await expect(page).to_have_url(re.compile("#/runs/[0-9a-f]{24}"))

    await console.go(page, "/alerts?kind=deadline")
    await expect(page.locator("tbody tr")).to_have_text([re.compile("settle")])
    await console.go(page, "/forecast")
    await expect(page.locator("tbody tr")).to_have_text([re.compile("2030-03-06 20:00:00reporteveningday = 20300305")])


async def test_today_keeps_the_night_after_midnight_and_names_every_zone(console):
    stack = console.stack
    stack.clock.move_to(int(datetime(2030, 3, 5, 22, tzinfo=UTC).timestamp() * 1000))
    await stack.publish(chain(element("userTask", "approve")), "night")
    await stack.publish(chain(task("a")), "close")
    late = {"type": "cron", "expression": "0 23 * * *", "misfire": "skip"}
    await stack.put("jobs/night", {"day_starts": "06:00", "triggers": {"late": late}})
    bell = {"type": "cron", "expression": "30 15 * * *", "timezone": "Asia/Tokyo"}
    await stack.put("jobs/close", {"triggers": {"bell": bell}, "deadline": "18:00"})
    await stack.act(await stack.start("night"), "terminate")
    await stack.idle()
    await stack.stop_server(stack.server)
    stack.advance(4 * 3600)
    await stack.restart()

    page = await console.open()
    for group in ("Terminated", "Missed fires"):
        await expect(page.get_by_role("region", name=group)).to_contain_text("nightFor 2030-03-05")
    await expect(page.get_by_role("region", name="Terminated").locator("time")).to_have_attribute("data-zone", "UTC+8")
    fire = page.get_by_role("region", name="Expected").get_by_role("link", name="close")
    await expect(fire).to_have_accessible_name(re.compile("18:00 Asia/Tokyo.*2030-03-06 15:30:00 Asia/Tokyo"))
    await console.photograph(page, "today-night")
    await console.go(page, "/forecast?job=close")
    await expect(page.get_by_role("cell").first).to_have_accessible_name("2030-03-07 15:30:00 Asia/Tokyo")
