"""Working the diagram as a person does."""

from playwright.async_api import expect

from tests.console.editing import button, submit
from tests.support.stacks import eventually


def shape(page, id):
    return page.locator(f'.djs-element[data-element-id="{id}"]')


def field(page, label):
    return page.get_by_role("textbox", name=label, exact=True)


async def ready(page):
    await expect(page.locator(".stage[data-ready]")).to_be_visible()


async def publish(page):
    await button(page, "Publish").click()
    await submit(page, "Publish")


async def import_file(page, content):
    await ready(page)
    await page.locator("input[type=file]").set_input_files(
        {"name": "a.bpmn", "mimeType": "text/xml", "buffer": content}
    )


async def rename(page, node, name):
    await ready(page)
    await pick(page, node)
    await field(page, "Name").fill(name)
    await expect(page.get_by_text("Unsaved changes", exact=True)).to_be_visible()


async def save_draft(page):
    await button(page, "Save draft").click()
    await expect(page.get_by_text("Draft saved")).to_be_visible()


async def pick(page, id):
    async def is_selected():
        return "selected" in await shape(page, id).get_attribute("class")

    async def click():  # bpmn-js ignores a click that comes just after a drag
        if not await is_selected():
            await shape(page, id).locator(".djs-hit").first.click(force=True)
        return await is_selected()

    await eventually(click)


async def drag_out(page, item, x, y, typing=None):
    """Drag a palette item to a point of the canvas, and return the new element's id."""
    await page.get_by_role("group", name="Palette").get_by_role("button", name=item, exact=True).hover()
    stage = await page.locator(".stage").bounding_box()
    await page.mouse.down()
    await page.mouse.move(stage["x"] + x, stage["y"] + y, steps=5)
    await page.mouse.move(stage["x"] + x + 1, stage["y"] + y)
    await page.mouse.up()
    await (page.keyboard.type(typing) if typing else page.keyboard.press("Escape"))  # its label is open for typing
    return await page.locator(".djs-shape.selected").get_attribute("data-element-id")


async def connect(page, source, target):
    """Draw a flow, which is then selected."""
    await pick(page, source)
    await page.locator('.djs-context-pad [data-action="connect"]').click()
    box = await shape(page, target).locator(".djs-hit").first.bounding_box()
    await page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
    await page.mouse.down()
    await page.mouse.up()
    await expect(page.locator(".djs-connection.selected")).to_have_count(1)
