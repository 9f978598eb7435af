"""Steps that the tests of forms and lists share."""

import re

from playwright.async_api import expect

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def field(page, name):
    return page.get_by_role("dialog").get_by_label(re.compile(rf"^{re.escape(name)}( \*)?$")).first


def row(page, name):
    return page.get_by_role("row").filter(has=page.get_by_text(name, exact=True)).first


async def fill(page, **values):
    """`Pool_size="3"` fills the field labelled "Pool size"."""
    for name, value in values.items():
        await field(page, name.replace("_", " ")).fill(value)


async def choose(page, name, option):
    await page.get_by_role("textbox", name=name, exact=True).click()
    await page.get_by_role("option", name=option, exact=True).click()


async def submit(page, name):
    await button(page.get_by_role("dialog"), name).click()
    await expect(page.get_by_role("dialog")).to_have_count(0)


async def delete(page, name):
    await button(page, f"Delete {name}").click()
    await submit(page, "Delete")
    await expect(row(page, name)).to_have_count(0)


async def browser_storage(page):
    return await page.evaluate("JSON.stringify([{...localStorage}, {...sessionStorage}, location.href])")
