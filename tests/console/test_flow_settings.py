"""Versions, loops, timers and Attemper's diagrams in the designer."""

import re

import pytest
from lxml import etree
from playwright.async_api import expect

from tests.console.canvas import field, pick, ready, shape
from tests.console.editing import button, choose, submit
from tests.support.corpus import corpus_path
from tests.support.diagrams import chain, element, script, task, timer

CAMUNDA = "{http://camunda.org/schema/1.0/bpmn}"
ATTEMPER = ["branch_notify", "ftp_scripts", "http_serial", "parallel_join", "parent_child", "sql_copy"]


async def publish(page, version):
    await button(page, "Publish").click()
    await submit(page, "Publish")
    await expect(page.get_by_text(f"Published v{version}")).to_be_visible()


async def test_rolling_back_publishes_the_earlier_diagram_and_shows_it(console):
    for node in ("old", "new"):
        await console.stack.publish(chain(task(node)))
    page = await console.open("/jobs/job", "author")
    await expect(shape(page, "new")).to_be_visible()
    await button(page, "Versions").click()
    await button(page, "Roll back").click()
    await button(page, "Roll back to version 1").click()
    await expect(page.get_by_text("Published v3")).to_be_visible()
    await expect(shape(page, "old")).to_be_visible()
    await console.photograph(page, "versions")
    assert (await console.stack.get("jobs/job/flow")).encode() == chain(task("old"))


async def test_a_loop_and_a_timer_set_in_the_forms_take_effect(console):
    await console.stack.publish(chain(task("step"), element("intermediateCatchEvent", "pause", timer("PT1H"))))
    page = await console.open("/jobs/job", "author")
    await ready(page)
    await pick(page, "step")
    await page.locator("summary", has_text="Loop").click()
    await choose(page, "Loop", "For each item, in turn")
    loop = {"List": "${markets}", "Item's name": "market", "Collect": "${market}", "Into the variable": "seen"}
    for label, text in loop.items():
        await field(page, label).fill(text)
    await console.photograph(page, "loop")
    await pick(page, "pause")
    await expect(field(page, "When")).to_have_value("PT1H")
    await choose(page, "Fires", "At a time")
    await field(page, "When").fill("2020-01-01T17:30")
    await console.photograph(page, "timer")
    await publish(page, 2)
    run = await console.stack.start(variables={"markets": ["SH", "SZ"]}, wait=20)
    assert (run["status"], run["variables"]["seen"]) == ("succeeded", ["SH", "SZ"])


async def test_a_waiting_run_shows_its_conditions_until_they_are_met(console, tmp_path):
    flag = tmp_path / "risk.ok"
    condition = {"type": "local_file", "path": str(flag), "stable_for": "PT0S", "every": "PT1S"}
    await console.stack.put("jobs/job", {"conditions": {"sign_off": condition}})
    await console.stack.publish(chain(script("step", "true")))
    page = await console.open(f"/runs/{(await console.stack.start())['id']}", "viewer")
    panel = page.locator(".inspector")
    await expect(panel).to_contain_text("sign_off")
    await expect(panel).to_contain_text("risk.ok")
    await button(page, "中文").click()
    await expect(panel).to_contain_text(f"执行器上的文件 {flag}")
    await expect(panel).to_contain_text("没有匹配的文件")
    flag.write_text("ok")
    await expect(page.locator("header [data-status]")).to_have_text("成功")
    await expect(panel).not_to_contain_text("sign_off")


def camunda_markup(xml):
    """Each Camunda element and attribute, and each script and condition, with the id of what it belongs to."""
    found = []
    for node in etree.fromstring(xml).iter(etree.Element):
        owner = node.xpath("string(ancestor-or-self::*[@id][1]/@id)")
        found += [(owner, name, value) for name, value in node.items() if name.startswith(CAMUNDA)]
        if node.tag.startswith(CAMUNDA) or etree.QName(node).localname in ("script", "conditionExpression"):
            attributes = sorted(node.items()) if node.tag.startswith(CAMUNDA) else []
            found.append((owner, node.tag, repr((attributes, "" if len(node) else node.text or ""))))
    return sorted(found)


@pytest.mark.parametrize("job", ATTEMPER)
async def test_an_attemper_diagram_is_edited_and_published_with_its_markup(console, job):
    original = corpus_path(f"attemper/diagrams/{job}.bpmn").read_bytes()
    await console.stack.publish(original, job)
    page = await console.open(f"/jobs/{job}", "author")
    await ready(page)
    await expect(page.get_by_text("leaves these out")).to_have_count(0)
    tasks = etree.fromstring(original).iter("{*}serviceTask", "{*}scriptTask", "{*}sendTask", "{*}callActivity")
    for index, node in enumerate(tasks):
        if index:
            await button(page, "Back to the diagram").click()
        await field(page, "Find a node").fill(node.get("name") or node.get("id"))
        await page.get_by_role("option").first.click()
        await expect(button(page, "Back to the diagram")).to_be_visible()
        await expect(page.get_by_label("Node type")).to_have_count(0)
    await field(page, "Name").fill("Renamed")
    await console.photograph(page, job)
    await publish(page, 2)
    saved = (await console.stack.get(f"jobs/{job}/flow")).encode()
    assert b'name="Renamed"' in saved
    assert camunda_markup(saved) == camunda_markup(original) != []


async def test_an_attemper_input_is_changed_in_its_own_markup(console):
    original = corpus_path("attemper/diagrams/ftp_scripts.bpmn").read_bytes()
    await console.stack.publish(original, "ftp_scripts")
    page = await console.open("/jobs/ftp_scripts", "author")
    await ready(page)
    await pick(page, "download")
    await field(page, "fileName").fill("undone")
    await button(page, "Undo").click()
    await expect(field(page, "fileName")).to_have_value("quotes")
    await field(page, "fileName").fill("a&b")
    await console.photograph(page, "attemper-inputs")
    await publish(page, 2)
    saved = (await console.stack.get("jobs/ftp_scripts/flow")).encode()
    assert camunda_markup(saved) == camunda_markup(original.replace(b">quotes<", b">a&amp;b<", 1))


async def test_every_node_type_has_its_form_in_chinese(console):
    types = [each["type"] for each in await console.stack.get("node-types")]
    await console.stack.put("jobs/job", {})
    await console.stack.put("jobs/job/draft", chain(*(task(type, type) for type in types)))
    page = await console.open("/jobs/job", "author", language="zh-CN")
    await ready(page)
    texts = set()
    for type in types:
        await field(page, "查找节点").fill(type)
        await page.get_by_role("option", name=type, exact=True).click()
        await expect(button(page, "返回流程图")).to_be_visible()
        if type == "mail":
            await expect(field(page, "主题")).to_be_visible()
        texts |= {*await page.locator(".inspector :is(label, .mantine-InputWrapper-description)").all_text_contents()}
        await button(page, "返回流程图").click()
    assert {text.strip(" *") for text in texts if not re.search("[一-鿿]", text)} <= {"Bean", "SQL", "URL"}
