"""Two authors, or two tabs, at one job: nobody's work is lost, or published unseen."""

import re

from playwright.async_api import expect

from tests.console.canvas import import_file, publish, ready, rename, save_draft, shape
from tests.console.editing import button, submit
from tests.support.diagrams import chain, script, task


async def test_anothers_draft_is_named_and_neither_destroyed_nor_published_unannounced(console):
    await console.stack.publish(chain(task("a"), task("b")))
    ann = await console.open("/jobs/job", "author", "ann")
    await rename(ann, "a", "Unfinished")
    await save_draft(ann)
    bo = await console.open("/jobs/job", "author", "bo")
    dialog = bo.get_by_role("dialog")
    await expect(bo.locator(".toolbar")).to_contain_text(re.compile(r"Draft by ann, saved \d{4}-"))

    await import_file(bo, chain(task("imported")))
    await expect(shape(bo, "imported")).to_be_visible()
    await button(bo, "Save draft").click()
    await expect(dialog).to_contain_text("Draft by ann")
    await button(dialog, "Cancel").click()
    await button(bo, "Publish").click()
    await expect(dialog).to_contain_text("It is not part of this version, and is kept")
    await submit(bo, "Publish")
    assert "imported" in await console.stack.get("jobs/job/flow")
    assert "Unfinished" in await console.stack.get("jobs/job/draft")

    await button(bo, "Open it").click()
    await expect(shape(bo, "a")).to_contain_text("Unfinished")
    await rename(bo, "b", "Renamed")
    await save_draft(bo)
    await button(bo, "Publish").click()
    await expect(dialog).to_contain_text(re.compile("Draft by ann, bo, saved .* Its changes are published too"))
    await expect(dialog).to_contain_text("bo published v2")
    await expect(dialog.get_by_role("list", name="Changes")).to_contain_text("Unfinished")
    await submit(bo, "Publish")
    await expect(bo.get_by_text("Published v3", exact=True)).to_be_visible()
    assert (await console.stack.get("jobs/job/versions"))["draft"] is None


async def test_versions_and_a_rollback_draw_their_difference(console):
    await console.stack.publish(chain(script("fees", "set -e\nfees 3"), task("old")))
    await console.stack.publish(chain(script("fees", "set -e\nfees 4"), task("new")))
    page = await console.open("/jobs/job", "author")
    await ready(page)
    await button(page, "Versions").click()
    await button(page.get_by_role("group", name="v2"), "Changes").click()
    shown = page.locator(".difference")
    await expect(shape(shown, "fees")).to_have_class(re.compile("tone-orange"))
    await expect(shape(shown, "new")).to_have_class(re.compile("tone-teal"))
    await expect(shown.locator("[data-line=added]").first).to_have_text("+ fees 4")
    await button(shown, "Removed old").click()
    await expect(shape(shown, "old")).to_have_class(re.compile("tone-red"))
    await page.keyboard.press("Escape")

    await button(page, "Roll back").click()
    await expect(shape(shown, "old")).to_have_class(re.compile("tone-teal"))
    await console.stack.publish(chain(task("meanwhile")))
    await button(page, "Roll back to version 1").click()
    await expect(page.get_by_text("is now at version 3")).to_be_visible()


async def test_the_badge_names_the_version_on_the_canvas(console):
    await console.stack.publish(chain(task("a")))
    page = await console.open("/jobs/job", "author")
    await ready(page)
    await console.stack.publish(chain(task("b")))
    await page.evaluate("dispatchEvent(new Event('visibilitychange'))")
    await expect(page.get_by_text("Earlier version v1")).to_be_visible()
    await button(page, "Open it").click()
    await expect(page.get_by_text("Published v2", exact=True)).to_be_visible()
    await expect(shape(page, "b")).to_be_visible()


async def test_each_tab_keeps_its_own_work_and_a_new_job_gets_none(console):
    await console.stack.publish(chain(task("a")))
    first = await console.open("/jobs/job", "author")

    async def new_tab():
        tab = await first.context.new_page()
        await console.go(tab, "/jobs/job")
        await ready(tab)
        return tab

    second = await new_tab()
    await rename(second, "a", "Second")
    await rename(first, "a", "First")
    await publish(first)
    for tab, name in ((second, "Second"), (first, "First")):
        await tab.reload()
        await expect(shape(tab, "a")).to_contain_text(name)
    await second.close()
    third = await new_tab()
    await expect(shape(third, "a")).to_contain_text("Second")

    await console.stack.call("DELETE", "jobs/job")
    await console.stack.put("jobs/job", {})
    await third.reload()
    await ready(third)
    await expect(third.get_by_text("Not published")).to_be_visible()
    await expect(shape(third, "a")).to_have_count(0)
