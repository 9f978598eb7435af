"""The designer previews a sample file, and maps its columns."""

import contextlib
import sqlite3

from playwright.async_api import expect

from tests.console.test_designer import button, pick, publish, ready
from tests.support.diagrams import chain, task


async def test_a_sample_is_previewed_and_mapped(console, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "books.db")) as books:
        books.execute("create table trade (account text, day date)")
    await console.stack.put("connections/books", {"url": f"sqlite://{tmp_path}/books.db"})
    await console.stack.publish(chain(task("in", "load", {"connection": "books", "table": "trade", "file": "a.csv"})))
    page = await console.open("/jobs/job", "author")
    await ready(page)
    await pick(page, "in")
    await button(page, "Try a sample file").click()
    dialog = page.get_by_role("dialog")
    sample = {"name": "a.csv", "mimeType": "text/csv", "buffer": "账号;DAY\n000001;30.09.2025\n".encode()}
    await dialog.locator("input[type=file]").set_input_files(sample)
    await expect(dialog.get_by_text('its header has "账号"')).to_be_visible()
    await dialog.get_by_label("account").select_option("账号")
    await expect(dialog.get_by_role("cell")).to_have_text(["000001", "2025-09-30"])
    await console.photograph(page, "load-preview")
    await page.keyboard.press("Escape")
    await publish(page)
    await expect(page.get_by_text("Published v2")).to_be_visible()
    assert "账号" in await console.stack.get("jobs/job/flow")
