"""Other tools' files in the designer."""

import pytest
from lxml import etree
from playwright.async_api import expect

from tests.console.canvas import field, import_file, pick, publish, ready, save_draft, shape
from tests.console.editing import button, choose
from tests.support import attemper
from tests.support.corpus import corpus_path
from tests.support.diagrams import chain, diagram, element, task

CAMUNDA = "{http://camunda.org/schema/1.0/bpmn}"


async def designer_with(console, xml):
    await console.stack.put("jobs/job", {})
    page = await console.open("/jobs/job", "author")
    await import_file(page, xml)
    await expect(page.get_by_text("Unsaved changes")).to_be_visible()
    return page


async def saved(console, page):
    await save_draft(page)
    return etree.fromstring((await console.stack.get("jobs/job/draft")).encode())


async def test_changing_a_kind_and_pasting_keep_other_tools_markup(console):
    note = '<extensionElements><x:note xmlns:x="urn:other" level="2"><x:by>ops</x:by></x:note></extensionElements>'
    send = element("sendTask", "send", note, **{"camunda:assignee": "ann"})
    page = await designer_with(console, attemper.chain(send, attemper.node("rows", "sqlTask", sql="select 1")))
    await pick(page, "send")
    await page.locator('.djs-context-pad [data-action="replace"]').click()
    await page.locator('[data-id="replace-with-service-task"]').click()
    await page.keyboard.press("Escape")
    await pick(page, "rows")
    await page.keyboard.press("Control+c")
    stage = await page.locator(".stage").bounding_box()
    await page.mouse.move(stage["x"] + 300, stage["y"] + 600)
    await page.keyboard.press("Control+v")
    await page.mouse.move(stage["x"] + 310, stage["y"] + 610, steps=3)
    await page.mouse.click(stage["x"] + 310, stage["y"] + 610)
    await expect(shape(page, "rows")).not_to_contain_class("selected")
    await field(page, "sql").fill("select 2")

    root = await saved(console, page)
    changed = root.find(".//{*}serviceTask[@id='send']")
    assert changed.get(CAMUNDA + "assignee") == "ann"
    assert changed.findtext(".//{urn:other}note[@level='2']/{urn:other}by") == "ops"
    queries = root.findall(f".//{{*}}serviceTask[@{CAMUNDA}delegateExpression='${{sqlTask}}']")
    assert sorted(each.findtext(f".//{CAMUNDA}inputParameter") for each in queries) == ["select 1", "select 2"]


async def test_a_file_with_no_process_leaves_the_canvas_alone(console):
    await console.stack.publish(chain(task("a")))
    page = await console.open("/jobs/job", "author")
    await import_file(page, diagram().replace(b'<process id="job"></process>', b""))
    await expect(page.get_by_text("The file has no process")).to_be_visible()
    await expect(shape(page, "a")).to_be_visible()
    await expect(page.get_by_text("Published v1")).to_be_visible()


@pytest.mark.parametrize("name", ["B.1.0", "B.2.0"])
async def test_a_reference_model_keeps_every_shape_whichever_process_is_chosen(console, name):
    def drawn(root):
        return sorted(each.get("bpmnElement") for each in root.iter("{*}BPMNShape", "{*}BPMNEdge"))

    xml = corpus_path(f"bpmn/miwg/reference/{name}.bpmn").read_bytes()
    original = etree.fromstring(xml)
    page = await designer_with(console, xml)
    assert drawn(await saved(console, page)) == drawn(original)
    await field(page, "Process to run").click()
    await page.get_by_role("option").first.click()  # it has no pool, so bpmn-js did not draw it
    await expect(shape(page, original.find("{*}process/{*}startEvent").get("id"))).to_be_visible()
    assert drawn(await saved(console, page)) == drawn(original)


async def test_one_of_several_processes_is_chosen_and_its_marks_are_cleared(console):
    listener = '<extensionElements><camunda:executionListener event="start" class="a.B"/></extensionElements>'
    nodes = (
        element("serviceTask", "java", listener, **{"camunda:class": "a.Work"}),
        element("serviceTask", "bean", **{"camunda:delegateExpression": "${work}"}),
    )
    other = b'<process id="other"><startEvent id="s"/></process><process'
    page = await designer_with(console, attemper.chain(*nodes, job="wanted").replace(b"<process", other))
    await expect(page.locator(".problems")).to_contain_text("several")
    await choose(page, "Process to run", "wanted (4 nodes)")
    for node, names in {"java": ("class", "executionListener"), "bean": ("delegateExpression",)}.items():
        await expect(shape(page, node)).to_contain_class("tone-red")
        await pick(page, node)
        for name in names:
            await button(page, f"Remove camunda:{name}").click()
        await choose(page, "Node type", "Placeholder")
        await expect(shape(page, node)).not_to_contain_class("tone-red")
    await publish(page)
    run = await console.stack.start(wait=10)
    assert (run["status"], [node["id"] for node in run["nodes"]]) == ("succeeded", ["start", "java", "bean", "end"])
    assert 'id="other"' in await console.stack.get("jobs/job/flow")
    await page.reload()
    await ready(page)
    await expect(shape(page, "java")).to_be_visible()


async def test_saving_keeps_white_space_resources_and_references_to_outside_types(console):
    inputs = '<baton:input name="delimiter">&#9;</baton:input><baton:input name="sql">select&#13;&#10;1</baton:input>'
    condition = '<conditionExpression evaluatesToTypeRef="java:Boolean">${true}</conditionExpression>'
    nodes = (
        '<startEvent id="start"/>'
        '<serviceTask id="rows" name="a&#9;b&#13;&#10;c" baton:type="sql" baton:resources="books">'
        f"<extensionElements>{inputs}</extensionElements></serviceTask>"
        f'<sequenceFlow sourceRef="start" targetRef="rows">{condition}</sequenceFlow>'
    )
    page = await designer_with(console, diagram(nodes))
    await expect(shape(page, "rows")).to_be_visible()
    root = await saved(console, page)
    rows = root.find(".//{*}serviceTask")
    assert (rows.get("name"), rows.get("{urn:batonflow:bpmn}resources")) == ("a\tb\r\nc", "books")
    assert [each.text for each in rows.iter("{*}input")] == ["\t", "select\r\n1"]
    assert root.find(".//{*}conditionExpression").get("evaluatesToTypeRef") == "java:Boolean"
    await expect(page.get_by_text("leaves these out")).to_have_count(0)
