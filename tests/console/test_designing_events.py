"""Drawing and editing messages, event-based gateways, event subprocesses, links and standard loops."""

import re

from playwright.async_api import expect

from batonflow.engine.bpmn import read_plan
from batonflow.engine.plan import Kind
from tests.console.canvas import drag_out, field, pick, publish, ready, shape
from tests.console.editing import choose
from tests.support.diagrams import START, chain, diagram, element, event_subprocess, on_message, task, with_messages


async def append(page, after, item):
    await pick(page, after)
    await page.get_by_role("group", name="Palette").get_by_role("button", name=item, exact=True).click()
    await page.keyboard.press("Escape")  # its label may be open for typing
    return await selected(page)


async def selected(page):
    return await page.locator(".djs-shape.selected").get_attribute("data-element-id")


async def replace_with(page, kind):
    await page.locator('.djs-context-pad [data-action="replace"]').click()
    await page.locator(f'.djs-popup [data-id="replace-with-{kind}"]').click()
    await page.keyboard.press("Escape")


async def name_message(page, name):
    await field(page, "Message").fill(name)
    await field(page, "Key").fill("${run.business_date}")


async def published_plan(console, page):
    await expect(page.get_by_text("Problems:")).to_have_count(0)
    await publish(page)
    await expect(page.get_by_text("Published v2")).to_be_visible()
    return read_plan((await console.stack.get("jobs/job/flow")).encode())


async def test_draw_a_race_a_link_a_loop_and_event_subprocesses_and_watch_them_run(console):
    await console.stack.publish(diagram(START))
    page = await console.open("/jobs/job", "author")
    await ready(page)
    handler_start = await drag_out(page, "Event subprocess", 230, 130)
    await name_message(page, "amended")
    await page.get_by_label("Stop the rest of the flow").uncheck()
    error_start = await drag_out(page, "Event subprocess", 600, 130)
    await replace_with(page, "error-start")
    error_start = await selected(page)
    target = await drag_out(page, "End of a link", 80, 660)
    await field(page, "Link").fill("on")
    send = await append(page, target, "Send a message")
    await name_message(page, "chased")
    await page.get_by_text("Loop", exact=True).click()
    await choose(page, "Loop", "While a condition is true")
    await field(page, "Repeat while").fill("${loopCounter < 2}")
    await field(page, "Most passes").fill("5")
    receive = await append(page, send, "Await a message")
    await name_message(page, "answered")
    end = await append(page, receive, "Send and end")
    await name_message(page, "done")
    box = await shape(page, receive).locator(".djs-visual").bounding_box()
    stage = await page.locator(".stage").bounding_box()
    edge = await drag_out(page, "Message", box["x"] - stage["x"] + 30, box["y"] - stage["y"])
    await name_message(page, "nudged")
    await page.get_by_label("Stop the task").uncheck()
    gateway = await append(page, "start", "First event")
    reply = await append(page, gateway, "Message")
    await name_message(page, "paid")
    late = await append(page, gateway, "Timer")
    await field(page, "When").fill("PT1H")
    source = await append(page, late, "Start of a link")
    await field(page, "Link").fill("on")
    await console.photograph(page, "events")

    nodes = (await published_plan(console, page)).nodes
    messages = {id: (node.message.name, node.kind, node.interrupting) for id, node in nodes.items() if node.message}
    assert messages == {
        handler_start: ("amended", Kind.CAUGHT, False),
        send: ("chased", Kind.SEND, True),
        receive: ("answered", Kind.WAIT, True),
        end: ("done", Kind.SEND, True),
        edge: ("nudged", Kind.BOUNDARY, False),
        reply: ("paid", Kind.CAUGHT, True),
    }
    assert {handler.start.id for handler in nodes["start"].handlers} == {handler_start, error_start}
    assert nodes[source].targets() == [nodes[target]]

    run = await console.stack.start("job", business_date="2025-09-30")
    await page.goto(page.url.replace("/jobs/job", f"/runs/{run['id']}"))
    await page.get_by_role("button", name=re.compile("waits for the message paid with the key 2025-09-30")).click()
    await page.get_by_role("button", name=re.compile("^Fire")).click()
    await expect(shape(page, receive)).to_have_class(re.compile("tone-yellow"))
    await expect(shape(page, late)).to_have_class(re.compile("tone-teal"))
    await expect(shape(page, reply)).not_to_have_class(re.compile("tone-"))
    await expect(page.locator(".node-badge").filter(has_text="2/2")).to_be_visible()


async def test_a_written_diagram_is_laid_out_and_a_shared_message_changes_for_one_node_only(console):
    waits = [element("receiveTask", id, messageRef="m_paid") for id in ("one", "two")]
    handler = event_subprocess("on", on_message("cancel"), task("undo"))
    await console.stack.publish(with_messages(chain(*waits, extra=handler), paid="${'a'}", cancel="${'c'}"))
    page = await console.open("/jobs/job", "author")
    await ready(page)
    await expect(shape(page, "on")).to_be_visible()
    await pick(page, "two")
    await expect(field(page, "Key")).to_have_value("${'a'}")
    await field(page, "Message").fill("settled")
    nodes = (await published_plan(console, page)).nodes
    assert {id: (node.message.name, node.message.key({})) for id, node in nodes.items() if node.message} == {
        "one": ("paid", "a"),
        "two": ("settled", "a"),
        "on_start": ("cancel", "c"),
    }
