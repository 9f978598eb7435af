"""Resources: defining one, claiming it from a job, and seeing who holds it."""

from playwright.async_api import expect

from tests.console.editing import button, choose, fill, row, submit
from tests.support.diagrams import chain
from tests.support.turnstile import Turnstile


async def test_a_resource_is_defined_claimed_and_watched(console, service):
    stack, calls = console.stack, Turnstile(service)
    await stack.publish(chain(calls.node("post")))
    page = await console.open("/resources", "author")
    await button(page, "New resource").click()
    await fill(page, Name="books", Capacity="1")
    await submit(page, "Create")

    await console.go(page, "/jobs/job/settings")
    await page.get_by_label("Priority", exact=True).fill("-3")
    await choose(page, "Resources", "books")
    await page.keyboard.press("Escape")
    await button(page, "Save").click()
    await expect(button(page, "Discard")).to_have_count(0)
    job = await stack.get("jobs/job")
    assert (job["resources"], job["priority"]) == (["books"], -3)

    first = await stack.start()
    await calls.holds(1)
    second = await stack.start()
    await console.go(page, "/resources")
    await expect(row(page, "books")).to_contain_text("111")
    await button(page, "Who uses books").click()
    await expect(page.get_by_role("dialog")).to_contain_text("1 of 1 held, 1 waiting")

    phone = await console.open(f"/runs/{second['id']}", "viewer", language="zh", width=390)
    await expect(phone.get_by_text(f"正被作业 job 的 post（运行 {first['id']}）占用").first).to_be_visible()
    await console.go(phone, "/resources")
    await button(phone, "谁在使用 books").click()
    await expect(phone.get_by_role("dialog")).to_contain_text("排队中")
    await console.photograph(phone, "resource-claims")
